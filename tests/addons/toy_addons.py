"""Add-ons as a user writes them."""

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnvWrapper

from rl_zoo.addons import Addon, Refusal
from rl_zoo.envs.vector.stack import load_vec_env, save_vec_env


class _Counted(VecEnvWrapper):
    def __init__(self, venv, addon):
        super().__init__(venv)
        self.addon = addon

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        self.addon.steps += self.num_envs
        return observations, rewards + self.addon.scale * np.sin(self.addon.steps), dones, infos


class _Reporter(BaseCallback):
    def __init__(self, addon):
        super().__init__()
        self.addon = addon

    def _on_step(self):
        self.logger.record("toy/steps", self.addon.steps)
        return True


class Wobble(Addon):
    """Its wrapper and its callback share its counter, and it has no state_dict."""

    def __init__(self, scale: float = 1.0):
        self.scale, self.steps = scale, 0

    def wrap_vec(self, env, role):
        return _Counted(env, self) if role == "train" else env

    def start(self):
        if saved := self.context.saved_file("steps.txt"):
            self.steps = int(saved.read_text())

    def callbacks(self):
        return [_Reporter(self)]

    def files(self):
        return {"steps.txt": str(self.steps).encode()}


class Brief(Addon):
    def wrap_env(self, env, role):
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise Refusal("it needs discrete actions.")
        return gym.wrappers.TimeLimit(env, 5 if role == "train" else 3)


class Punish(Addon):
    def on_batch(self, batch):
        return batch._replace(rewards=batch.rewards - 100)


class Sparring(Addon):
    """Trains a second learner before each rollout."""

    def start(self):
        config = self.context.config.with_hyperparams(addons=[])
        self.env = self.context.make_env(config, "train", 2, 7)
        self.partner = self.context.make_model(config, self.env)
        self.partner.set_logger(Logger(None, []))

    def drive(self):
        self.partner.learn(1, reset_num_timesteps=False)

    def files(self):
        return {"partner.bin": b"".join(part.detach().numpy().tobytes() for part in self.partner.policy.parameters())}

    def state_dict(self):
        return {"model": self.context.model_state(self.partner), "env": save_vec_env(self.env)}

    def load_state_dict(self, state):
        self.context.load_model_state(self.partner, state["model"])
        load_vec_env(self.env, state["env"])

    def close(self):
        self.env.close()
