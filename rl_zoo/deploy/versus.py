"""Playing against an agent in the terminal."""

import contextlib
from collections import Counter

import numpy as np

from rl_zoo.core.errors import ConfigError
from rl_zoo.envs.families.two_player import Opponent
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.agent import Agent

_RESULTS = {1: "You win.", 0: "A draw.", -1: "The agent wins."}


class _Leave(Exception):
    """The person has played enough."""


def board_text(observation: np.ndarray, n_moves: int) -> str:
    """A board of two planes with the number of each move in its place, or else the bare observation."""
    if observation.ndim != 3 or observation.shape[2] != 2:
        return np.array2string(observation, max_line_width=120, precision=2)
    height, width = observation.shape[:2]
    free = np.arange(1, n_moves + 1).reshape(height, width).astype(str) if n_moves == height * width else "."
    rows = np.where(observation[..., 0], "X", np.where(observation[..., 1], "O", free)).tolist()
    rows += [range(1, width + 1)] if n_moves == width else []
    return "\n".join(" ".join(f"{cell:>2}" for cell in row) for row in rows)


class Person(Opponent):
    def __init__(self, n_moves: int, games: int | None) -> None:
        self.n_moves, self.games = n_moves, games
        self.outcomes = Counter[int]()

    def move(self, observation: np.ndarray, mask: np.ndarray, generator: np.random.Generator) -> int:
        legal = {str(move + 1): int(move) for move in np.flatnonzero(mask)}
        print(f"\n{board_text(observation, self.n_moves)}")
        while (answer := input("Your move, or q to quit: ").strip().lower()) not in legal:
            if answer in ("q", "quit", "exit"):
                raise _Leave
            print(f"Type one of: {', '.join(legal)}")
        return legal[answer]

    def game_over(self, observation: np.ndarray, outcome: int) -> None:
        print(f"\n{board_text(observation, self.n_moves)}\n{_RESULTS[outcome]}")
        self.outcomes[outcome] += 1
        if self.outcomes.total() == self.games:
            raise _Leave


def play_against(agent: Agent, games: int | None, seed: int, deterministic: bool | None) -> None:
    """Play a number of games, or until the person quits."""
    if not family_of(agent.config.env).is_two_player:
        raise ConfigError(f"--play needs a two-player game, and {agent.config.env_name} is not one. Leave it out.")
    with contextlib.closing(agent.make_env(1, seed)) as env:
        person = Person(int(env.action_space.n), games)  # type: ignore[attr-defined]
        env.env_method("set_opponents", {"person": person}, {"person": 1.0})
        print("You are X, and the agent is O.")
        with contextlib.suppress(_Leave, EOFError, KeyboardInterrupt):
            for _ in agent.play(env, seed, deterministic):
                pass
    print(f"\nYou won {person.outcomes[1]}, drew {person.outcomes[0]} and lost {person.outcomes[-1]}.")
