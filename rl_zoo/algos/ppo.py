"""Proximal policy optimisation (Schulman et al. 2017)."""

from typing import Any

import stable_baselines3
import torch
from stable_baselines3.common.type_aliases import RolloutBufferSamples, Schedule
from torch import Tensor

from rl_zoo.algos.metrics import Means
from rl_zoo.algos.minibatches import Minibatches
from rl_zoo.algos.on_policy import OnPolicyLearner


class ClippedLearner(OnPolicyLearner):
    """PPO's loss and its epochs, which its masked and recurrent forms share."""

    n_epochs: int
    clip_range: Schedule
    clip_range_vf: Schedule | None
    normalize_advantage: bool
    target_kl: float | None

    def loss(self, batch: RolloutBufferSamples) -> Tensor:
        """The clipped objective, the error of the values and the entropy bonus, for one minibatch."""
        batch, values, log_prob, entropy = self._evaluate_batch(batch)
        advantages, clip_range = batch.advantages, self.clip_range(self._current_progress_remaining)
        if self.normalize_advantage and len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        ratio = (log_ratio := log_prob - batch.old_log_prob).exp()
        policy_loss = -torch.min(advantages * ratio, advantages * ratio.clamp(1 - clip_range, 1 + clip_range)).mean()
        if self.clip_range_vf is not None:
            limit = self.clip_range_vf(self._current_progress_remaining)
            values = batch.old_values + (values - batch.old_values).clamp(-limit, limit)
        value_loss, entropy_loss = (values - batch.returns).square().mean(), -entropy.mean()

        self._log_metrics(policy_gradient_loss=policy_loss, value_loss=value_loss, entropy_loss=entropy_loss)
        self._log_metrics(
            approx_kl=(ratio - 1 - log_ratio).mean(), clip_fraction=((ratio - 1).abs() > clip_range).float().mean()
        )
        return policy_loss + self.ent_coef * entropy_loss + self.vf_coef * value_loss

    def _gradient_step(self, batch: Any, *schedule: bool) -> None:
        assert self._update_log is not None
        self._log_metrics(loss=(loss := self._loss_named("loss", batch)))
        is_near = None
        if self.target_kl is not None:
            if (kl := self._update_log.logged.get(("train/approx_kl", None))) is None:
                with torch.no_grad():
                    real, _, log_prob, _ = self._evaluate_batch(batch)
                    log_ratio = log_prob - real.old_log_prob
                    self._log_metrics(approx_kl=(kl := (log_ratio.expm1() - log_ratio).mean()))
            self._update_log.errors = is_near = ~(kl > 1.5 * self.target_kl)
        self._descend(loss, self.policy.optimizer, self.max_grad_norm, only_if=is_near)

    def train(self) -> None:
        if not self._is_stock_below("train"):
            return super().train()
        self._update_learning_rate(self._with_added(self.policy.optimizer))
        minibatches, means, in_last_epoch, is_near = Minibatches(self), Means(), 0, True
        for _ in range(self.n_epochs):
            for in_last_epoch, metrics in enumerate(minibatches.epoch(), 1):  # noqa: B007
                means.add(metrics)
                if not (is_near := metrics.errors is None or metrics.errors):
                    break
            self._n_updates += 1
            if not is_near:
                break
        self._record_training(means, approx_kl=in_last_epoch, loss=1)
        for name in [name for name in ("clip_range", "clip_range_vf") if getattr(self, name) is not None]:
            self.logger.record(f"train/{name}", getattr(self, name)(self._current_progress_remaining))


class PPO(ClippedLearner, stable_baselines3.PPO):  # type: ignore[misc]
    """`stable_baselines3.PPO` on the compiled engine. Override `loss` to change what it learns."""
