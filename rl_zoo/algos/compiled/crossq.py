"""CrossQ (Bhatt et al. 2024) on the compiled engine: SAC with batch renormalisation in place of target networks."""

from typing import Any

import numpy as np
from sb3_contrib import CrossQ

from rl_zoo.algos.compiled.networks.binding import in_mode
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics, Critics, lowest
from rl_zoo.algos.compiled.networks.soft_actor import make_soft_actor
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.algos.compiled.sac import CompiledSoftLearner
from rl_zoo.engine.programs.copying import copy
from rl_zoo.engine.programs.program import Program, call, repeat
from rl_zoo.engine.value_losses import squared_loss, td_targets


class CrossQNetworks(ActorAndCritics):
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        with in_mode(model.policy, training=False):
            self.player = make_soft_actor(self, model.actor)
        with in_mode(model.policy, training=True):
            self.actor = make_soft_actor(self, model.actor, learns=True)
            self.critics = Critics(self, model.critic, self.critic_parameters, 2 * capacity)
            # The other passes of an update use the running statistics.
            model.actor.set_bn_training_mode(False)
            model.critic.set_bn_training_mode(False)
            self.next_actor = make_soft_actor(self, model.actor)
            self.fixed_critics = Critics(self, model.critic, self.critic_parameters, capacity)
        self.finish()


class CompiledCrossQ(CompiledSoftLearner, CrossQ):
    networks_class = CrossQNetworks

    def _update_settings(self) -> tuple[Any, ...]:
        return *super()._update_settings(), self.policy_delay

    def _update_program(self, networks: CrossQNetworks, update: Update) -> Program:
        n, delay = update.size, self.policy_delay
        reading, alpha = self._read_alpha(networks, update)
        next_draws, draws = networks.actor.draws(update, 1, delay)
        next_sampling, next_sample = networks.next_actor.sample(update.next_features, next_draws)
        sampling, sample = networks.actor.sample(update.features, draws)
        # In one batch, so that both halves are normalised by the same statistics.
        halves = (update.features, update.next_features, update.actions, next_sample.actions)
        features, actions = np.vstack(halves[:2]), np.vstack(halves[2:])
        valuing, values = networks.critics.values(features, actions)
        pooling, lowest_values = lowest(values)
        targets = np.zeros_like(lowest_values[n:])
        return Program(
            reading,
            next_sampling,
            *map(copy, halves, (features[:n], features[n:], actions[:n], actions[n:])),
            valuing,
            pooling,
            call(
                td_targets, update.rewards, update.discounts, lowest_values[n:], next_sample.log_probs, alpha, targets
            ),
            networks.critics.descend(update, values, targets, squared_loss, 0.5),
            repeat(
                update.flag(lambda n_updates, _: n_updates % delay == 0),
                sampling,
                self._update_actor(networks, networks.fixed_critics, update, sample, draws, alpha),
            ),
        )
