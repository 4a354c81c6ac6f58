"""A replay buffer for stacked images that holds each frame once."""

from typing import Any

import numpy as np
import zstandard

from rl_zoo.replay.extended import ExtendedReplayBuffer


def _packed(stack: np.ndarray) -> bytes:
    # A copy, as zstandard's result holds on to as much memory as the stack itself.
    return memoryview(zstandard.compress(stack.tobytes(), 1)).tobytes()


class FrameReplayBuffer(ExtendedReplayBuffer, state="n_stack ends"):
    """A row holds only the frame that its step added. Stacks are put together from the rows before it.

    Nothing is assumed about how stacks are padded or where episodes end. A stack that does not follow from the rows
    before, as at an episode's start, is kept whole and compressed.
    """

    def __init__(self, *args: Any, n_stack: int, **kwargs: Any) -> None:
        """:param n_stack: frames in an observation, whose first axis runs through them from the oldest"""
        self.n_stack = n_stack
        super().__init__(*args, **kwargs)

    def _make_room_for_observations(self) -> None:
        channels, *image = self.obs_shape
        self.frames = self._rows((channels // self.n_stack, *image), self.observation_space.dtype)
        # How many rows ago the last whole stack was kept, counted up to n_stack.
        self.ages = self._rows((), np.int16)
        self.whole_before, self.whole_after = (np.full(self.ages.shape, None) for _ in range(2))
        # The stacks before the oldest row, whose frames have been overwritten, and those after the newest.
        self.ends = [np.zeros((self.n_envs, self.n_stack, *self.frames.shape[2:]), self.frames.dtype) for _ in range(2)]

    def _unpacked(self, content: bytes) -> np.ndarray:
        return np.frombuffer(zstandard.decompress(content), self.frames.dtype).reshape(self.ends[0].shape[1:])

    def _store_observations(self, obs: Any, next_obs: Any) -> None:
        row, previous = self.pos, self.pos - 1
        oldest, newest = self.ends
        before, after = (np.reshape(stacks, newest.shape) for stacks in (obs, next_obs))
        if self.full and self.buffer_size > 1:
            rows = np.full(self.n_envs, (row + 1) % self.buffer_size)
            oldest[:] = self.observations_at(rows, np.arange(self.n_envs), after=False).reshape(oldest.shape)
        elif self.full:
            oldest[:] = before
        for env in range(self.n_envs):
            is_intact = self.size() and self.whole_after[previous, env] is None
            follows = is_intact and np.array_equal(before[env], newest[env])
            self.ages[row, env] = min(self.ages[previous, env] + 1, self.n_stack) if follows else 0
            self.whole_before[row, env] = None if follows else _packed(before[env])
            is_shifted = np.array_equal(before[env, 1:], after[env, :-1])
            self.whole_after[row, env] = None if is_shifted else _packed(after[env])
        self.frames[row], newest[:] = after[:, -1], after

    def observations_at(self, rows: np.ndarray, envs: np.ndarray, *, after: bool) -> Any:
        size = self.buffer_size
        stacks = self.frames[(rows[:, None] + np.arange(after - self.n_stack, after)) % size, envs[:, None]]
        ages = np.minimum(self.ages[rows, envs], (rows - self.pos) % size if self.full else rows)
        for i in np.flatnonzero(ages + after < self.n_stack):
            start = self.whole_before[(rows[i] - ages[i]) % size, envs[i]]
            kept = (self.ends[0][envs[i]] if start is None else self._unpacked(start))[ages[i] + after :]
            stacks[i, : len(kept)] = kept
        for index, whole in enumerate(self.whole_after[rows, envs] if after else ()):
            if whole is not None:
                stacks[index] = self._unpacked(whole)
        return stacks.reshape(len(rows), *self.obs_shape)
