"""Advantage actor-critic (Mnih et al. 2016)."""

from typing import Any

import stable_baselines3
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from torch import Tensor

from rl_zoo.algos.metrics import Means
from rl_zoo.algos.minibatches import Minibatches
from rl_zoo.algos.on_policy import OnPolicyLearner


class A2C(OnPolicyLearner, stable_baselines3.A2C):
    """`stable_baselines3.A2C` on the compiled engine. Override `loss` to change what it learns."""

    def loss(self, batch: RolloutBufferSamples) -> Tensor:
        """The policy gradient's loss, the error of the values and the entropy bonus, for a whole rollout."""
        batch, values, log_prob, entropy = self._evaluate_batch(batch)
        advantages = batch.advantages
        if self.normalize_advantage:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        policy_loss, entropy_loss = -(advantages * log_prob).mean(), -entropy.mean()
        value_loss = (values - batch.returns).square().mean()
        self._log_metrics(policy_loss=policy_loss, value_loss=value_loss, entropy_loss=entropy_loss)
        return policy_loss + self.ent_coef * entropy_loss + self.vf_coef * value_loss

    def _gradient_step(self, batch: Any, *schedule: bool) -> None:
        loss = self._loss_named("loss", batch)
        if self._has_own_loss():
            self._log_metrics(loss=loss)
        self._descend(loss, self.policy.optimizer, self.max_grad_norm)

    def train(self) -> None:
        if not self._is_stock_below("train"):
            return super().train()
        self._update_learning_rate(self._with_added(self.policy.optimizer))
        means = Means()
        for metrics in Minibatches(self).epoch():
            means.add(metrics)
        self._n_updates += 1
        self._record_training(means)
