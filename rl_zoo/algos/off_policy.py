"""The rollouts and the updates of the off-policy algorithms."""

import contextlib
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples, RolloutReturn
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from rl_zoo.algos.batches import UNIFORM, batches, is_plain
from rl_zoo.algos.extension import Extensible
from rl_zoo.algos.learner import examples_of
from rl_zoo.algos.metrics import Means
from rl_zoo.algos.step_budget import has_hooks, step_budget
from rl_zoo.compiler.function import Function, as_arrays
from rl_zoo.compiler.recording import Recording
from rl_zoo.core.spaces import map_parts
from rl_zoo.envs.vector.normalization import widen_raw_observations
from rl_zoo.replay.columns import draw_with_columns
from rl_zoo.replay.extended import ExtendedSamples


def quantile_loss(quantiles: Tensor, targets: Tensor) -> Tensor:
    """The quantile Huber loss (Dabney et al. 2018) of each quantile in the last dimension, against the targets."""
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    estimates, targets = torch.broadcast_tensors(quantiles[..., None], targets[..., None, :])
    weights = torch.where(targets < estimates, 1 - levels, levels)
    return (weights * functional.smooth_l1_loss(estimates, targets, reduction="none")).mean(dim=-1)


class OffPolicyLearner(Extensible, OffPolicyAlgorithm):
    replay_buffer: Any
    _is_off_policy = True

    def _optimizers(self) -> list[Optimizer]:
        raise NotImplementedError

    def _parts_due(self, n_updates: int, step: int) -> tuple[bool, ...]:
        """Which parts of an update are due. `step` counts the updates so far in this call of `train`."""
        return ()

    def _all_parts_due(self, gradient_steps: int) -> list[tuple[bool, ...]]:
        """All that can come up."""
        return [()]

    def _learning_rates(self) -> list[tuple[Optimizer, float]]:
        rate = self.lr_schedule(self._current_progress_remaining)
        return [(optimizer, rate) for optimizer in self._optimizers()]

    def _td_targets(self, batch: Any, next_values: Tensor) -> Tensor:
        discounts = self.gamma if batch.discounts is None else batch.discounts
        return batch.rewards + (1 - batch.dones) * discounts * next_values

    def _weighted_mean(self, batch: Any, losses: Any, errors: Any) -> Tensor:
        """Both are columns. With prioritised replay, `errors` set the priorities."""
        if (weights := getattr(batch, "weights", None)) is None:
            return losses.mean()
        if self._update_log is not None and self._update_log.errors is None:
            self._update_log.errors = errors.detach().flatten()
        return (losses * weights).mean()

    def _update_function(self) -> Function:
        return self._engine.function(self._logged_update)

    def _example_batch(self) -> Any:
        n, buffer, normalizer = self.batch_size, self.replay_buffer, self._vec_normalize_env
        examples = examples_of(self.observation_space, n)
        observations = map_parts(lambda part: part.reshape(n, *part.shape[1:] or [1]), examples)
        observations = normalizer.normalize_obs(observations) if normalizer else observations
        actions = examples_of(self.action_space, n).reshape(n, -1)
        rewards, ones = np.linspace(-1, 1, n, dtype=np.float32)[:, None], np.ones((n, 1), np.float32)
        actions = actions.astype(np.float32) if actions.dtype.kind == "f" else actions
        later = map_parts(lambda part: part[::-1], observations)
        discounts = ones if getattr(buffer, "n_steps", 1) > 1 else None
        fields: Any = [observations, actions, later, 0 * ones, rewards, discounts]
        weights = None if getattr(buffer, "priorities", None) is None else ones
        masks = None if getattr(buffer, "next_masks", None) is None else np.ones((n, buffer.next_masks.shape[-1]), bool)
        if weights is not None or masks is not None:
            return ExtendedSamples._make([*fields, weights, masks])
        return (DictReplayBufferSamples if isinstance(observations, dict) else ReplayBufferSamples)(*fields)

    def _record_acting(self, observations: Any) -> Recording | None:
        noise = self._sde_noise()
        noise = noise and (noise[0], np.repeat(noise[1][:1], self.n_envs, axis=0))
        is_greedy = isinstance(self.action_space, spaces.Discrete)
        return self._engine.function(self._choose_actions).recording(observations, noise, is_greedy)

    def _record_updates(self, gradient_steps: int | None = None) -> dict[tuple[bool, ...], Recording | None]:
        batch, schedules = self._example_batch(), self._all_parts_due(gradient_steps or self.gradient_steps)
        return {schedule: self._update_function().recording(batch, *schedule) for schedule in schedules}

    def _begin_training(self) -> None:
        self._update_learning_rate(self._optimizers())
        if getattr(self.replay_buffer, "priorities", None) is not None:
            self.replay_buffer.set_progress(1 - self._current_progress_remaining)

    def _record_training(self, means: Means) -> None:
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        means.record(self.logger, self.num_timesteps)
        self._has_run_extensions = True

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if not self._is_stock_below("train"):
            return super().train(gradient_steps, batch_size)
        self._begin_training()
        means, update, setting, buffer = Means(), self._update_function(), self._engine.setting, self.replay_buffer
        if setting.is_compiled:
            samples = batches(self, gradient_steps, batch_size)
        else:
            draw = partial(buffer.sample, batch_size, env=self._vec_normalize_env)
            samples = (draw_with_columns(buffer, draw) for _ in range(gradient_steps))
        with setting.undisturbed() if gradient_steps > 1 and is_plain(buffer, *UNIFORM) else contextlib.nullcontext():
            for step, batch in enumerate(samples):
                self._n_updates += 1
                arguments = (batch, *self._parts_due(self._n_updates, step))
                metrics = update(*arguments) if setting.is_compiled else as_arrays(self._logged_update(*arguments))
                means.add(metrics)
                if getattr(batch, "weights", None) is not None:
                    if metrics.errors is None or len(metrics.errors) != len(batch.weights):
                        raise TypeError("With prioritized_replay, your loss must call super()'s on the same batch.")
                    buffer.update_priorities(metrics.errors)
        self._record_training(means)

    def _store_transition(
        self, replay_buffer: Any, action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any
    ) -> None:
        self._check_step(new_obs, reward, infos)
        if self._vec_normalize_env is not None:
            widen_raw_observations(self._vec_normalize_env)
        super()._store_transition(replay_buffer, action, new_obs, reward, dones, infos)

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, *args: Any, **kwargs: Any) -> RolloutReturn:
        """In chunks where the callbacks allow it, and otherwise by SB3's own loop, for which the engine acts."""
        own = {name: getattr(self, name) for name in ("train_freq", "action_noise", "learning_starts", "replay_buffer")}
        is_usual = not args and all(kwargs.get(name) is value for name, value in own.items())
        may_chunk = is_usual and not has_hooks(callback) and step_budget(callback)
        if may_chunk and self._is_stock_below("collect_rollouts") and (chunks := self._chunks_class.of(self, env)):
            return chunks.collect(callback, kwargs.get("log_interval"))
        return super().collect_rollouts(env, callback, *args, **kwargs)
