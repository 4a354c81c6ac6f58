"""The callback that pauses and saves a game during training."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.core.errors import Interrupted
from rl_zoo.envs.vector.stack import vec_layers
from rl_zoo.games.env import GameEnv
from rl_zoo.games.sources.base import GameError


class GameKeeper(BaseCallback):
    """Pauses the game for each update, and resets it after an evaluation or a video. It runs after their callbacks."""

    def __init__(self, live: Any) -> None:
        super().__init__()
        self.live = live
        self.env: GameEnv = vec_layers(live.env)[-1].envs[0].unwrapped
        self.env.game.poll = self._stop_if_signalled
        self.env.game.pause()

    def _stop_if_signalled(self) -> None:
        # Whoever pressed Ctrl-C has moved the focus to a terminal, so the rest of the rollout would never be played.
        if self.live.stopper.signal_number:
            raise self.live.stopper.interruption()

    def _on_step(self) -> bool:
        if not self.env.has_game and "new_obs" in self.locals and self.locals["dones"][0]:
            # The episode that began as the last one ended was used by another env. Start another in its place.
            observation, stale = self.live.env.reset(), self.locals["new_obs"]
            if isinstance(observation, dict):
                stale.update(observation)
            else:
                stale[...] = observation
        return True

    def _on_rollout_end(self) -> None:
        if self.num_timesteps > getattr(self.model, "learning_starts", 0):
            self.env.game.pause()

    def _on_training_end(self) -> None:
        self.env.game.pause()

    @contextlib.contextmanager
    def saving_on_stop(self, save_point: Callable[[], None]) -> Iterator[list[BaseCallback]]:
        """Write a resume point if the game stops in the middle of a rollout, as its steps are slow to collect."""
        try:
            yield [self]
        except (GameError, Interrupted):
            run, steps = self.live.run, self.live.model.num_timesteps
            if steps > run.record()["resume_steps"]:
                save_point()
                run.update(resume_steps=steps)
            raise
