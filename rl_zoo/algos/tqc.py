"""Truncated quantile critics (Kuznetsov et al. 2020)."""

import sb3_contrib
import torch
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from rl_zoo.algos.off_policy import quantile_loss
from rl_zoo.algos.sac import SoftLearner


class TQC(SoftLearner, sb3_contrib.TQC):
    """`sb3_contrib.TQC` on the compiled engine. Override `actor_loss` or `critic_loss` to change what it learns."""

    def critic_loss(self, batch: ReplayBufferSamples) -> Tensor:
        """The quantile loss of each critic. Dropping the highest of the pooled targets is what curbs overestimation."""
        with torch.no_grad():
            actions, log_prob = self.actor.action_log_prob(batch.next_observations)
            pooled = self.critic_target(batch.next_observations, actions).flatten(1).sort(dim=1).values
            kept = pooled[:, : pooled.shape[1] - self.top_quantiles_to_drop_per_net * self.critic.n_critics]
            targets = self._td_targets(batch, kept - self._entropy_weight() * log_prob[:, None])
        return quantile_loss(self.critic(batch.observations, batch.actions), targets[:, None]).mean()

    def _value_to_maximise(self, estimates: Tensor) -> Tensor:
        return estimates.mean(dim=(1, 2))[:, None]
