"""A replay buffer with n-step returns, priorities, action masks and clipped rewards, in any combination."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from rl_zoo import replay
from rl_zoo.core.info_keys import IDLE
from rl_zoo.core.spaces import map_parts
from rl_zoo.core.state.listed import ListedState
from rl_zoo.replay.sum_tree import SumTree

# The values of Schaul et al. (2016), "Prioritized experience replay", for proportional priorities.
PRIORITY_DEFAULTS = {"alpha": 0.6, "beta": 0.4, "final_beta": 1.0, "epsilon": 1e-6}


class ExtendedSamples(NamedTuple):
    """SB3's samples, with importance weights and the actions allowed in the next state."""

    observations: Any
    actions: torch.Tensor
    next_observations: Any
    dones: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor | None
    weights: torch.Tensor | None
    next_masks: torch.Tensor | None


def store_row(arrays: Any, row: int, values: Any) -> None:
    pairs = [(arrays[key], values[key]) for key in arrays] if isinstance(arrays, dict) else [(arrays, values)]
    for array, value in pairs:
        array[row] = value.reshape(array.shape[1:])


class ExtendedReplayBuffer(
    ReplayBuffer,
    ListedState,
    state="pos full n_steps gamma clip_reward prioritized top_priority progress _drawn _weights",
    rebuilt="_tree _rows_not_in_tree",
):
    """Without priorities, it draws the very samples that SB3's buffers would."""

    # By row and env, whether the env took no step. None if all always do, as in any buffer saved before format 3.
    idle: np.ndarray | None = None

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        *,
        handle_timeout_termination: bool = True,
        n_steps: int = 1,
        gamma: float = 0.99,
        prioritized: Mapping[str, float] | None = None,
        masks: bool = False,
        clip_reward: float | None = None,
        may_idle: bool = False,
    ) -> None:
        BaseBuffer.__init__(self, max(buffer_size // n_envs, 1), observation_space, action_space, device, n_envs)
        self.optimize_memory_usage, self.handle_timeout_termination = False, handle_timeout_termination
        self.n_steps, self.gamma, self.clip_reward = n_steps, gamma, clip_reward
        self.actions = self._rows((self.action_dim,), self._maybe_cast_dtype(action_space.dtype))
        self.rewards, self.dones, self.timeouts = (self._rows((), np.float32) for _ in range(3))
        self.next_masks = self._rows((int(action_space.n),), bool) if masks else None  # type: ignore[attr-defined]
        if may_idle:
            self.idle = self._rows((), bool)
        self._make_room_for_observations()

        self.prioritized = None if prioritized is None else {**PRIORITY_DEFAULTS, **prioritized}
        # Each is already raised to the power alpha.
        self.priorities = None if prioritized is None else self._rows((), np.float32)
        self.top_priority = 1.0
        self.progress = 0.0
        self._tree: SumTree | None = None
        self._rows_not_in_tree: list[int] = []
        self._drawn, self._weights = np.zeros(0, np.int64), np.zeros(0, np.float32)

    def _rows(self, shape: Any, dtype: Any) -> np.ndarray:
        return np.zeros((self.buffer_size, self.n_envs, *shape), dtype)

    def _make_room_for_observations(self) -> None:
        self.observations, self.next_observations = (
            map_parts(lambda space, shape: self._rows(shape, space.dtype), self.observation_space, self.obs_shape)
            for _ in range(2)
        )

    def _store_observations(self, obs: Any, next_obs: Any) -> None:
        store_row(self.observations, self.pos, obs)
        store_row(self.next_observations, self.pos, next_obs)

    def observations_at(self, rows: np.ndarray, envs: np.ndarray, *, after: bool) -> Any:
        """What was seen before these steps, or after them."""
        return map_parts(lambda array: array[rows, envs], self.next_observations if after else self.observations)

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]) -> None:
        row = self.pos
        self._store_observations(obs, next_obs)
        self.actions[row] = np.reshape(action, (self.n_envs, self.action_dim))
        self.rewards[row], self.dones[row] = reward, done
        for env, info in enumerate(infos):
            self.timeouts[row, env] = self.handle_timeout_termination and info.get("TimeLimit.truncated", False)
            if self.next_masks is not None:
                self.next_masks[row, env] = info.get("action_mask", True)
            if self.idle is not None:
                self.idle[row, env] = IDLE in info
        if self.priorities is not None:
            self.priorities[row] = self.top_priority if self.idle is None else self.top_priority * ~self.idle[row]
            self._rows_not_in_tree += [] if self._tree is None else [row]
        self.pos = (row + 1) % self.buffer_size
        self.full = self.full or self.pos == 0

    def reset(self) -> None:
        super().reset()
        self._tree = None
        if self.priorities is not None:
            self.priorities[:] = 0

    def set_progress(self, progress: float) -> None:
        """:param progress: the share of the run that is done, over which beta rises"""
        self.progress = min(progress, 1)

    def importance_weights(self) -> np.ndarray:
        """Those of the last sample, as a column whose largest is 1."""
        return self._weights[:, None]

    def _draw_uniformly(self, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and envs. Every row has an env that was not idle, so drawing again soon ends."""
        rows, envs = (np.random.randint(0, count, size=batch_size) for count in (self.size(), self.n_envs))
        while self.idle is not None and len(again := np.flatnonzero(self.idle[rows, envs])):
            rows[again], envs[again] = (np.random.randint(0, count, len(again)) for count in (self.size(), self.n_envs))
        return rows, envs

    def _draw_by_priority(self, batch_size: int) -> None:
        """Draw one from each of `batch_size` equal slices of the total priority."""
        assert self.priorities is not None and self.prioritized is not None
        priorities = self.priorities.reshape(-1)
        if self._tree is None:
            self._tree = SumTree(priorities)
        elif self._rows_not_in_tree:
            items = (np.array(self._rows_not_in_tree)[:, None] * self.n_envs + np.arange(self.n_envs)).ravel()
            self._tree.set(items, priorities[items])
        self._rows_not_in_tree = []
        self._drawn = self._tree.find((np.arange(batch_size) + np.random.random_sample(batch_size)) / batch_size)
        first, last = self.prioritized["beta"], self.prioritized["final_beta"]
        drawn = priorities[self._drawn]
        self._weights = (drawn.min() / drawn) ** np.float32(first + (last - first) * self.progress)

    def forget_last_drawn(self, count: int) -> None:
        """Others have taken the place of so many transitions at the end of the last sample."""
        self._drawn = self._drawn[:-count]

    def update_priorities(self, errors: np.ndarray) -> None:
        """:param errors: the absolute error of each transition of the last sample"""
        assert self.priorities is not None and self.prioritized is not None and self._tree is not None
        # An error that is not finite means a diverged network, which the run reports by itself.
        errors = np.where(np.isfinite(errors), errors, 1)[: len(self._drawn)]
        raised = ((errors + self.prioritized["epsilon"]) ** self.prioritized["alpha"]).astype(np.float32)
        priorities = self.priorities.reshape(-1)
        priorities[self._drawn] = np.maximum(raised, np.finfo(np.float32).tiny)
        self._tree.set(self._drawn, priorities[self._drawn])
        self.top_priority = max(self.top_priority, float(raised.max()))

    def _rewards_at(self, rows: np.ndarray, envs: np.ndarray, normalizer: Any) -> np.ndarray:
        rewards = self._normalize_reward(self.rewards[rows, envs[:, None]], normalizer)
        return rewards if self.clip_reward is None else np.clip(rewards, -self.clip_reward, self.clip_reward)

    def _returns(self, rows: np.ndarray, envs: np.ndarray, normalizer: Any) -> tuple[np.ndarray, Any, np.ndarray]:
        """The summed rewards, the discounts of what follows them, and the last row that each sum covers."""
        if self.n_steps == 1:
            return self._rewards_at(rows[:, None], envs, normalizer), None, rows
        steps = np.arange(self.n_steps)
        window = (rows[:, None] + steps) % self.buffer_size
        # A sum ends with its episode, with the newest row, or after n steps.
        ends = (self.dones[window, envs[:, None]] > 0) | (window == (self.pos - 1) % self.buffer_size)
        ends[:, -1] = True
        last = ends.argmax(axis=1)[:, None]
        terms = self._rewards_at(window, envs, normalizer) * self.gamma ** steps.astype(np.float32) * (steps <= last)
        discounts = self.gamma ** (last + 1).astype(np.float32)
        return terms.sum(axis=1, keepdims=True), discounts, (rows + last[:, 0]) % self.buffer_size

    def sample(self, batch_size: int, env: Any = None) -> Any:
        if self.priorities is None:
            weights, (rows, envs) = None, self._draw_uniformly(batch_size)
        else:
            self._draw_by_priority(batch_size)
            weights, (rows, envs) = self.importance_weights(), np.divmod(self._drawn, self.n_envs)
        rewards, discounts, last = self._returns(rows, envs, env)
        fields = (
            self._normalize_obs(self.observations_at(rows, envs, after=False), env),
            self.actions[rows, envs],
            self._normalize_obs(self.observations_at(last, envs, after=True), env),
            # A time limit is not a terminal state.
            (self.dones[last, envs] * (1 - self.timeouts[last, envs]))[:, None],
            rewards,
            discounts,
            weights,
            None if self.next_masks is None else self.next_masks[last, envs],
        )
        tensors = [None if field is None else map_parts(self._as_tensor, field) for field in fields]
        is_plain = weights is None and self.next_masks is None
        return ReplayBufferSamples(*tensors[:6]) if is_plain else ExtendedSamples(*tensors)  # type: ignore[arg-type]

    def _as_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A file names the package's function and not this module, which may move. A user's subclass names itself.
        is_ours = type(self).__module__.startswith(replay.__name__)
        ours = replay.new_buffer, (type(self).__name__, replay.BUFFER_FORMAT)
        make = ours if is_ours else super().__reduce_ex__(protocol)[:2]
        state, arrays_and_spaces = self.split_attributes()
        return *make, {**state, **arrays_and_spaces, "_tree": None, "_rows_not_in_tree": []}
