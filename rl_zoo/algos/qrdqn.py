"""Quantile regression DQN (Dabney et al. 2018)."""

import sb3_contrib
import torch
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from rl_zoo.algos.dqn import QLearner, best_next_actions
from rl_zoo.algos.off_policy import quantile_loss


def _of_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """From (batch, quantiles, actions) and a column of actions."""
    return quantiles.gather(2, actions.long()[:, None].expand(-1, quantiles.shape[1], 1))[..., 0]


class QRDQN(QLearner, sb3_contrib.QRDQN):
    """`sb3_contrib.QRDQN` on the compiled engine. Override `loss` to change what it learns."""

    def loss(self, batch: ReplayBufferSamples) -> Tensor:
        """The quantile loss of the chosen actions. A transition's priority is its loss."""
        with torch.no_grad():
            next_quantiles = self.quantile_net_target(batch.next_observations)
            best = best_next_actions(next_quantiles.mean(dim=1), batch)
            targets = self._td_targets(batch, _of_actions(next_quantiles, best))
        quantiles = _of_actions(self.quantile_net(batch.observations), batch.actions)
        losses = quantile_loss(quantiles, targets).sum(dim=1, keepdim=True)
        return self._weighted_mean(batch, losses, losses)
