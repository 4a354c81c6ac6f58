"""SAC (Haarnoja et al. 2018) on the compiled engine. DroQ and SimBa are SAC with other networks."""

from collections import defaultdict
from typing import Any

import numpy as np

from rl_zoo.algos.compiled.networks.batches import Batch, batches
from rl_zoo.algos.compiled.networks.binding import Target, clip_and_step, in_mode
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics, Critics
from rl_zoo.algos.compiled.networks.soft_actor import StateNoiseActor, make_soft_actor
from rl_zoo.algos.compiled.off_policy import CompiledActorCritic
from rl_zoo.algos.prioritized import PrioritizedSAC, anneal_beta
from rl_zoo.engine.jit import Kernel
from rl_zoo.engine.optimizers import polyak_update

Log = dict[str, list[float]]


class SoftNetworks(ActorAndCritics):
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        with in_mode(model.policy, training=False):
            self.acting = make_soft_actor(self, model.actor)
        with in_mode(model.policy, training=True):
            self.actor = make_soft_actor(self, model.actor, learns=True)
            self.next_actor = make_soft_actor(self, model.actor)
            self.critics = Critics(self, model.critic, self.critic_parameters, capacity)
            self.targets = Critics(self, model.critic_target, None, capacity)
        self.follower = Target(model.critic_target, model.critic)
        self.finish()


class CompiledSoftLearner(CompiledActorCritic):
    """What SAC, TQC and CrossQ share: the updates of the actor and of the entropy coefficient."""

    kernels: tuple[Kernel[..., Any], ...] = (polyak_update, *StateNoiseActor.kernels)
    ent_coef_tensor: Any
    target_entropy: Any

    def _shares_in_value(self, values: np.ndarray) -> np.ndarray:
        """The share of each of the critics' (critics, batch, outputs) values in the one that the actor maximises."""
        is_lowest = (values == values.min(axis=0)).astype(np.float32)
        return np.asarray(is_lowest / np.maximum(is_lowest.sum(axis=0), 1))

    def _alpha(self, networks: ActorAndCritics) -> float:
        return float(np.exp(networks.temperature.weights[0]) if networks.temperature else self.ent_coef_tensor)

    def _update_actor(
        self, networks: Any, critics: Critics, features: np.ndarray, sample: tuple[np.ndarray, np.ndarray], log: Log
    ) -> None:
        """:param sample: the actions that `networks.actor` has just drawn, and their log-probabilities"""
        (actions, log_probs), alpha, n = sample, self._alpha(networks), len(features)
        values, entropy = critics.values(features, actions), -float(log_probs.sum()) / n
        grad_values = self._shares_in_value(values) * np.float32(-1 / n)
        log["actor_loss"].append(float((grad_values * values).sum()) - alpha * entropy)
        networks.actor.backward(critics.action_gradient(grad_values), alpha / n)
        clip_and_step([networks.actor_parameters])
        if temperature := networks.temperature:
            temperature.gradients[0] = excess = entropy - float(self.target_entropy)
            log["ent_coef_loss"].append(float(temperature.weights[0]) * excess)
            clip_and_step([temperature])


class CompiledWithTargets(CompiledSoftLearner):
    """SAC's update. TQC differs only in what its critics are."""

    networks_class = SoftNetworks
    actor_interval: int
    target_update_interval: int

    def _next_values(self, values: np.ndarray) -> np.ndarray:
        """The target critics' (critics, batch, outputs) values, as a row of estimates for each transition."""
        raise NotImplementedError

    def _fit_critics(self, critics: Critics, features: np.ndarray, batch: Batch, targets: np.ndarray) -> float:
        raise NotImplementedError

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if (networks := self._bind_to_train(batch_size)) is None:
            return super().train(gradient_steps, batch_size)
        self._update_learning_rate(self._optimizers())
        anneal_beta(self)
        log: Log = defaultdict(list)
        for step, batch in enumerate(batches(self, gradient_steps, batch_size, networks.features.n_inputs)):
            self._n_updates += 1
            features, alpha = networks.features(batch.observations), self._alpha(networks)
            noise = networks.actor.draw_noise()
            sample = networks.actor.sample(features, noise) if self._n_updates % self.actor_interval == 0 else None
            log["ent_coef"].append(alpha)

            next_features = networks.next_features(batch.next_observations)
            next_actions, next_log_probs = networks.next_actor.sample(next_features, noise)
            next_values = self._next_values(networks.targets.values(next_features, next_actions))
            targets = batch.rewards + batch.discounts * (next_values - alpha * next_log_probs)
            log["critic_loss"].append(self._fit_critics(networks.critics, features, batch, targets))

            if sample is not None:
                self._update_actor(networks, networks.critics, features, sample, log)
            if step % self.target_update_interval == 0:
                networks.follower.update(self.tau)
        self._record_means(**log)


class CompiledSAC(CompiledWithTargets, PrioritizedSAC):
    def _next_values(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values.min(axis=0))

    def _fit_critics(self, critics: Critics, features: np.ndarray, batch: Batch, targets: np.ndarray) -> float:
        return self._regress_critics(critics, features, batch, targets, self.loss_scale)
