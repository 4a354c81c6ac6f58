"""SAC (Haarnoja et al. 2018) on the compiled engine."""

from typing import Any

import numpy as np

from rl_zoo.algos.compiled.networks.batches import Batch, batches
from rl_zoo.algos.compiled.networks.binding import clip_and_step
from rl_zoo.algos.compiled.networks.critics import CompiledActorCritic, Critics
from rl_zoo.algos.compiled.networks.soft_actor import make_soft_actor
from rl_zoo.algos.prioritized import PrioritizedSAC, anneal_beta


class CompiledSoftLearner(CompiledActorCritic):
    """SAC's update. TQC differs only in what its critics are."""

    actor_class = staticmethod(make_soft_actor)
    ent_coef_tensor: Any
    target_entropy: Any
    target_update_interval: int

    def _next_values(self, values: np.ndarray) -> np.ndarray:
        """The target critics' (critics, batch, outputs) values, as a row of estimates for each transition."""
        raise NotImplementedError

    def _fit_critics(self, critics: Critics, features: np.ndarray, batch: Batch, targets: np.ndarray) -> float:
        raise NotImplementedError

    def _shares_in_value(self, values: np.ndarray) -> np.ndarray:
        """The share of each of the critics' outputs in the value that the actor maximises."""
        raise NotImplementedError

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if (compiled := self._bind_to_train(batch_size)) is None:
            return super().train(gradient_steps, batch_size)
        actor, critics, temperature = compiled.actor, compiled.critics, compiled.actor.temperature
        self._update_learning_rate(self._optimizers())
        anneal_beta(self)
        log: dict[str, list[float]] = {"ent_coef": [], "actor_loss": [], "critic_loss": [], "ent_coef_loss": []}
        for step, batch in enumerate(batches(self, gradient_steps, batch_size, compiled.features.n_inputs)):
            features = compiled.features(batch.observations)
            next_features = compiled.next_features(batch.next_observations)
            alpha = float(np.exp(temperature.weights[0])) if temperature else self.ent_coef_tensor.item()
            noise, next_noise = actor.draw_noise(batch_size)
            log["ent_coef"].append(alpha)

            next_actions, next_log_probs = actor.sample(next_features, next_noise)
            next_values = self._next_values(critics.values(critics.targets, next_features, next_actions))
            targets = batch.rewards + batch.discounts * (next_values - alpha * next_log_probs)
            log["critic_loss"].append(self._fit_critics(critics, features, batch, targets))

            actions, log_probs = actor.sample(features, noise)
            values, entropy = critics.values(critics.networks, features, actions), -float(log_probs.sum()) / batch_size
            grad_values = self._shares_in_value(values) * np.float32(-1 / batch_size)
            log["actor_loss"].append(float((grad_values * values).sum()) - alpha * entropy)
            actor.backward(critics.action_gradient(grad_values), alpha / batch_size)
            clip_and_step([actor.parameters])

            if temperature:
                temperature.gradients[0] = excess = entropy - float(self.target_entropy)
                log["ent_coef_loss"].append(float(temperature.weights[0]) * excess)
                clip_and_step([temperature])
            if step % self.target_update_interval == 0:
                critics.update_targets(self.tau)
        self._n_updates += gradient_steps
        self._record_means(**log)


class CompiledSAC(CompiledSoftLearner, PrioritizedSAC):
    def _next_values(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values.min(axis=0))

    def _fit_critics(self, critics: Critics, features: np.ndarray, batch: Batch, targets: np.ndarray) -> float:
        return self._regress_critics(critics, features, batch, targets, self.loss_scale)

    def _shares_in_value(self, values: np.ndarray) -> np.ndarray:
        is_lowest = (values == values.min(axis=0)).astype(np.float32)
        return np.asarray(is_lowest / np.maximum(is_lowest.sum(axis=0), 1))
