"""ale-py's AtariVectorEnv as a batch."""

from typing import Any
from unittest import mock

import ale_py
import numpy as np

from rl_zoo.core.errors import BadValue
from rl_zoo.envs.batches.base import SEEDS, Info, Start, Stepped
from rl_zoo.envs.batches.gymnasium_vector import GymnasiumBatch

# With any of these, the emulator keeps a game's score to itself.
_HIDES_SCORE = ("reward_clipping", "episodic_life", "life_loss_info")


class AtariBatch(GymnasiumBatch):
    """The emulator plays whole games and gives their raw rewards. Clipping and ending at a lost life are done here."""

    def inspect(self) -> None:
        asked: dict[str, object] = {}

        def emulator(make: Any = ale_py.ALEVectorInterface, **settings: object) -> object:
            asked.update(settings)
            return make(**settings | dict.fromkeys(_HIDES_SCORE, False))

        # The env does not keep its settings, and the user's function may give them, so it is made again and overheard.
        self.env.close()
        with mock.patch.object(ale_py, "ALEVectorInterface", emulator):
            self.env = self.remake(self.seed)
        if not asked:
            raise BadValue("its function must make a new AtariVectorEnv each time that it is called.")
        if self.env.unwrapped.batch_size != self.env.num_envs:
            raise BadValue("every env must take each step. Remove batch_size.")
        self.clips = bool(asked["reward_clipping"])
        self.ends_at_lost_life = bool(asked["episodic_life"] or asked["life_loss_info"])
        super().inspect()

    def _follows_reset_mask(self) -> bool:
        return self.env is self.env.unwrapped

    def _scored_env(self) -> Any:
        return self.env.unwrapped

    def _for_learning(self, rewards: np.ndarray) -> np.ndarray:
        return np.clip(rewards, -1, 1) if self.clips else rewards

    def reset(self, seed: int | None, options: Info | None) -> dict[int, Start]:
        starts = super().reset(None if seed is None else seed % SEEDS, options)
        self.lives = {slot: start.info["lives"] for slot, start in starts.items()}
        return starts

    def step(self, actions: list[Any]) -> Stepped:
        outcomes, starts = super().step(actions)
        for slot, step in outcomes.items():
            # Some games show no lives for a few frames before they are over.
            has_lost_life = 0 < step.info["lives"] < self.lives[slot]
            if self.ends_at_lost_life and has_lost_life and not (step.terminated or step.truncated):
                outcomes[slot] = step._replace(terminated=True, ends_game=False)
                starts[slot] = Start(step.observation, dict(step.info))
        self.lives = {slot: step.info["lives"] for slot, step in (outcomes | starts).items()}
        return outcomes, starts
