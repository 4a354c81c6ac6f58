"""A memory task: the first observation shows one of four cues, which the agent must name six steps later."""

from typing import Any

import gymnasium as gym
import numpy as np

N_CUES, DELAY = 4, 6


class Recall(gym.Env):
    """Its mask rules out one wrong answer. So without memory, an agent scores 1/4, or 1/3 if it uses the mask."""

    observation_space = gym.spaces.Box(0, 1, (N_CUES + 1,))

    def __init__(self) -> None:
        self.action_space = gym.spaces.Discrete(N_CUES)

    def _observe(self) -> np.ndarray:
        """The cue, and whether the answer is due."""
        return np.float32([*(np.arange(N_CUES) == self.cue) * (self.steps == 0), self.steps == DELAY])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue, self.ruled_out = self.np_random.choice(N_CUES, 2, replace=False)
        self.steps = 0
        return self._observe(), {}

    def action_masks(self) -> np.ndarray:
        return (np.arange(N_CUES) != self.ruled_out) | (self.steps != DELAY)

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        is_answer, self.steps = self.steps == DELAY, self.steps + 1
        return self._observe(), float(is_answer and action == self.cue), is_answer, False, {}
