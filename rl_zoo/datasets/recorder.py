"""Recording whatever is played in a vector env."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.core.info_keys import IDLE
from rl_zoo.core.spaces import map_parts, parts_of
from rl_zoo.datasets.folder import DatasetWriter
from rl_zoo.datasets.types import Piece

# A piece is written when it is this large or this old, which is the most that a kill can lose of an env's play.
PIECE_BYTES = 8 * 2**20
PIECE_SECONDS = 5.0
# The key in a step's info for an action that was known only once the step was over.
EXECUTED_ACTION = "executed_action"


@dataclass
class _OpenPiece:
    observations: list[Any]
    # One for each observation; each is None in a dataset with no masks.
    masks: list[Any]
    # None until the episode's first piece is written.
    episode: int | None = None
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    since: float = field(default_factory=time.monotonic)


def _row(observations: Any, index: int) -> Any:
    return map_parts(lambda part: part[index].copy(), observations)


class Recorder(VecEnvWrapper):
    """Writes the episodes of each env, until that env has played as many games as it owes."""

    def __init__(
        self, venv: VecEnv, writer: DatasetWriter, games: int, to_env: Callable[[Any], Any] | None = None
    ) -> None:
        """:param to_env: brings rescaled actions back to the env's units"""
        super().__init__(venv)
        self.writer, self.to_env = writer, to_env
        # Each env has a fixed share, as taking the first to finish would favour short episodes.
        self.owed = [(games + index) // self.num_envs for index in range(self.num_envs)]
        # The score and the length of each whole game so far.
        self.games: list[tuple[float, int]] = []
        self._open: list[_OpenPiece] = []

    def _mask(self, index: int) -> np.ndarray | None:
        return np.array(self.env_method("action_masks", indices=index), bool).ravel() if self.writer.has_masks else None

    def _first_piece(self, observations: Any, index: int) -> _OpenPiece:
        return _OpenPiece([_row(observations, index)], [self._mask(index)])

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self.flush()
        self._open = [self._first_piece(observations, index) for index in range(self.num_envs)]
        frame_bytes = sum(part.nbytes for part in parts_of(self._open[0].observations[0]).values())
        self._piece_steps = max(PIECE_BYTES // frame_bytes, 1)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.array(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index, (steps, info) in enumerate(zip(self._open, infos, strict=True)):
            if not self.owed[index] or IDLE in info:
                if dones[index]:
                    self._open[index] = self._first_piece(observations, index)
                continue
            # Before the step is added, so that the piece which ends an episode is never empty.
            if len(steps.actions) >= self._piece_steps or time.monotonic() - steps.since > PIECE_SECONDS:
                steps = self._open[index] = self._write(steps)
            steps.actions.append(info.get(EXECUTED_ACTION, self._actions[index]))
            steps.rewards.append(rewards[index])
            if not dones[index]:
                steps.observations.append(_row(observations, index))
                steps.masks.append(self._mask(index))
                continue
            steps.observations.append(map_parts(np.array, info["terminal_observation"]))
            # The env has already been reset, and its last mask is gone.
            steps.masks.append(np.ones_like(steps.masks[0], bool))
            score = float(info["episode"]["r"]) if "episode" in info else None
            self._write(steps, not info.get("TimeLimit.truncated", False), score)
            self._open[index] = self._first_piece(observations, index)
            if score is not None:
                self.owed[index] -= 1
                self.games.append((score, info["episode"]["l"]))
        return observations, rewards, dones, infos

    def _write(self, steps: _OpenPiece, terminated: bool = False, score: float | None = None) -> _OpenPiece:
        """Returns the start of the episode's next piece."""
        if not steps.actions:
            return _OpenPiece(steps.observations, steps.masks, steps.episode)
        episode = self.writer.new_episode() if steps.episode is None else steps.episode
        # An env's terminal observation may have a wider type than those that the vector env hands on.
        observations = map_parts(lambda *parts: np.array(parts, parts[0].dtype), *steps.observations)
        actions, rewards = np.array(steps.actions, self.action_space.dtype), np.array(steps.rewards, np.float32)
        actions = self.to_env(actions) if self.to_env else actions
        masks = np.array(steps.masks) if self.writer.has_masks else None
        self.writer.add(episode, Piece(observations, actions, rewards, terminated, masks), score)
        return _OpenPiece(steps.observations[-1:], steps.masks[-1:], episode)

    def flush(self) -> None:
        """Write what has been played of the open episodes."""
        self._open = [self._write(steps) for steps in self._open]
