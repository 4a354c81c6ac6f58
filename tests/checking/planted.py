"""A sound env, and a subclass for each mistake that people make."""

import itertools
import random
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Sound(gym.Env):
    """Steer a point to 0."""

    observation_space = spaces.Box(-2, 2, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def draw(self):
        return self.np_random.uniform(-1, 1)

    def observe(self):
        return np.array([self.x, self.wind], np.float32)

    def reward(self):
        return -abs(self.x)

    def ends(self):
        return False, self.t >= 30

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x, self.wind = 0, self.draw(), self.draw()
        return self.observe(), {}

    def step(self, action):
        self.t, self.x = self.t + 1, min(max(self.x + 0.2 * float(action[0]) + 0.1 * self.wind, -2), 2)
        return self.observe(), self.reward(), *self.ends(), {"distance": abs(self.x)}


class OldStep(Sound):
    def step(self, action):
        observation, reward, _, done, info = super().step(action)
        return observation, reward, done, info


class OldReset(Sound):
    def reset(self):
        return super().reset()[0]


class OutOfBounds(Sound):
    observation_space = spaces.Box(-1, 1, (2,), np.float32)


class WrongShape(Sound):
    observation_space = spaces.Box(-2, 2, (3,), np.float32)


class Rounded(Sound):
    observation_space = spaces.Box(-2, 2, (2,), np.int64)


class RareNan(Sound):
    def reward(self):
        return np.nan if self.x > 1.9 else 0.5


class ArrayReward(Sound):
    def reward(self):
        return np.array([self.x, 1.0])


class Crashes(Sound):
    def reward(self):
        return [0, 1][self.t // 10]


class Unseeded(Sound):
    def draw(self):
        return np.random.default_rng().uniform(-1, 1)


class IgnoresSeed(Sound):
    def reset(self, seed=None, options=None):
        return super().reset()


class GlobalGenerator(Sound):
    def draw(self):
        return random.uniform(-1, 1)


class Leaks(Sound):
    x = 0.0

    def reset(self, seed=None, options=None):
        x, _ = self.x, super().reset(seed=seed)
        self.x = x
        return self.observe(), {}


class Endless(Sound):
    def ends(self):
        return False, False


class TimeLimitAsTerminal(Sound):
    def ends(self):
        return self.t >= 30, False


class ShowsItsClock(TimeLimitAsTerminal):
    def observe(self):
        return np.array([self.x, self.t / 30], np.float32)


class DeafToActions(Sound):
    def step(self, action):
        return super().step([0])


class NoReward(Sound):
    def reward(self):
        return 0


class FrozenObservation(Sound):
    def observe(self):
        return np.zeros(2, np.float32)


class LargeObservations(Sound):
    observation_space = spaces.Box(-2e4, 2e4, (2,), np.float32)

    def observe(self):
        return super().observe() * np.float32([1, 1e4])


class TinyObservations(Sound):
    def observe(self):
        return super().observe() * np.float32([1e-5, 1])


class LargeRewards(Sound):
    def reward(self):
        return -1e4 * abs(self.x)


class WideActions(Sound):
    action_space = spaces.Box(-500, 500, (1,), np.float32)

    def step(self, action):
        return super().step(action / 500)


class UnboundedActions(Sound):
    action_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)


class ReadsAStream(Sound):
    def __init__(self):
        self.rows = (np.sin(row) for row in itertools.count())

    def draw(self):
        return next(self.rows)


class ListObservation(Sound):
    def observe(self):
        return [self.x, self.wind]


class Masked(gym.Env):
    observation_space = spaces.Dict({"at": spaces.Discrete(4), "pair": spaces.Tuple([spaces.Discrete(2)] * 2)})
    action_space = spaces.Discrete(4)
    metadata: ClassVar = {}

    def observe(self):
        return {"at": self.at, "pair": (0, self.at % 2)}

    def action_masks(self):
        return np.arange(4) != self.at

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at = int(self.np_random.integers(3))
        return self.observe(), {}

    def step(self, action):
        assert action != self.at
        self.at = int(action)
        return self.observe(), np.float32(-1), np.bool_(self.at == 3), False, {}


def vector(num_envs):
    return gym.vector.SyncVectorEnv([LargeRewards] * num_envs)
