"""An EnvPool task as a batch."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.core.errors import BadValue
from rl_zoo.envs.batches.base import Info, Outcome, Start, split_observations
from rl_zoo.envs.batches.gymnasium_vector import GymnasiumBatch, split_infos

# SB3's convolutions don't fit a smaller image.
_SMALLEST_SIDE = 36


def _no_grid(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """A small grid of codes, such as MiniGrid's, as plain numbers. A pool can't take the wrapper that flattens it."""
    is_grid = is_image_space(space) and sorted(space.shape or ())[1] < _SMALLEST_SIDE
    return spaces.Box(0, 255, space.shape) if is_grid else space


class PoolBatch(GymnasiumBatch):
    """A Gymnasium vector env that takes its seed only when it is made, and gives only the rows that it has reset."""

    is_seeded_when_made = True

    def inspect(self) -> None:
        settings = self.env.unwrapped.config
        if self.env.unwrapped.is_async:
            raise BadValue("every env of the pool must take each step. Remove batch_size.")
        if settings["max_num_players"] > 1:
            raise BadValue("an EnvPool task with several players can't be used. Choose one with a single player.")
        self.is_atari = "noop_max" in settings
        self.ends_at_lost_life = self.is_atari and settings["episodic_life"]
        super().inspect()
        if isinstance(self.observation_space, spaces.Dict):
            self.observation_space = spaces.Dict({key: _no_grid(part) for key, part in self.observation_space.items()})

    def _follows_reset_mask(self) -> bool:
        return self.env is self.env.unwrapped

    def _scored(self, step: Outcome) -> Outcome:
        """An Atari task gives its unclipped reward and the real end of its game in the info."""
        step = super()._scored(step)
        if not self.is_atari:
            return step
        return step._replace(
            score=float(step.info["reward"]), ends_game=step.truncated or bool(step.info["terminated"])
        )

    def _reset_some(self, slots: list[int], shown: list[Any]) -> dict[int, Start]:
        if self.ends_at_lost_life:
            # A reset would begin a new game. The step that follows an episode goes on to the next life.
            observations, *_, infos = self.env.step(np.zeros(len(slots), int), np.array(slots))
        else:
            observations, infos = self.env.reset(np.array(slots))
        rows = split_observations(self.batched_space, observations, len(slots))
        starts = map(Start, rows, split_infos(infos, len(slots)))
        return dict(zip(infos["env_id"].tolist(), starts, strict=True))

    def reset(self, seed: int | None, options: Info | None) -> dict[int, Start]:
        if seed is not None:
            self.env.close()
            self.env = self.remake(seed)
        return super().reset(None, options)

    def images(self) -> list[Any]:
        pool = self.env.unwrapped
        return list(pool.render(np.arange(self.size))) if pool.render_mode == "rgb_array" else [None]
