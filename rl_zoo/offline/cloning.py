"""Behaviour cloning: supervised learning of the recorded actions."""

import math

import torch
from gymnasium import spaces

from rl_zoo.datasets.transitions import Batch
from rl_zoo.offline.learner import OfflineLearner, descend

# The least noise that a clone keeps, in half ranges of the action. With none, fine-tuning could not explore.
MIN_NOISE = 0.1


class Cloner(OfflineLearner):
    """Cross-entropy for discrete actions, and squared error for continuous ones. The value network is left alone."""

    bootstraps = False

    def _set_up(self) -> None:
        model = self.model
        self.optimizer = self._optimizer(model.policy.parameters())
        space = model.action_space
        self.is_continuous = isinstance(space, spaces.Box)
        if self.is_continuous:
            self.half_range = self._tensor((space.high - space.low).flatten() / 2).float().clamp(min=1e-6)
            # The running mean of each action's squared error, in half ranges.
            self.variance = torch.ones_like(self.half_range)

    def _losses(self, batch: Batch) -> torch.Tensor:
        policy = self.model.policy
        distribution = policy.get_distribution(self._tensor(batch.observations), **self.masks_for(batch))
        if not self.is_continuous:
            return -distribution.log_prob(self._tensor(batch.actions).float())
        actions = policy.scale_action(batch.actions) if policy.squash_output else batch.actions
        error = distribution.mode() - self._tensor(actions).float().reshape(len(actions), -1)
        return (error if policy.squash_output else error / self.half_range).square()

    def held_out_loss(self, batch: Batch) -> torch.Tensor:
        return self._losses(batch).mean()

    def update(self, batch: Batch) -> dict[str, float]:
        losses = self._losses(batch)
        descend(self.optimizer, losses.mean())
        if self.is_continuous and not self.model.use_sde:
            # The squared error gives the policy's noise no gradient, so it is set to the size of the error.
            self.variance.lerp_(losses.detach().mean(0), 0.05)
            noise = (self.variance.log() / 2).clamp(min=math.log(MIN_NOISE))
            self.model.policy.log_std.data.copy_(noise + self.half_range.log())
        return {"loss": losses.mean().item()}
