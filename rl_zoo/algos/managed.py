"""What the harness adds to every SB3 algorithm: a pause between updates, and schedules that outlast a stop."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import NStepReplayBuffer

from rl_zoo.core.stopwatch import Stopwatch
from rl_zoo.envs.vector.normalization import widen_raw_observations


@dataclass
class TrainingLoopControl:
    """The harness's hold on a model. It is not saved in the zip."""

    # Schedules run from step 0 to this step, in every part of a resumed run.
    budget: int = 1
    # Updates are skipped before this step: while a lost replay buffer refills, or once the run has decided to stop.
    train_from: float = 0
    rollouts_per_log: int = 1
    between_updates: Callable[[], None] | None = None
    # Applied in turn to each batch that an update draws from the replay buffer.
    batch_hooks: Sequence[Callable[[Any], Any]] = ()
    # The run has to pause at the first update from this step on.
    pause_at: int = sys.maxsize
    stopwatch: Stopwatch = field(default_factory=Stopwatch)


@contextlib.contextmanager
def _batches_changed(buffer: Any, hooks: Sequence[Callable[[Any], Any]]) -> Iterator[None]:
    """Shadow `sample` on the buffer itself, which keeps its type. Between updates it is plain again, to be saved."""
    sample, is_patched = buffer.sample, "sample" in vars(buffer)

    def sample_and_change(*args: Any, **kwargs: Any) -> Any:
        batch = sample(*args, **kwargs)
        for hook in hooks:
            batch = hook(batch)
        return batch

    buffer.sample = sample_and_change
    try:
        yield
    finally:
        del buffer.sample
        if is_patched:
            buffer.sample = sample


class Managed(BaseAlgorithm):
    """Goes before an SB3 class. SB3 does not save a model's class, so its zip stays a plain one.

    The start of a rollout is the one moment at which no state is held in local variables.
    """

    @cached_property
    def control(self) -> TrainingLoopControl:
        return TrainingLoopControl()

    def _excluded_save_params(self) -> list[str]:
        # SB3 chooses this buffer from `n_steps` again on a load, and warns if the zip names it too.
        is_implied = getattr(self, "replay_buffer_class", None) is NStepReplayBuffer and vars(self)["n_steps"] > 1
        implied = ["replay_buffer_class", "replay_buffer_kwargs"] if is_implied else []
        return [*super()._excluded_save_params(), "control", *implied]

    def _store_transition(
        self, replay_buffer: Any, buffer_action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any
    ) -> None:
        """Under VecNormalize, SB3 fails on the last observation of an episode if that is a single number."""
        if (normalizer := self._vec_normalize_env) is not None:
            widen_raw_observations(normalizer)
        if normalizer is not None and isinstance(self.observation_space, spaces.Discrete):
            self._vec_normalize_env, reward = None, normalizer.get_original_reward()
        try:
            super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)  # type: ignore[misc]
        finally:
            self._vec_normalize_env = normalizer

    def _pause(self) -> None:
        if self.control.between_updates is not None:
            self.control.between_updates()

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> Any:
        self._pause()
        return super().collect_rollouts(*args, **kwargs)  # type: ignore[misc]

    def _do_one_update(self, *args: Any, **kwargs: Any) -> Any:
        """ARS has this in place of rollouts."""
        self._pause()
        return super()._do_one_update(*args, **kwargs)  # type: ignore[misc]

    def train(self, *args: Any, **kwargs: Any) -> None:
        if self.num_timesteps < self.control.train_from:
            return
        buffer, hooks = getattr(self, "replay_buffer", None), self.control.batch_hooks
        changes = _batches_changed(buffer, hooks) if hooks and buffer is not None else contextlib.nullcontext()
        with self.control.stopwatch.timing("learning"), changes:
            super().train(*args, **kwargs)  # type: ignore[misc]

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        if self.num_timesteps == 0 or self.control.between_updates is None:
            return super()._setup_learn(*args, **kwargs)
        # SB3 would reset the action noise, but a resumed run is in the middle of an episode.
        noise, self.action_noise = self.action_noise, None
        result = super()._setup_learn(*args, **kwargs)
        self.action_noise = noise
        return result

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # An adversary learns in many short calls, and its schedules span them all.
        total = total_timesteps if self.control.between_updates is None else self.control.budget
        super()._update_current_progress_remaining(num_timesteps, total)

    def dump_logs(self, iteration: int = 0) -> None:
        if iteration == 0:
            super().dump_logs()
            return
        # On-policy algorithms count rollouts from the last call of `learn`, not from the start of the run.
        if self.control.between_updates is not None:
            iteration = self.num_timesteps // (self.n_steps * self.n_envs)  # type: ignore[attr-defined]
        if iteration % self.control.rollouts_per_log == 0:
            super().dump_logs(iteration)  # type: ignore[call-arg]
