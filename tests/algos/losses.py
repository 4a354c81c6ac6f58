"""Losses as users write them."""

import math

import stable_baselines3
import torch
from torch import nn

from rl_zoo.sb3 import DQN, PPO, SAC


class Smooth(SAC):
    weight = 0.1

    def actor_loss(self, batch):
        now, then = (self.actor(obs, deterministic=True) for obs in (batch.observations, batch.next_observations))
        return super().actor_loss(batch) + self.weight * (then - now).square().mean()


class Fading(SAC):
    """Its term follows the run's progress, and ends half way."""

    def critic_loss(self, batch):
        loss = super().critic_loss(batch)
        if self._current_progress_remaining > 0.5:
            loss = loss + self._current_progress_remaining * self.critic(batch.observations, batch.actions)[0].mean()
        return loss


class Waving(SAC):
    def actor_loss(self, batch):
        return super().actor_loss(batch) * math.cos(self._current_progress_remaining)


class Predicting(PPO):
    """A head of its own learns the return from the actor's last layer."""

    def _setup_model(self):
        super()._setup_model()
        self.head = nn.Linear(self.policy.mlp_extractor.latent_dim_pi, 1)

    def loss(self, batch):
        latent = self.policy.mlp_extractor.forward_actor(self.policy.extract_features(batch.observations))
        error = (self.head(latent).flatten() - batch.returns).square().mean()
        self.logger.record("train/head_error", error.item())
        return super().loss(batch) + 0.01 * self.clip_range(self._current_progress_remaining) * error


class Cautious(DQN):
    def loss(self, batch):
        return super().loss(batch) + 0.5 * self.q_net(batch.observations).logsumexp(1).mean()


class Branching(PPO):
    def loss(self, batch):
        loss = super().loss(batch)
        return 2 * loss if loss > 1 else loss


class Unreduced(DQN):
    def loss(self, batch):
        return self.q_net(batch.observations)


class OnStock(stable_baselines3.PPO):
    def loss(self, batch):
        return torch.zeros(())
