"""Writing to a plain replay buffer and sampling from it, as programs."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer

from rl_zoo.algos.compiled.collection.pipeline import Pipeline
from rl_zoo.algos.compiled.collection.stages import require
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.core.libraries import is_unpatched
from rl_zoo.core.spaces import parts_of
from rl_zoo.engine.jit import F, aligned_zeros
from rl_zoo.engine.observations import replace_rows, unnormalize
from rl_zoo.engine.programs.copying import DTYPES, copy
from rl_zoo.engine.programs.program import Program, advance, call, repeat
from rl_zoo.engine.value_losses import discounts_of


class Replay:
    """The buffer holds observations and rewards as they were before normalisation."""

    def __init__(self, model: Any, pipeline: Pipeline) -> None:
        self.buffer = buffer = model.replay_buffer
        self.pipeline, self.normalizing, self.gamma = pipeline, pipeline.normalizing, F(model.gamma)
        require(type(buffer) in (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer) and is_unpatched(buffer))
        require(not buffer.optimize_memory_usage and buffer.actions.dtype in DTYPES)
        require(model.get_vec_normalize_env() is (self.normalizing and self.normalizing.layer))
        require(self.normalizing is None or self.normalizing is pipeline.stages[-1])
        self.flows = self.normalizing.inputs if self.normalizing else pipeline.flows
        self.can_sample, self.row = type(buffer) is not NStepReplayBuffer, np.zeros(1, np.int64)

    def _store(self, source: np.ndarray, target: np.ndarray) -> Program:
        return copy(source, target, to_rows=self.row)

    def store_start(self, actions: np.ndarray) -> Program:
        arrays = parts_of(self.buffer.observations)
        observations = (self._store(self.flows[key].values, array) for key, array in arrays.items())
        return Program(*observations, self._store(actions, self.buffer.actions))

    def _store_next(self, key: str | None, array: np.ndarray) -> Program:
        flow, runner, normalizing, restoring = self.flows[key], self.pipeline.runner, self.normalizing, None
        following = np.zeros_like(flow.values)
        if normalizing and key in normalizing.moments:
            # SB3 works an episode's last observation out again from the normalised one.
            normalized, epsilon = normalizing.flows[key].finals, float(normalizing.layer.epsilon)
            restoring = call(unnormalize, normalized, normalizing.moments[key], epsilon, flow.finals)
        replacing = repeat(runner.any_done, restoring, call(replace_rows, runner.has_final, flow.finals, following))
        return Program(copy(flow.values, following), replacing, self._store(following, array))

    def store_end(self) -> Program:
        buffer, runner = self.buffer, self.pipeline.runner
        return Program(
            *(self._store_next(key, array) for key, array in parts_of(buffer.next_observations).items()),
            self._store(runner.rewards, buffer.rewards),
            self._store(runner.dones, buffer.dones),
            self._store(runner.timeouts, buffer.timeouts) if buffer.handle_timeout_termination else None,
            call(advance, self.row, buffer.buffer_size),
        )

    def _gather(self, array: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> Program:
        return copy(array.reshape(len(array) * self.buffer.n_envs, -1), out, rows=chosen)

    def _sample_observations(self, arrays: Any, chosen: np.ndarray, out: np.ndarray) -> Program:
        parts = {key: np.zeros((len(chosen), flow.values.shape[1])) for key, flow in self.flows.items()}
        programs = [self._gather(array, chosen, parts[key]) for key, array in parts_of(arrays).items()]
        if normalizing := self.normalizing:
            programs += [normalizing.normalize(key, parts[key], parts[key]) for key in normalizing.moments]
        return Program(*programs, self.pipeline.encode(parts, out))

    def sample(self, chosen: np.ndarray, update: Update) -> Program:
        """Load the update with the `chosen` transitions, which are counted along each row of envs."""
        buffer, rewards, (dones, timeouts) = self.buffer, np.zeros((len(chosen), 1)), aligned_zeros(2, len(chosen))
        return Program(
            self._sample_observations(buffer.observations, chosen, update.features),
            self._sample_observations(buffer.next_observations, chosen, update.next_features),
            self._gather(buffer.actions, chosen, update.actions),
            self._gather(buffer.rewards, chosen, rewards),
            self.normalizing.normalize_rewards(rewards) if self.normalizing else None,
            copy(rewards, update.rewards),
            self._gather(buffer.dones, chosen, dones),
            self._gather(buffer.timeouts, chosen, timeouts),
            call(discounts_of, dones, timeouts, self.gamma, update.discounts),
        )

    def draw(self, count: int, added: int) -> np.ndarray:
        """The transitions that the buffer would choose, once it has had `added` more rows."""
        buffer = self.buffer
        filled = buffer.buffer_size if buffer.full else min(buffer.pos + added, buffer.buffer_size)
        rows = np.random.randint(0, filled, count)
        return rows if buffer.n_envs == 1 else rows * buffer.n_envs + np.random.randint(0, buffer.n_envs, count)

    def check_in(self, added: int) -> None:
        wraps, self.buffer.pos = divmod(self.buffer.pos + added, self.buffer.buffer_size)
        self.buffer.full = self.buffer.full or wraps > 0
