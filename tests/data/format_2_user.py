"""A user's own file, which the runs in `runs-format-2.tar.xz` name. The archive holds a copy of it."""

import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback


class Drift(gym.Env):
    """A point that is pushed along a line, in a wind that comes from numpy's global generator."""

    def __init__(self, wind=0.1):
        self.observation_space, self.action_space, self.wind = spaces.Box(-9, 9, (2,)), spaces.Discrete(3), wind

    def observe(self):
        return np.float32([self.position, self.steps / 13])

    def push(self, action):
        return (int(action) - 1) / 4

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.normal(), 0
        return self.observe(), {}

    def step(self, action):
        self.position += self.push(action) + np.random.normal(0, self.wind)
        self.steps += 1
        return self.observe(), 1 - abs(self.position), False, self.steps == 13, {"effort": abs(self.push(action))}


class Masked(Drift):
    def action_masks(self):
        return np.arange(3) != self.steps % 3


class Nested(Drift):
    """Nested observations, and actions that mix a choice and a number."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Dict(body=spaces.Tuple([self.observation_space, spaces.Discrete(3)]))
        self.action_space = spaces.Dict(side=spaces.Discrete(2), force=spaces.Box(0, 1, (1,)))

    def observe(self):
        return {"body": (super().observe(), self.steps % 3)}

    def push(self, action):
        return (int(action["side"]) - 0.5) * float(action["force"][0])


class Counted(Drift):
    """Observations and actions in whole numbers."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 20, (2,), np.int32)
        self.action_space = spaces.Box(0, 4, (1,), np.int64)

    def observe(self):
        return np.int32([np.clip(10 + 2 * self.position, 0, 20), self.steps])

    def push(self, action):
        return (float(action[0]) - 2) / 8


def together(num_envs):
    return gym.vector.SyncVectorEnv([Drift] * num_envs, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


def waiting(num_envs):
    """Its sub-envs spend a step on each reset."""
    return gym.make_vec("CartPole-v1", num_envs, "vector_entry_point", max_episode_steps=13)


def homeward(observation):
    return 0 if observation[0] > 0 else 2


class Counting(PPO):
    def train(self):
        super().train()
        self.logger.record("train/seen", self.num_timesteps)


class Waits(BaseCallback):
    """While the file `hold` exists, the second run of a sweep or a search waits at step 80 to be killed."""

    def _on_step(self):
        hold = Path("hold")
        if self.num_timesteps == 80 and hold.exists():
            hold.write_text(hold.read_text() + ".")
            if hold.read_text() == "..":
                time.sleep(600)
        return True
