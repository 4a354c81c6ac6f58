"""TD3 (Fujimoto et al. 2018) and DDPG, its special case, on the compiled engine."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import DDPG

from rl_zoo.algos.compiled.networks.acting import Acting
from rl_zoo.algos.compiled.networks.binding import Target, in_mode
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics, Critics, by_critic, lowest
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.algos.compiled.off_policy import CompiledActorCritic
from rl_zoo.algos.prioritized import PrioritizedTD3
from rl_zoo.engine.jit import F, aligned_zeros
from rl_zoo.engine.programs.program import Program, call, repeat
from rl_zoo.engine.value_losses import actor_loss, smooth_actions, squared_loss, td_targets


class DeterministicActor:
    """An actor in its present mode."""

    def __init__(self, bound: ActorAndCritics, module: Any, *, learns: bool = False) -> None:
        def forward(rows: torch.Tensor) -> list[torch.Tensor]:
            return [module.mu(bound.features.extract(module.features_extractor, rows))]

        gradient_of = bound.actor_parameters.gradient_of if learns else None
        self.network = bound.trace(module, forward, bound.examples, bound.capacity, gradient_of)

    def acting(self, n: int) -> Acting:
        inputs = self.network.inputs[:n]
        return Acting(inputs, aligned_zeros(n, 0), self.network.forward_pass(inputs), self.network.outputs[0][:n])

    def draw(self, noise: np.ndarray) -> None:
        pass


class DeterministicNetworks(ActorAndCritics):
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        with in_mode(model.policy, training=False):
            self.player = DeterministicActor(self, model.actor)
        with in_mode(model.policy, training=True):
            self.actor = DeterministicActor(self, model.actor, learns=True)
            self.next_actor = DeterministicActor(self, model.actor_target)
            self.critics = Critics(self, model.critic, self.critic_parameters, capacity)
            self.targets = Critics(self, model.critic_target, None, capacity)
        self.followers = [Target(model.critic_target, model.critic), Target(model.actor_target, model.actor)]
        self.finish()


class CompiledTD3(CompiledActorCritic, PrioritizedTD3):
    networks_class = DeterministicNetworks
    kernels = (*CompiledActorCritic.kernels, smooth_actions)

    def _update_settings(self) -> tuple[Any, ...]:
        return self.policy_delay, self.target_policy_noise, self.target_noise_clip, self.tau

    def _update_program(self, networks: DeterministicNetworks, update: Update) -> Program:
        actor, next_actor, critics = networks.actor.network, networks.next_actor.network, networks.critics
        delay, no_entropy = self.policy_delay, aligned_zeros(update.size)
        noise = (update.normal(), F(self.target_policy_noise), F(self.target_noise_clip))
        next_actions = np.zeros_like(update.actions)
        next_valuing, all_next_values = networks.targets.values(update.next_features, next_actions)
        pooling, next_values = lowest(all_next_values)
        targets = np.zeros_like(next_values)
        update_critics = Program(
            next_actor.forward_pass(update.next_features),
            call(smooth_actions, next_actor.outputs[0], *noise, next_actions),
            next_valuing,
            pooling,
            call(td_targets, update.rewards, update.discounts, next_values, no_entropy, no_entropy, targets),
            critics.fit(update, targets, squared_loss, self.loss_scale),
        )
        valuing, values = critics.values(update.features, actor.outputs[0][: update.size], count=1)
        gradient, metric = np.zeros_like(values), update.metric("actor_loss")
        to_actions, grad_actions = critics.action_gradient(gradient)
        update_actor = Program(
            actor.forward_pass(update.features),
            valuing,
            call(actor_loss, by_critic(values), True, no_entropy, no_entropy, by_critic(gradient), metric),
            to_actions,
            actor.backward_pass([grad_actions])[0],
            networks.actor_parameters.step(),
            *(follower.follow(self.tau) for follower in networks.followers),
        )
        return Program(update_critics, repeat(update.flag(lambda n_updates, _: n_updates % delay == 0), update_actor))


class CompiledDDPG(CompiledTD3, DDPG):
    pass
