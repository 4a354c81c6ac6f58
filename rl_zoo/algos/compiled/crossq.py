"""CrossQ (Bhatt et al. 2024) on the compiled engine: SAC with batch renormalisation in place of target networks."""

from collections import defaultdict
from typing import Any

import numpy as np
from sb3_contrib import CrossQ

from rl_zoo.algos.compiled.networks.batches import batches
from rl_zoo.algos.compiled.networks.binding import in_mode
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics, Critics
from rl_zoo.algos.compiled.networks.soft_actor import make_soft_actor
from rl_zoo.algos.compiled.sac import CompiledSoftLearner, Log


class CrossQNetworks(ActorAndCritics):
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        with in_mode(model.policy, training=False):
            self.acting = make_soft_actor(self, model.actor)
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

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if (networks := self._bind_to_train(batch_size)) is None:
            return super().train(gradient_steps, batch_size)
        self._update_learning_rate(self._optimizers())
        log: Log = defaultdict(list)
        for batch in batches(self, gradient_steps, batch_size, networks.features.n_inputs):
            self._n_updates += 1
            features, next_features = (
                networks.features(batch.observations),
                networks.next_features(batch.next_observations),
            )
            noise, alpha = networks.actor.draw_noise(), self._alpha(networks)
            next_actions, next_log_probs = networks.next_actor.sample(next_features, noise)
            log["ent_coef"].append(alpha)

            # In one batch, so that both halves are normalised by the same statistics.
            both = networks.critics.values(
                np.vstack([features, next_features]), np.vstack([batch.actions, next_actions])
            )
            values, next_values = both[:, :batch_size], both[:, batch_size:].min(axis=0)
            errors = values - (batch.rewards + batch.discounts * (next_values - alpha * next_log_probs))
            log["critic_loss"].append(0.5 * float(np.square(errors).sum()) / batch_size)
            networks.critics.descend(np.concatenate([errors / batch_size, np.zeros_like(errors)], axis=1))

            if self._n_updates % self.policy_delay == 0:
                sample = networks.actor.sample(features, noise)
                self._update_actor(networks, networks.fixed_critics, features, sample, log)
        self._record_means(**log)
