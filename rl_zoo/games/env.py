"""A game as a Gymnasium env."""

from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from rl_zoo.config.run_config import env_folder_name
from rl_zoo.envs.wrappers.general import Reset
from rl_zoo.games.game import Game
from rl_zoo.games.game_file import read_game_file
from rl_zoo.games.sources.base import NO_KEYS
from rl_zoo.games.vision.reading import observe

# The open envs of each game file. They share its one Game, and the last to close closes it.
_open_envs: dict[Path, list["GameEnv"]] = {}


class GameEnv(gym.Env[np.ndarray, Any]):
    """Nothing is connected or pressed before the first reset."""

    metadata = {"render_modes": ["rgb_array"], "replayable": False}  # noqa: RUF012

    def __init__(self, path: str | Path, render_mode: str | None = None) -> None:
        self._path = Path(path).expanduser().resolve()
        others = _open_envs.setdefault(self._path, [])
        self.game: Game = others[0].game if others else Game(read_game_file(self._path))
        others.append(self)
        file = self.file = self.game.file
        width, height = file.observation.size
        self.observation_space = spaces.Box(0, 255, (height, width, 1 if file.observation.gray else 3), np.uint8)
        self.action_space = spaces.Discrete(len(file.actions))
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": file.frame_rate / file.frame_skip}
        # False while a person plays a game on the screen, whose keys reach it directly.
        self.presses_keys = True
        # Whether the game's open episode is the one that this env started.
        self.has_game = False

    def get_keys_to_action(self) -> dict[tuple[str, ...], int]:
        return {tuple(sorted(keys)): action for action, keys in enumerate(self.file.actions)}

    def _observation(self) -> np.ndarray:
        return observe(self.render(), self.file.observation)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        super().reset(seed=seed)
        self.game.reset(int(self.np_random.integers(2**31)))
        for env in _open_envs[self._path]:
            env.has_game = env is self
        return self._observation(), self.game.scorer.values

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        is_watching = self.file.is_on_screen and not self.presses_keys
        reward, ending = self.game.step(NO_KEYS if is_watching else self.file.actions[int(action)])
        info = {**self.game.scorer.values, **({"ending": ending} if ending else {})}
        return self._observation(), reward, ending in ("death", "win"), ending in ("quit", "lost"), info

    def render(self) -> Any:
        return None if self.game.frame is None else self.game.frame.pixels

    def close(self) -> None:
        others = _open_envs[self._path]
        if self in others:
            others.remove(self)
        if not others:
            self.game.close()


def game_spec(path: str | Path) -> EnvSpec:
    """What `gymnasium.make` needs to make the env of a game file."""
    return EnvSpec(
        env_folder_name(str(path)),
        entry_point=partial(GameEnv, Path(path).expanduser().resolve()),
        max_episode_steps=read_game_file(Path(path).expanduser()).max_steps,
        nondeterministic=True,
    )
