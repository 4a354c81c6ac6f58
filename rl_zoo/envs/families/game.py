"""The family of games that are played from a screen or a socket."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig, is_game_file
from rl_zoo.core.errors import ConfigError
from rl_zoo.envs.families.base import EnvFamily


class Game(EnvFamily):
    """Games that a game file describes. The package `games` is imported only when one is used."""

    def spec_of_file(self, env: str) -> EnvSpec | None:
        return import_object("rl_zoo.games.env.game_spec")(env) if is_game_file(env) else None

    def check_vector(self, config: RunConfig, n_envs: int) -> None:
        if n_envs > 1 or config.has_workers:
            raise ConfigError(
                f"{Path(config.env).name} is one running game, which training and evaluation share in one process. "
                + (f"It can't be {n_envs} envs: ask for 1." if n_envs > 1 else "Leave out worker processes.")
            )

    def has_own_window(self, env: str) -> bool:
        return bool(import_object("rl_zoo.games.game_file.read_game_file")(env).is_on_screen)

    def during_training(
        self, live: Any, save_point: Callable[[], None]
    ) -> contextlib.AbstractContextManager[list[Any]]:
        return import_object("rl_zoo.games.keeper.GameKeeper")(live).saving_on_stop(save_point)
