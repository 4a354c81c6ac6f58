"""TD3 (Fujimoto et al. 2018) and DDPG, its special case, on the compiled engine."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import DDPG

from rl_zoo.algos.compiled.networks.batches import batches
from rl_zoo.algos.compiled.networks.binding import Target, clip_and_step, in_mode
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics, Critics
from rl_zoo.algos.compiled.off_policy import CompiledActorCritic
from rl_zoo.algos.prioritized import PrioritizedTD3, anneal_beta
from rl_zoo.engine import optimizers


class DeterministicActor:
    """An actor in its present mode."""

    def __init__(self, bound: ActorAndCritics, module: Any, *, learns: bool = False) -> None:
        def forward(rows: torch.Tensor) -> list[torch.Tensor]:
            return [module.mu(bound.features.extract(module.features_extractor, rows))]

        gradient_of = bound.actor_parameters.gradient_of if learns else None
        self.network = bound.trace(module, forward, bound.examples, bound.capacity, gradient_of)

    def act(self, features: np.ndarray, deterministic: bool = True) -> np.ndarray:
        return self.network(features)[0]


class DeterministicNetworks(ActorAndCritics):
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        with in_mode(model.policy, training=False):
            self.acting = DeterministicActor(self, model.actor)
        with in_mode(model.policy, training=True):
            self.actor = DeterministicActor(self, model.actor, learns=True)
            self.next_actor = DeterministicActor(self, model.actor_target)
            self.critics = Critics(self, model.critic, self.critic_parameters, capacity)
            self.targets = Critics(self, model.critic_target, None, capacity)
        self.followers = [Target(model.critic_target, model.critic), Target(model.actor_target, model.actor)]
        self.finish()


class CompiledTD3(CompiledActorCritic, PrioritizedTD3):
    networks_class = DeterministicNetworks
    kernels = (optimizers.polyak_update,)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if (compiled := self._bind_to_train(batch_size)) is None:
            return super().train(gradient_steps, batch_size)
        self._update_learning_rate(self._optimizers())
        anneal_beta(self)
        actor, critics = compiled.actor, compiled.critics
        actor_losses, critic_losses = [], []
        for batch in batches(self, gradient_steps, batch_size, compiled.features.n_inputs):
            self._n_updates += 1
            features = compiled.features(batch.observations)
            next_features = compiled.next_features(batch.next_observations)
            noise = torch.randn(batch.actions.shape).numpy() * np.float32(self.target_policy_noise)
            noise = noise.clip(-self.target_noise_clip, self.target_noise_clip)
            next_actions = (compiled.next_actor.act(next_features) + noise).clip(-1, 1)
            next_values = compiled.targets.values(next_features, next_actions).min(axis=0)
            targets = batch.rewards + batch.discounts * next_values
            critic_losses.append(self._regress_critics(critics, features, batch, targets, self.loss_scale))
            if self._n_updates % self.policy_delay:
                continue

            actions = actor.act(features)
            values = critics.values(features, actions, count=1)
            actor_losses.append(-float(values.mean()))
            actor.network.backward(critics.action_gradient(np.full_like(values, -1 / batch_size)))
            clip_and_step([compiled.actor_parameters])
            for follower in compiled.followers:
                follower.update(self.tau)
        self._record_means(actor_loss=actor_losses, critic_loss=critic_losses)


class CompiledDDPG(CompiledTD3, DDPG):
    pass
