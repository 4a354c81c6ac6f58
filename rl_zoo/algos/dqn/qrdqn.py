"""QR-DQN (Dabney et al. 2018) with priorities and masks, on torch."""

from typing import Any

import torch
from sb3_contrib import QRDQN
from torch.nn import functional

from rl_zoo.algos.dqn.learner import QLearner


class ExtendedQRDQN(QLearner, QRDQN):
    """A transition's priority is its loss."""

    def _loss(self, batch: Any, discounts: Any) -> tuple[torch.Tensor, torch.Tensor]:
        rows = torch.arange(len(batch.actions), device=self.device)
        with torch.no_grad():
            next_quantiles = self.quantile_net_target(batch.next_observations)
            best = self._best_next_actions(next_quantiles.mean(dim=1), batch)[:, 0]
            targets = batch.rewards + discounts * next_quantiles[rows, :, best]
        quantiles = self.quantile_net(batch.observations)[rows, :, batch.actions[:, 0].long()]
        errors = targets[:, None, :] - quantiles[:, :, None]
        levels = (torch.arange(self.n_quantiles, device=self.device)[:, None] + 0.5) / self.n_quantiles
        huber = functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
        losses = (torch.where(errors < 0, 1 - levels, levels) * huber).mean(dim=2).sum(dim=1, keepdim=True)
        return losses, losses
