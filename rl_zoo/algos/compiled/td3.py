"""TD3 (Fujimoto et al. 2018) and DDPG, its special case, on the compiled engine."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import DDPG

from rl_zoo.algos.compiled.networks.batches import batches
from rl_zoo.algos.compiled.networks.binding import FlatParameters, FlatWeights, clip_and_step
from rl_zoo.algos.compiled.networks.critics import CompiledActorCritic
from rl_zoo.algos.prioritized import PrioritizedTD3, anneal_beta
from rl_zoo.engine import optimizers
from rl_zoo.engine.nn import mlp


class DeterministicActor:
    def __init__(self, model: Any, capacity: int) -> None:
        self.parameters = FlatParameters(model.actor.optimizer)
        self.target_parameters = FlatWeights(model.actor_target.parameters())
        self.trained, self.targets = [self.parameters], [self.target_parameters]
        # The last module is the tanh that bounds the action.
        self.network = self.parameters.mlp(model.actor.mu[:-1], capacity)
        self.target = self.target_parameters.mlp(model.actor_target.mu[:-1], capacity)

    def act(self, features: np.ndarray, deterministic: bool = True) -> np.ndarray:
        return np.asarray(np.tanh(mlp.forward(self.network, features)))

    def compile(self, features: np.ndarray) -> None:
        self.act(features)


class CompiledTD3(CompiledActorCritic, PrioritizedTD3):
    actor_class = DeterministicActor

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
            next_actions = (np.tanh(mlp.forward(actor.target, next_features)) + noise).clip(-1, 1)
            next_values = critics.values(critics.targets, next_features, next_actions).min(axis=0)
            targets = batch.rewards + batch.discounts * next_values
            critic_losses.append(self._regress_critics(critics, features, batch, targets, self.loss_scale))
            if self._n_updates % self.policy_delay:
                continue

            actions = actor.act(features)
            values = critics.values(critics.networks[:1], features, actions)
            actor_losses.append(-float(values.mean()))
            grad_actions = critics.action_gradient(np.full_like(values, -1 / batch_size))
            mlp.backward(actor.network, features, np.ascontiguousarray(grad_actions * (1 - actions**2)), True, False)
            clip_and_step([actor.parameters])
            critics.update_targets(self.tau)
            optimizers.polyak_update(actor.target_parameters.weights, actor.parameters.weights, float(self.tau))
        self._record_means(actor_loss=actor_losses, critic_loss=critic_losses)


class CompiledDDPG(CompiledTD3, DDPG):
    pass
