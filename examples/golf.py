"""Golf, with actions that mix a choice and continuous values. See docs/guides/spaces.md.

Each stroke takes a club and a swing. A long club carries far and scatters widely, so the ball is holed quickly only by
an agent that both changes clubs and aims.

    rl-zoo train --env examples/golf.py:Golf -conf examples/golf.yml
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

# How far a full swing carries with the putter, the iron and the driver. A ball scatters by a tenth of that.
REACH, SCATTER = (1.5, 5.0, 15.0), 0.1
HOLE_RADIUS, COURSE_RADIUS, MAX_STROKES = 0.5, 40.0, 20


class Golf(gym.Env):
    def __init__(self):
        self.observation_space = spaces.Dict(direction=spaces.Box(-1, 1, (2,)), log_distance=spaces.Box(-1, 4, (1,)))
        self.action_space = spaces.Dict(club=spaces.Discrete(len(REACH)), swing=spaces.Box(-1, 1, (2,)))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        angle = self.np_random.uniform(0, 2 * np.pi)
        self.to_hole = self.np_random.uniform(10, 30) * np.array([np.cos(angle), np.sin(angle)])
        self.strokes = 0
        return self._observation(), {}

    def step(self, action):
        before = self._distance()
        self.to_hole = self.to_hole - REACH[action["club"]] * self.np_random.normal(action["swing"], SCATTER)
        self.to_hole *= min(COURSE_RADIUS / self._distance(), 1)
        self.strokes += 1
        is_holed = self._distance() == HOLE_RADIUS
        # Each stroke costs 1, and getting closer pays.
        reward = float(np.log(before / self._distance())) - 1
        return self._observation(), reward, is_holed, self.strokes >= MAX_STROKES, {"is_success": is_holed}

    def _distance(self):
        return max(float(np.hypot(*self.to_hole)), HOLE_RADIUS)

    def _observation(self):
        distance = self._distance()
        return {"direction": np.float32(self.to_hole / distance), "log_distance": np.float32([np.log(distance)])}
