"""Writing to a plain replay buffer and sampling from it, as programs."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer

from rl_zoo.algos.collection.pipeline import Pipeline
from rl_zoo.algos.collection.stages import require
from rl_zoo.core.spaces import parts_of
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.n_step import find_windows, sum_windows
from rl_zoo.engine.observations import clear_timeouts, replace_rows, unnormalize
from rl_zoo.engine.programs.copying import DTYPES, copy
from rl_zoo.engine.programs.program import Program, advance, call, repeat


class Replay:
    """The buffer holds observations and rewards as they were before normalisation."""

    def __init__(self, model: Any, pipeline: Pipeline) -> None:
        self.buffer = buffer = model.replay_buffer
        self.pipeline, self.normalizing = pipeline, pipeline.normalizing
        require(not buffer.optimize_memory_usage and buffer.actions.dtype in DTYPES, "the replay buffer saves memory")
        is_last = self.normalizing is None or self.normalizing is pipeline.stages[-1]
        is_known = model.get_vec_normalize_env() is (self.normalizing and self.normalizing.layer)
        require(is_last and is_known, "a vec wrapper lies outside the normaliser")
        self.parts = self.normalizing.inputs if self.normalizing else pipeline.parts
        self.n_steps, self.row = buffer.n_steps if type(buffer) is NStepReplayBuffer else 0, np.zeros(1, np.int64)
        # From eight terms on, numpy adds them in another order.
        self.can_sample = not self.n_steps or (self.n_steps < 8 and type(buffer.gamma) in (int, float))

    def _store(self, source: np.ndarray, target: np.ndarray) -> Program:
        return copy(source, target, to_rows=self.row)

    def store_start(self, actions: np.ndarray) -> Program:
        arrays = parts_of(self.buffer.observations)
        observations = (self._store(self.parts[key].values, array) for key, array in arrays.items())
        return Program(*observations, self._store(actions, self.buffer.actions))

    def _store_next(self, key: str | None, array: np.ndarray) -> Program:
        part, runner, normalizing, restoring = self.parts[key], self.pipeline.runner, self.normalizing, None
        following = np.zeros_like(part.values)
        if normalizing and key in normalizing.moments:
            # SB3 works an episode's last observation out again from the normalised one.
            normalized, epsilon = normalizing.parts[key].finals, float(normalizing.layer.epsilon)
            restoring = call(unnormalize, normalized, normalizing.moments[key], epsilon, part.finals)
        replacing = repeat(runner.any_done, restoring, call(replace_rows, runner.has_final, part.finals, following))
        return Program(copy(part.values, following), replacing, self._store(following, array))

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

    def _sample_observations(self, arrays: Any, chosen: np.ndarray, out: Any) -> Program:
        programs, normalizing = [], self.normalizing
        for key, array in parts_of(arrays).items():
            if normalizing and key in normalizing.moments:
                rows = np.zeros((len(chosen), array[0, 0].size))
                programs += [
                    self._gather(array, chosen, rows),
                    normalizing.normalize(key, rows, rows),
                    copy(rows, parts_of(out)[key]),
                ]
            else:
                programs.append(self._gather(array, chosen, parts_of(out)[key]))
        return Program(*programs)

    def _sample_rewards(self, chosen: np.ndarray, out: np.ndarray) -> Program:
        rewards = np.zeros((chosen.size, 1))
        normalizing = self.normalizing.normalize_rewards(rewards) if self.normalizing else None
        return Program(self._gather(self.buffer.rewards, chosen.ravel(), rewards), normalizing, copy(rewards, out))

    def _sample_returns(self, chosen: np.ndarray, last: np.ndarray, batch: Any) -> Program:
        """Also finds the `last` transition that each covers."""
        windows, lengths = np.zeros((len(chosen), self.n_steps), np.int64), np.zeros_like(chosen)
        rewards, powers = np.zeros(windows.shape), self.buffer.gamma ** np.arange(self.n_steps + 1, dtype=np.float32)
        discounts = aligned_zeros(len(chosen)) if batch.discounts is None else batch.discounts.ravel()
        return Program(
            call(find_windows, chosen, self.buffer.dones, self.row, windows, last, lengths),
            self._sample_rewards(windows, rewards),
            call(sum_windows, rewards, lengths, powers, batch.rewards.ravel(), discounts),
        )

    def sample(self, chosen: np.ndarray, batch: Any) -> Program:
        """Fill the arrays of a batch with the `chosen` transitions, which are counted along each row of envs."""
        buffer, last, timeouts = (
            self.buffer,
            np.zeros_like(chosen) if self.n_steps else chosen,
            aligned_zeros(len(chosen)),
        )
        return Program(
            self._sample_returns(chosen, last, batch) if self.n_steps else self._sample_rewards(chosen, batch.rewards),
            self._sample_observations(buffer.observations, chosen, batch.observations),
            self._sample_observations(buffer.next_observations, last, batch.next_observations),
            self._gather(buffer.actions, chosen, batch.actions),
            self._gather(buffer.dones, last, batch.dones),
            self._gather(buffer.timeouts, last, timeouts),
            call(clear_timeouts, timeouts, batch.dones.ravel()),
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
