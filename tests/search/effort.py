"""An env whose score is set by a part of the agent, so that each trial's score is known."""

import gymnasium as gym

from tests import toys


class Walk(toys.Walk):
    """Each step pays the action, less a fee."""

    def __init__(self, length=10, size=3, delay=0.0, fee=0.0):
        super().__init__(length, size=size, delay=delay)
        self.fee = fee

    def step(self, action):
        self.reward = float(action) - self.fee
        return super().step(action)


class Effort(gym.ActionWrapper):
    def __init__(self, env, level=1.0):
        super().__init__(env)
        self.level = level

    def action(self, action):
        return self.level


class Subsidy(gym.Wrapper):
    def __init__(self, env, amount=0.0):
        super().__init__(env)
        env.unwrapped.fee -= amount
