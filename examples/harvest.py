"""A cooperative PettingZoo task: three pickers roam an orchard, and it takes two of them to pick an apple."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SIDE, SHORTEST_SHIFT, LONGEST_SHIFT = 7, 20, 30
MOVES = ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0))


def _on_grid(coordinate: int) -> int:
    return min(max(coordinate, 0), SIDE - 1)


class Harvest(ParallelEnv):
    """When two pickers are on or beside the apple, all who are at work get 1, and a new one grows somewhere else.

    Each picker's shift has a length of its own, so they finish at different times.
    """

    metadata = {"name": "harvest", "render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.possible_agents = ["ann", "bob", "cat"]
        self.generator = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Box:
        """The way to the apple, the distance of the teammate who is nearest to it, and what is left of the shift."""
        return spaces.Box(-1, 1, (4,))

    def action_space(self, agent: str) -> spaces.Discrete:
        return spaces.Discrete(len(MOVES))

    def _cell(self) -> list[int]:
        return self.generator.integers(SIDE, size=2).tolist()

    def _distance(self, agent: str) -> int:
        return sum(abs(goal - own) for goal, own in zip(self.apple, self.places[agent], strict=True))

    def _observe(self, agent: str) -> np.ndarray:
        way = [(goal - own) / SIDE for goal, own in zip(self.apple, self.places[agent], strict=True)]
        nearest = min((self._distance(other) for other in self.agents if other != agent), default=2 * SIDE)
        return np.float32([*way, nearest / (2 * SIDE), self.shifts[agent] / LONGEST_SHIFT])

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self.generator = np.random.default_rng(seed)
        self.agents, self.apple = list(self.possible_agents), self._cell()
        self.places = {agent: self._cell() for agent in self.agents}
        self.shifts = {agent: int(self.generator.integers(SHORTEST_SHIFT, LONGEST_SHIFT + 1)) for agent in self.agents}
        return {agent: self._observe(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[dict, dict, dict, dict, dict]:
        for agent, action in actions.items():
            self.places[agent] = [_on_grid(a + b) for a, b in zip(self.places[agent], MOVES[action], strict=True)]
            self.shifts[agent] -= 1
        is_picked = sum(self._distance(agent) <= 1 for agent in actions) >= 2
        if is_picked:
            self.apple = self._cell()
        self.agents = [agent for agent in self.agents if self.shifts[agent]]
        return (
            {agent: self._observe(agent) for agent in actions},
            dict.fromkeys(actions, float(is_picked)),
            {agent: agent not in self.agents for agent in actions},
            dict.fromkeys(actions, False),
            {agent: {} for agent in actions},
        )

    def render(self) -> np.ndarray:
        picture = np.full((SIDE, SIDE, 3), (200, 230, 190), np.uint8)
        picture[tuple(self.apple)] = (210, 40, 40)
        for agent in self.agents:
            picture[tuple(self.places[agent])] = (40, 70, 160)
        return picture.repeat(32, 0).repeat(32, 1)
