"""Cheap tasks that have no tuned settings, some of them in the units that a user's simulator would have.

defaults.py lists those that were set aside. The defaults were chosen on the rest.
"""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward

from rl_zoo.config.imports import import_object

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def distorted(env, reward_scale, action_scale=1.0):
    """Each observation gets a scale from 0.01 to 1000 and an offset, and actions are moved away from 0."""
    rng, shape = np.random.default_rng(0), env.observation_space.shape
    scale = 10 ** rng.uniform(-2, 3, shape)
    offset = scale * rng.uniform(-3, 3, shape)
    env = TransformObservation(env, lambda x: np.float32(x * scale + offset), spaces.Box(-np.inf, np.inf, shape))
    if isinstance(own := env.action_space, spaces.Box):
        space = spaces.Box(0, action_scale, own.shape)
        env = TransformAction(env, lambda action: own.low + action / action_scale * (own.high - own.low), space)
    return TransformReward(env, lambda reward: reward * reward_scale)


def in_steps(env, count):
    values = np.linspace(env.action_space.low, env.action_space.high, count, dtype=np.float32)
    return TransformAction(env, values.__getitem__, spaces.Discrete(count))


class Thermostat(gym.Env):
    """Heat a room (kelvin, watts) for a day, in quarters of an hour. The reward is a cost in cents."""

    observation_space = spaces.Box(0, np.inf, (4,))
    action_space = spaces.Box(0, 6000, (1,))

    def observe(self):
        self.outside = self.mean_outside - 5 * math.cos(2 * math.pi * self.time / 96)
        self.wanted = 294.0 if 28 <= self.time < 88 else 290.0
        return np.array([self.room, self.outside, self.wanted, 900 * self.time], np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.room, self.mean_outside = 0, self.np_random.uniform(286, 296), self.np_random.uniform(268, 284)
        return self.observe(), {}

    def step(self, action):
        watts = float(action[0])
        self.room += (watts - 150 * (self.room - self.outside)) / 3000
        self.time += 1
        cost = 0.005 * watts + 20 * abs(self.room - self.wanted)
        return self.observe(), -cost, False, self.time == 96, {}


class Tanks(gym.Env):
    """Hold the lower of two tanks at a level (metres) with a pump (cubic metres a second) that fills the upper one."""

    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Box(0, 1e-4, (1,))

    def observe(self):
        return np.array([self.upper, self.lower, self.wanted], np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time, (self.upper, self.lower, self.wanted) = 0, self.np_random.uniform(0.02, 0.18, 3)
        return self.observe(), {}

    def step(self, action):
        down, out = 0.04 * math.sqrt(self.upper), 0.04 * math.sqrt(self.lower)
        self.upper = min(max(self.upper + 250 * float(action[0]) - down, 0), 1)
        self.lower = min(max(self.lower + down - out, 0), 1)
        self.time += 1
        return self.observe(), -((self.lower - self.wanted) ** 2), False, self.time == 100, {}


def battery():
    return import_object(f"{EXAMPLES}/battery/battery.py:Battery")(EXAMPLES / "battery" / "train.csv")


def battery_steps():
    return in_steps(battery(), 3)


def tanks_steps():
    return in_steps(Tanks(), 5)


def thermostat_steps():
    return in_steps(Thermostat(), 5)


def pendulum():
    return gym.make("Pendulum-v1")


def reacher():
    return gym.make("Reacher-v5")


def odd_inverted_pendulum():
    return distorted(gym.make("InvertedPendulum-v5", max_episode_steps=300), 0.001, 200)


def cart_pole():
    return gym.make("CartPole-v1")


def odd_acrobot():
    return distorted(gym.make("Acrobot-v1"), 500)


def inventory():
    return import_object(f"{EXAMPLES}/inventory.py:Inventory")()


def double_pendulum():
    return gym.make("InvertedDoublePendulum-v5", max_episode_steps=300)


def lander():
    return gym.make("LunarLander-v3", max_episode_steps=400)


def lander_continuous():
    return gym.make("LunarLanderContinuous-v3", max_episode_steps=400)


def blackjack():
    return gym.make("Blackjack-v1")
