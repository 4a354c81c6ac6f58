"""A user's add-on that changes the losses, and algorithms to try it with."""

import numpy as np
import stable_baselines3
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import nn

from rl_zoo.addons import Addon, Extension


class EchoActions(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_async(self, actions):
        self.actions = np.array(actions).reshape(len(actions), -1)
        self.venv.step_async(actions)

    def step_wait(self):
        *step, infos = self.venv.step_wait()
        return *step, [{**info, "sent": action} for info, action in zip(infos, self.actions, strict=True)]


class Probe(Extension):
    """Logs how far its column is from the batch's actions, learns to predict it, and adds a term to each loss."""

    def __init__(self, weight):
        super().__init__()
        self.columns, self.weight, self.head = {"sent": (1,)}, weight, nn.Linear(1, 1)

    def update(self, batch):
        self.descend(error := (self.head(batch.sent) - 1).square().mean())
        self.model.logger.record("train/head_error", error)
        actions = batch.actions * (2 if hasattr(self.model, "actor") else 1)
        self.model.logger.record("train/mismatch", ((batch.sent - actions).abs().max() > 1e-5).float())

    def loss(self, name, batch, inner):
        return inner(batch) + self.weight * self.head.bias.detach().abs().sum() * sum(
            part.square().sum() for part in self.model.policy.parameters()
        )


class Probing(Addon):
    def __init__(self, weight=0.1):
        self.weight = weight

    def wrap_vec(self, env, role):
        return EchoActions(env)

    def extension(self):
        return Probe(self.weight)


class OwnTrain(stable_baselines3.PPO):
    def train(self):
        self._n_updates += 1
