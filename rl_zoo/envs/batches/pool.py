"""An EnvPool task as a batch."""

from typing import Any

import numpy as np

from rl_zoo.core.console import note
from rl_zoo.core.errors import BadValue
from rl_zoo.envs.batches.base import Info, Start, split_observations
from rl_zoo.envs.batches.gymnasium_vector import GymnasiumBatch, split_infos


class PoolBatch(GymnasiumBatch):
    """A Gymnasium vector env that takes its seed only when it is made, and gives only the rows that it has reset."""

    is_seeded_when_made = True

    def inspect(self) -> None:
        settings = self.env.config
        if self.env.is_async:
            raise BadValue("every env of the pool must take each step. Remove batch_size.")
        if settings["max_num_players"] > 1:
            raise BadValue("an EnvPool task with several players can't be used. Choose one with a single player.")
        for name in filter(settings.get, ("episodic_life", "reward_clip")):
            note(f"Warning: with {name}, the returns that are logged and evaluated are not the game's score.")
        super().inspect()

    def _follows_reset_mask(self) -> bool:
        return True

    def _reset_some(self, slots: list[int], shown: list[Any]) -> dict[int, Start]:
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
        return list(self.env.render(np.arange(self.size))) if self.env.render_mode == "rgb_array" else [None]
