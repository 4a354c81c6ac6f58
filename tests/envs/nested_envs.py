"""Envs with nested spaces, which refuse any action outside their own."""

import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import cat, nn


def box(*shape):
    return spaces.Box(-1, 1, shape)


def listed(**parts):
    """A file named `flip` stands for a later version of the env, which lists its keys the other way round."""
    return spaces.Dict(list(parts.items())[:: -1 if Path("flip").exists() else 1])


def continuous():
    # Neither 0.1 nor 0.3 is a float32.
    return {"push": spaces.Box(-2, 3, (2, 2)), "trim": spaces.Box(0.1, 0.3, (), np.float64)}


def discrete():
    grid = spaces.MultiDiscrete([[2, 3]], start=[[5, -1]], dtype=np.int16)
    extras = spaces.Tuple([spaces.MultiBinary(2), grid, spaces.Box(-1, 1, (1,), np.int32)])
    return {"extras": extras, "gear": spaces.Discrete(3, start=-1)}


ACTIONS = {
    "mixed": lambda: listed(arm=listed(**continuous()), **discrete()),
    "continuous": lambda: listed(**continuous()),
    "discrete": lambda: listed(**discrete()),
    "single": lambda: spaces.Tuple([spaces.Discrete(3, start=4)]),
    "unbounded": lambda: listed(gear=spaces.Discrete(2), push=spaces.Box(-np.inf, np.inf)),
    "text": lambda: listed(gear=spaces.Discrete(2), say=spaces.Text(3)),
    "vast": lambda: listed(count=spaces.Box(0, 10**6, (1,), np.int64)),
}
OBSERVATIONS = {
    "boxes": lambda: listed(body=spaces.Tuple([box(2), listed(a=box(2), b=box(2))]), secret=listed(x=box(2), y=box(2))),
    "tuple": lambda: spaces.Tuple([box(2), spaces.Discrete(3, start=2), listed(on=spaces.MultiBinary(2))]),
    "plain": lambda: box(3),
    "image": lambda: spaces.Box(0, 255, (36, 36, 1), np.uint8),
    "camera": lambda: listed(near=box(2), secret=spaces.Box(0, 255, (36, 36, 1), np.uint8)),
    "text": lambda: listed(a=box(2), b=spaces.Tuple([spaces.Text(3)])),
    "clash": lambda: spaces.Dict({"a/b": box(2), "a": listed(b=box(2))}),
}


def drawn(space, rng):
    if isinstance(space, spaces.Dict):
        return {key: drawn(space[key], rng) for key in sorted(space)}
    if isinstance(space, spaces.Tuple):
        return tuple(drawn(part, rng) for part in space)
    space._np_random = rng
    return space.sample()


def numbers(value):
    if isinstance(value, dict | tuple):
        parts = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
        return np.concatenate(list(map(numbers, parts)))
    return np.ravel(value).astype(float)


class Nested(gym.Env):
    """Each number of an action has its own weight in the reward, so a score shows a part that went astray."""

    def __init__(self, sees="boxes", acts="mixed", fault=None, mask=None, locked=False):
        self.observation_space, self.action_space = OBSERVATIONS[sees](), ACTIONS[acts]()
        self.fault, self.mask = fault, mask
        # An env that can't be pickled is resumed by replaying its episode.
        self.lock = threading.Lock() if locked else None

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return drawn(self.observation_space, self.np_random), {}

    def action_masks(self):
        """For the discrete actions: the last gear alone."""
        return {"gear": [0, 0, 1]} if self.mask == "dict" else np.array([1] * 12 + [0, 0, 1], bool)

    def step(self, action):
        assert self.action_space.contains(action), action
        assert not self.mask or action["gear"] == 1
        self.steps += 1
        observation, taken = drawn(self.observation_space, self.np_random), numbers(action)
        if self.fault:
            inner = {"short": (np.zeros(2),), "key": (np.zeros(2), {"a": np.zeros(2)}), "dict": {}}
            observation["body"] = inner[self.fault]
        return observation, float(taken @ np.cos(np.arange(len(taken)))), False, self.steps == 7, {}


class ReadsAll(BaseFeaturesExtractor):
    """Reads whatever it is handed, in a layer that fits any number of keys."""

    def __init__(self, space):
        super().__init__(space, 4)
        self.layer = nn.Linear(2, 2)

    def forward(self, observations):
        parts = [self.layer(observations[key]) for key in sorted(observations)]
        return cat([parts[0], sum(parts[1:], parts[0])], dim=1)


class Halves(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_async(self, actions):
        self.venv.step_async(actions / 2)

    def step_wait(self):
        return self.venv.step_wait()


class OwnPolicy(MultiInputActorCriticPolicy):
    pass
