"""A user's own file, which the runs in `runs-format-1.tar.xz` name. The archive holds a copy of it."""

import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from rl_zoo.addons import Addon


class Drift(gym.Env):
    """A point that is pushed along a line, in a wind that comes from numpy's global generator."""

    def __init__(self):
        self.observation_space = spaces.Box(-9, 9, (2,))
        self.action_space = spaces.Discrete(3)

    def observe(self):
        return np.float32([self.position, self.steps / 13])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.normal(), 0
        return self.observe(), {}

    def push(self, action):
        return (int(action) - 1) / 4

    def step(self, action):
        self.position += self.push(action) + np.random.normal(0, 0.1)
        self.steps += 1
        return self.observe(), 1 - abs(self.position), False, self.steps == 13, {}


class Masked(Drift):
    def action_masks(self):
        return np.arange(3) != self.steps % 3


class Offset(Drift):
    """Its actions start at -1. They change nothing, so the run is the same whichever numbers reach it."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.MultiDiscrete([3, 3], start=[-1, -1])

    def push(self, action):
        return 0


class SavesItself(Drift):
    def state_dict(self):
        return {"position": self.position, "steps": self.steps, "generator": self.np_random.bit_generator.state}

    def load_state_dict(self, state):
        self.position, self.steps = state["position"], state["steps"]
        self.np_random.bit_generator.state = state["generator"]


class Hardware(Drift):
    metadata = {"replayable": False}  # noqa: RUF012


class Camera(Drift):
    """Dict observations with a picture, and buttons."""

    def __init__(self):
        self.observation_space = spaces.Dict(screen=spaces.Box(0, 255, (8, 10, 3), np.uint8), gear=spaces.Discrete(3))
        self.action_space = spaces.MultiBinary(2)

    def observe(self):
        shades = np.arange(240).reshape(8, 10, 3) + int(10 * self.position)
        return {"screen": shades.astype(np.uint8), "gear": self.steps % 3}

    def push(self, action):
        return (int(action[0]) - int(action[1])) / 4


class Reach(Drift):
    """A goal env."""

    def __init__(self):
        line = spaces.Box(-9, 9, (1,))
        self.observation_space = spaces.Dict(observation=line, achieved_goal=line, desired_goal=line)
        self.action_space = spaces.Box(-1, 1, (1,))

    def observe(self):
        here = np.float32([self.position])
        return {"observation": here, "achieved_goal": here, "desired_goal": np.float32([0.5])}

    def push(self, action):
        return float(action[0]) / 4

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal)[..., 0]

    def step(self, action):
        seen, _, terminated, truncated, _ = super().step(action)
        reward = float(self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}))
        return seen, reward, terminated, truncated, {"is_success": reward > -0.3}


class Average:
    """An object of the user's own class, inside a wrapper."""

    value = 0.0


class Centred(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.average = Average()

    def reward(self, reward):
        self.average.value += 0.05 * (reward - self.average.value)
        return reward - self.average.value


class Fading(VecEnvWrapper):
    """Adds a bonus that shrinks with each step. As an add-on's wrapper, it counts the steps there too."""

    def __init__(self, venv, addon=None):
        super().__init__(venv)
        self.addon, self.bonus = addon, 1.0

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        self.bonus *= 0.97
        if self.addon:
            self.addon.steps += 1
        return observations, rewards + self.bonus, dones, infos


class Bonus(Addon):
    def __init__(self):
        self.steps = 0

    def wrap_vec(self, env, role):
        return Fading(env, self) if role == "train" else env

    def drive(self):
        self.context.model.logger.record("bonus/steps", self.steps)


class Tally(BaseCallback):
    """Logs a sum over the whole run. It keeps references to the model's parts, which must stay the live ones."""

    def _on_training_start(self):
        self.total, self.kept_logger, self.kept_env = 0.0, self.logger, self.training_env
        self.first_layer = next(self.model.policy.parameters())

    def _on_step(self):
        self.total += float(self.locals["rewards"].sum())
        self.kept_logger.record("tally/total", self.total)
        self.kept_logger.record("tally/calls", self.n_calls)
        is_live = self.kept_env is self.training_env and self.first_layer is next(self.model.policy.parameters())
        self.kept_logger.record("tally/is_live", int(is_live))
        return True


class Taps(BaseCallback):
    """Taps the left arrow in the window of the add-on `override`."""

    def _on_step(self):
        import pygame

        for kind in (pygame.KEYDOWN, pygame.KEYUP) if self.n_calls % 8 == 3 else ():
            pygame.event.post(pygame.event.Event(kind, key=pygame.K_LEFT))
        return True


class StopsOnce(BaseCallback):
    def _on_step(self):
        return self.num_timesteps != 72


class Waits(BaseCallback):
    """While the file `hold` exists, the second run of a sweep or a search waits at step 80 to be killed."""

    def _on_step(self):
        hold = Path("hold")
        if self.num_timesteps == 80 and hold.exists():
            hold.write_text(hold.read_text() + ".")
            if hold.read_text() == "..":
                time.sleep(600)
        return True


def falling(progress):
    return 0.003 + 0.01 * progress
