"""SB3's rollout and HER buffers, made to leave out the rows in which an env of the vector was idle."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.her import HerReplayBuffer

from rl_zoo import replay
from rl_zoo.core.info_keys import IDLE


class SkipsIdleRows(RolloutBuffer):
    """Goes before any of SB3's or sb3-contrib's rollout buffers. Whoever fills it sets `idle`, by step and env."""

    idle: np.ndarray

    def reset(self) -> None:
        super().reset()
        self.idle = np.zeros((self.buffer_size, self.n_envs), bool)

    def _get_samples(self, *arguments: object) -> Any:
        """The base class's `get` then gives the order that it has drawn, which for a recurrent buffer keeps runs."""
        return arguments

    def get(self, batch_size: int | None = None) -> Iterator[Any]:  # type: ignore[override]
        drawn: Any = next(super().get(None))
        order, *others = drawn
        idle = self.swap_and_flatten(self.idle).ravel()
        for column in (self.values, self.returns):
            # The explained variance is logged from all the rows, and rows at the mean leave it as it is.
            column[idle] = column[~idle].mean()
        order = order[~idle[order]]
        # The parts are equal, and none is a single row, whose advantage could not be normalised.
        count = min(-(-len(order) // (batch_size or len(order))), max(len(order) // 2, 1))
        for rows in np.array_split(order, count):
            yield super()._get_samples(rows, *others)


@cache
def skipping_idle_rows(kind: type[RolloutBuffer]) -> type[RolloutBuffer]:
    return type(f"{kind.__name__}WithIdleRows", (SkipsIdleRows, kind), {})


def real_rows(buffer: RolloutBuffer) -> np.ndarray:
    """By step and env, whether a rollout's row holds a transition."""
    return ~buffer.idle if isinstance(buffer, SkipsIdleRows) else np.ones((buffer.buffer_size, buffer.n_envs), bool)


class HerBufferWithIdleRows(HerReplayBuffer):
    """HER draws only from whole episodes, so an idle row is kept out of every episode."""

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]) -> None:
        self._current_ep_start[[IDLE in info for info in infos]] = (self.pos + 1) % self.buffer_size
        super().add(obs, next_obs, action, reward, done, infos)

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return replay.new_buffer, (type(self).__name__, replay.BUFFER_FORMAT), self.__getstate__()
