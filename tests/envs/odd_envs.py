"""Envs with unusual spaces, with mistakes, and with state in unusual places."""

import itertools
import random
import threading
from collections import OrderedDict, deque
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from tests.toys import Walk


class Mistaken(Walk):
    """Makes one kind of mistake, from its step number `at` on."""

    def __init__(self, kind, at=3):
        super().__init__(size=4)
        self.kind, self.at = kind, at

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        return observation if self.kind == "old reset" else (observation, info)

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        changes = {
            "reward": {1: np.ones(2)},
            "no reward": {1: None},
            "long": {0: np.zeros(5, np.float32)},
            "short": {0: np.zeros(1, np.float32)},
            "ragged": {0: [1, [2, 3], 4, 5]},
            "done": {2: np.array([True, False])},
            "info": {4: None},
            "episode": {4: {"episode": 7}},
        }.get(self.kind if self.total >= self.at else None, {})
        result = [observation, reward, terminated, truncated, {"speed": 1}]
        result = [changes.get(index, value) for index, value in enumerate(result)]
        return (*result[:3], result[4]) if self.kind == "old step" and self.total >= self.at else tuple(result)


class Seedless(Walk):
    def reset(self):
        return super().reset()


class OldWrapper(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(action)
        return observation, reward, terminated, info


OUT_OF_SPACE = {
    "multi": (spaces.MultiDiscrete([3, 3]), [1, 0], [3, 0]),
    "negative": (spaces.Discrete(3), 1, -1),
    "fraction": (spaces.Discrete(3), 1, 1.5),
    "binary": (spaces.MultiBinary(2), [1, 0], [2, 0]),
    "whole": (spaces.Box(0, 9, (2,), np.int64), [1, 0], [0.5, 0.0]),
    "picture": (spaces.Box(0, 255, (1, 4, 4), np.uint8), np.ones((1, 4, 4), np.uint8), np.full((1, 4, 4), 0.5)),
    "part": (spaces.Dict(gear=spaces.Discrete(2)), {"gear": 1}, {"gear": 2}),
    "key": (spaces.Dict(gear=spaces.Discrete(2)), {"gear": 1}, {"gaer": 1}),
}


class Strays(Walk):
    def __init__(self, kind):
        super().__init__()
        self.observation_space, self.good, self.bad = OUT_OF_SPACE[kind]

    def observe(self):
        return self.bad if self.total >= 3 else self.good


SHIFTED = {
    "discrete": spaces.Discrete(3, start=-1),
    "multi": spaces.MultiDiscrete([3, 3], start=[-1, -1]),
    "grid": spaces.MultiDiscrete([[2, 3], [3, 2]], start=[[5, 0], [-1, 1]]),
}


class Echo(Walk):
    """Pays for the share of the observation that the action repeats."""

    def __init__(self, kind):
        super().__init__()
        self.observation_space = self.action_space = SHIFTED[kind]

    def observe(self):
        space = self.observation_space
        self.shown = space.start + self.np_random.integers(getattr(space, "nvec", 3))
        return self.shown

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(np.mean(action == self.shown))
        observation, _, *rest = super().step(action)
        return observation, reward, *rest


class Keyed(Walk):
    """Pays for the action that `cue` names. The file `flip` reverses the order of its keys."""

    def __init__(self):
        super().__init__()
        keys = ["noise", "cue"][:: -1 if Path("flip").exists() else 1]
        self.observation_space = spaces.Dict(OrderedDict((key, spaces.Box(0, 1, (3,))) for key in keys))

    def observe(self):
        self.cue = self.np_random.integers(3)
        return {"cue": np.eye(3, dtype=np.float32)[self.cue], "noise": self.np_random.random(3, np.float32)}

    def step(self, action):
        reward = float(action == self.cue)
        observation, _, *rest = super().step(action)
        return observation, reward, *rest


class Meddles(Walk):
    """Gives the same whatever it does to the global generators."""

    def __init__(self, where=None, continuous=False):
        super().__init__()
        self.where = where
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else self.action_space

    def meddle(self, place):
        if place == self.where:
            for seed in (np.random.seed, random.seed, torch.manual_seed, self.action_space.seed):
                seed(0)
            np.random.normal(), random.random(), torch.rand(1)

    def reset(self, *, seed=None, options=None):
        self.meddle("reset")
        return super().reset(seed=seed)

    def step(self, action):
        self.meddle("step")
        return super().step(action)


class Priced(Walk):
    """Pays its action at a price, which a subclass takes from somewhere. Its observations show none of that."""

    def observe(self):
        return np.full(3, self.steps / 10, np.float32)

    def reset(self, *, seed=None, options=None):
        self.price = self.next_price()
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(action * self.price), *rest


GENERATOR = np.random.default_rng(0)


class OnItsClass(Priced):
    episodes = 0

    def next_price(self):
        OnItsClass.episodes += 1
        return OnItsClass.episodes


def draw():
    return GENERATOR.normal()


class InItsModule(Priced):
    def next_price(self):
        return draw()


class SharesAGenerator(Priced):
    def __init__(self):
        super().__init__()
        self.generator = GENERATOR

    def next_price(self):
        return self.generator.normal()


class InTheGlobalGenerators(Priced):
    def next_price(self):
        return np.random.normal() + random.random() + torch.rand(1).item()


class InAWindow(Priced):
    """Its attributes have the names that Gymnasium's own envs give to pygame's objects and to a wrapped env."""

    def __init__(self):
        super().__init__()
        self.window, self.clock, self.env = deque([1], 3), [0], Walk()

    def next_price(self):
        self.clock[0] += 1
        self.env.total += 1
        self.window.append(sum(self.window) % 7 + self.clock[0] + self.env.total)
        return self.window[-1]


class InAQueue(Priced):
    """It can't be pickled whole, and a replay of one episode shows nothing of its queue."""

    def __init__(self):
        super().__init__()
        self.lock, self.queue = threading.Lock(), deque([1] * 8 + list(range(50)))

    def next_price(self):
        return self.queue.popleft()


class InAFile(Priced):
    def __init__(self):
        super().__init__()
        self.file = open("prices.txt")  # noqa: SIM115

    def next_price(self):
        return float(self.file.readline())

    def close(self):
        self.file.close()


def _counter():
    numbers = itertools.count()
    return lambda: next(numbers)


_count = _counter()


class InAClosure(Priced):
    def next_price(self):
        return _count()


class InEntropy(Priced):
    def next_price(self):
        return np.random.default_rng().normal()

    def state_dict(self):
        return {"steps": self.steps, "price": self.price}

    def load_state_dict(self, state):
        vars(self).update(state)


class ReusesItsInfo(Walk):
    def __init__(self):
        super().__init__()
        self.info = {}

    def step(self, action):
        return *super().step(action)[:4], self.info
