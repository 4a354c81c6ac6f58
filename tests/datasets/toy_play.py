"""Envs whose right answers are known, and datasets played in them by a script."""

from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.spaces import describe_spaces
from rl_zoo.datasets.folder import writing
from rl_zoo.datasets.recorder import Recorder
from rl_zoo.envs.vector.view import below_view, insert_below_view
from rl_zoo.experiment.building.envs import make_env

HERE = Path(__file__).resolve()


class Beacon(gym.Env):
    """Pays for naming the bright third of a picture, or with `late`, the one that was bright a step ago."""

    def __init__(self, late=False):
        self.observation_space, self.action_space = spaces.Box(0, 255, (36, 36, 1), np.uint8), spaces.Discrete(3)
        self.late = late

    def observe(self):
        previous, self.bright = self.bright, int(self.np_random.integers(3))
        self.best = previous if self.late else self.bright
        picture = self.np_random.integers(60, size=(36, 36, 1), dtype=np.uint8)
        picture[:, 12 * self.bright : 12 * self.bright + 12] += 150
        return picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.bright = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.steps = float(action == self.best), self.steps + 1
        return self.observe(), reward, self.steps == 10, False, {}


class Aim(gym.Env):
    """One step. The best action, between 0 and 10, is told by a sensor with a large offset."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(0, 2000, (1,)), spaces.Box(0, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.best = self.np_random.uniform(2, 8, 1).astype(np.float32)
        return 1000 + self.best, {}

    def step(self, action):
        return 1000 + self.best, -float(abs(action - self.best)[0]), True, False, {}


class Chain(gym.Env):
    """Action 1 moves on, and pays 1 in the third state. Action 0 quits for 0.1."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state += int(action)
        return self.state, float(self.state == 3) if action else 0.1, self.state == 3 or not action, False, {}


class Switches(gym.Env):
    """The best action repeats the observation."""

    def __init__(self, binary=False):
        self.observation_space = self.action_space = spaces.MultiBinary(2) if binary else spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps, self.best = 0, self.observation_space.sample()
        return self.best, {}

    def step(self, action):
        reward, self.best = float((action == self.best).all()), self.observation_space.sample()
        self.steps += 1
        return self.best, reward, self.steps == 10, False, {}


class Echo(gym.Env):
    """Shows its last action, and writes each one to a file."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 30}

    def __init__(self, render_mode=None):
        self.observation_space = self.action_space = spaces.Box(-10, 10, (1,))
        self.render_mode, self.steps = render_mode, 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        with open("executed.txt", "a") as file:
            file.write(f"{float(action[0])}\n")
        self.steps += 1
        return action, 0.0, self.steps % 500 == 0, False, {}

    def render(self):
        return np.zeros((40, 40, 3), np.uint8)


def best(env):
    return np.array(env.get_attr("best"))


def at_random(env):
    return np.array([env.action_space.sample() for _ in range(env.num_envs)])


def record_scripted(path, env, episodes, script=at_random, algo="ppo", prepare=None, **settings):
    """Returns the env, and what its policy would have seen before and after each step."""
    config = RunConfig(algo=algo, env=env, hyperparams=settings)
    env, seen = make_env(config, "evaluate", 1, 0), []
    env.action_space.seed(1)
    if prepare:
        prepare(env)
    with writing(Path(path), config, describe_spaces(below_view(env)), "script") as writer:
        recorder = Recorder(below_view(env), writer, episodes)
        played = insert_below_view(env, recorder)
        observations = played.reset()
        while any(recorder.owed):
            actions = script(played)
            following, rewards, dones, infos = played.step(actions)
            seen.append((observations, actions, rewards, following, dones, infos[0]))
            observations = following
    return env, seen
