"""Small envs, wrappers and callbacks of the kind that users bring."""

import copy
import os
import random
import threading
import time
import zlib
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper


class Walk(gym.Env):
    """Episodes of `length` steps that pay `reward` each, whatever the agent does."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, length=10, reward=1.0, size=3, delay=0.0, render_mode=None):
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.action_space = spaces.Discrete(3)
        self.length, self.reward, self.delay, self.render_mode = length, reward, delay, render_mode
        self.total = 0

    def observe(self):
        return self.np_random.normal(self.total / 50, size=self.observation_space.shape).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        time.sleep(self.delay)
        self.steps += 1
        self.total += 1
        return self.observe(), self.reward, self.steps == self.length, False, {}

    def render(self):
        return np.full((31, 45, 3), 20 * self.steps % 256, np.uint8)


def make_walk():
    return Walk(length=7)


class Blind(Walk):
    def render(self):
        return None


class Faulty(Walk):
    """Goes wrong at one step, as long as the file `fault` exists."""

    def __init__(self, kind, at=100):
        super().__init__()
        self.kind, self.at = kind, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.total == self.at and Path("fault").exists():
            if self.kind == "raise":
                raise RuntimeError("the gearbox broke")
            if self.kind == "die":
                os._exit(9)
            reward = np.nan if self.kind == "reward" else reward
            observation = observation + np.inf if self.kind == "observation" else observation
        return observation, reward, *rest


class Live(Walk):
    """Like a real robot, it can be neither pickled nor replayed."""

    def __init__(self):
        super().__init__()
        self.connection = threading.Lock()

    def observe(self):
        return np.random.default_rng().random(3, np.float32)


class Masked(Walk):
    """Only one action is ever allowed."""

    def action_masks(self):
        return np.arange(3) == self.steps % 3

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


class Bandit(Walk):
    """Pays `gain` for the action that the observation names."""

    def __init__(self, gain=1.0, breaks_above=np.inf):
        super().__init__()
        self.gain, self.breaks_above = gain, breaks_above

    def observe(self):
        self.target = self.np_random.integers(3)
        return np.eye(3, dtype=np.float32)[self.target]

    def step(self, action):
        if self.gain > self.breaks_above:
            raise RuntimeError("the gain is too high")
        is_right = bool(action == self.target)
        observation, _, terminated, truncated, _ = super().step(action)
        return observation, self.gain * is_right, terminated, truncated, {"is_success": is_right}


class Camera(Walk):
    """A picture, a vector and a Discrete value, with continuous actions."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(np.float32([-0.01, 1]), np.float32([0.01, 3]))
        self.observation_space = spaces.Dict(
            image=spaces.Box(0, 255, (36, 40, 3), np.uint8), speed=spaces.Box(-9, 9, (2,)), gear=spaces.Discrete(4)
        )

    def observe(self):
        image = self.np_random.integers(256, size=(36, 40, 3), dtype=np.uint8)
        return {"image": image, "speed": self.np_random.uniform(2, 9, 2).astype(np.float32), "gear": self.steps % 4}


class Noise(gym.Env):
    """Random observations and rewards, with both terminations and time limits."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = copy.deepcopy(observations), actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        end = self.np_random.random()
        return self.observation_space.sample(), self.np_random.normal(), end < 0.15, end > 0.85, {}

    def action_masks(self):
        sizes = getattr(self.action_space, "nvec", None)
        parts = [
            self.np_random.permutation(size) <= size // 2
            for size in ([self.action_space.n] if sizes is None else sizes)
        ]
        return np.concatenate(parts)


OBSERVATION_SPACES = (
    spaces.Box(-2, 2, (4,)),
    spaces.Box(-2, 2, (2, 3), np.float64),
    spaces.Discrete(5),
    spaces.MultiDiscrete([2, 3]),
    spaces.Box(0, 255, (1, 3, 3), np.uint8),
    spaces.Dict(speed=spaces.Box(-2, 2, (2,)), gear=spaces.Discrete(3), lights=spaces.MultiBinary(2)),
)


class Goals(Walk):
    """Dict observations of vectors."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Dict(here=spaces.Box(0, 1, (2,)), there=spaces.Box(0, 1, (2,)))

    def observe(self):
        return {key: self.np_random.random(2, np.float32) for key in self.observation_space}


class Lottery(Camera):
    """Pays its action, so that a wrapper's noise shows in the weights."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(action.sum()), *rest


class ScaleReward(gym.RewardWrapper):
    def __init__(self, env, factor=100):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


class Extractor(FlattenExtractor):
    pass


class Counter(BaseCallback):
    """Logs how many steps and episode ends it has seen."""

    def __init__(self, stop_at=None):
        super().__init__()
        self.stop_at, self.ends = stop_at, 0

    def _on_step(self):
        self.ends += int(self.locals["dones"].sum())
        self.logger.record("counter/calls", self.n_calls)
        self.logger.record("counter/ends", self.ends)
        return self.num_timesteps != self.stop_at


class PoisonWeights(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 96:
            next(self.model.policy.parameters()).data.fill_(np.nan)
        return True


for name in {"toys/Walk-v0"} - gym.registry.keys():
    gym.register(name, entry_point=Walk)


class Idle(BaseCallback):
    def _on_step(self):
        return True


class TunesTheNormalizer(BaseCallback):
    """Logs a checksum of all that it sees, and changes a setting now and then."""

    checksum = 0

    def _on_step(self):
        layer, infos = self.model.get_vec_normalize_env(), self.locals["infos"]
        seen = [self.locals[name] for name in ("new_obs", "rewards", "dones")]
        seen += [layer.get_original_obs(), layer.get_original_reward(), layer.returns, vars(layer.ret_rms)]
        with np.printoptions(precision=17):
            text = repr([*seen, *(info.get("terminal_observation") for info in infos)])
        self.checksum = zlib.crc32(text.encode(), self.checksum)
        self.logger.record("checksum", self.checksum)
        changes = {5: ("training", False), 9: ("training", True), 12: ("clip_obs", 0.5), 15: ("norm_reward", False)}
        changes[20] = ("normalize_reward", lambda rewards: 2 * rewards)
        if self.n_calls in changes:
            setattr(layer, *changes[self.n_calls])
        if self.n_calls == 25:
            del layer.normalize_reward
        return True


class HeavyPole(CartPoleEnv):
    def step(self, action):
        return super().step(1 - action)


class Mixed(gym.Env):
    """Its observations have a part of each kind. It draws from the global generators, and reports success."""

    def __init__(self, kind="dict", continuous=False):
        parts = {
            "single": spaces.Box(-9, 9, (3,)),
            "wide": spaces.Box(-9, 9, (1,), np.float64),
            "discrete": spaces.Discrete(4, start=2),
            "multi": spaces.MultiDiscrete([2, 3]),
            "binary": spaces.MultiBinary(2),
            "whole": spaces.Box(-5, 5, (2, 2), np.int32),
        }
        groups = {"dict": parts, "boxes": {key: parts[key] for key in ("single", "wide")}}
        self.observation_space = spaces.Dict(groups[kind]) if kind in groups else parts[kind]
        box = spaces.Box(np.float32([-0.3, 1]), np.float32([0.7, 3.1]))
        self.action_space = box if continuous else spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        reward, is_lost = np.sum(action) + np.random.rand() + random.random(), self.np_random.random() < 0.1
        return self.observation_space.sample(), reward, is_lost, self.steps == 7, {"is_success": not is_lost}


class NoisyRewards(VecEnvWrapper):
    """It needs every info, draws from the agent's generator, and drops the last observation of each episode."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        extra = np.float32([info["TimeLimit.truncated"] + np.random.rand() for info in infos])
        infos[0].pop("terminal_observation", None)
        return observations, rewards + extra, dones, infos


class Branching(torch.nn.Module):
    """An activation that can't be recorded."""

    def forward(self, x):
        return x.tanh() if x.sum() > 0 else x.relu()
