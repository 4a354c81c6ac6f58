"""Learners that train a stock SB3 model on recorded play: their base class, and behaviour cloning."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from gymnasium import spaces
from stable_baselines3.common.utils import obs_as_tensor

from rl_zoo.datasets.settings import OfflineSettings
from rl_zoo.datasets.transitions import DatasetRows


@dataclass(eq=False)
class OfflineLearner(ABC):
    """Trains a model on recorded batches."""

    # Whether it reads rewards and next observations. If not, its dev loss is a fair sign of when to stop.
    bootstraps: ClassVar[bool]

    model: Any
    settings: OfflineSettings
    # Whether the model takes action masks.
    uses_masks: bool = False

    @abstractmethod
    def __post_init__(self) -> None:
        """Make the optimisers."""

    def masks_for(self, batch: DatasetRows) -> dict[str, Any]:
        """The argument by which SB3's methods take the batch's masks."""
        return {"action_masks": batch.masks} if self.uses_masks else {}

    @abstractmethod
    def update(self, batch: DatasetRows) -> dict[str, float]:
        """Take one gradient step, and return its metrics."""

    @abstractmethod
    def held_out_loss(self, batch: DatasetRows) -> torch.Tensor:
        """The mean loss on steps that it does not train on."""

    def finish(self) -> None:  # noqa: B027
        """Before the last save. Fine-tuning starts with fresh optimisers."""

    def _tensor(self, array: Any) -> Any:
        return obs_as_tensor(array, self.model.device)


# The least noise that a clone keeps, in half ranges of the action. With none, fine-tuning could not explore.
MIN_NOISE = 0.1


class Cloner(OfflineLearner):
    """Supervised learning of the actions: cross-entropy if discrete, else squared error. Values are left alone."""

    bootstraps = False

    def __post_init__(self) -> None:
        model = self.model
        self.optimizer = torch.optim.Adam(
            model.policy.parameters(), self.settings.learning_rate, fused=model.device.type in ("cpu", "cuda")
        )
        space = model.action_space
        self.is_continuous = isinstance(space, spaces.Box)
        if self.is_continuous:
            self.half_range = self._tensor((space.high - space.low).flatten() / 2).float().clamp(min=1e-6)
            # The running mean of each action's squared error, in half ranges.
            self.variance = torch.ones_like(self.half_range)

    def _losses(self, batch: DatasetRows) -> torch.Tensor:
        policy = self.model.policy
        distribution = policy.get_distribution(self._tensor(batch.observations), **self.masks_for(batch))
        if not self.is_continuous:
            return -distribution.log_prob(self._tensor(batch.actions).float())
        actions = policy.scale_action(batch.actions) if policy.squash_output else batch.actions
        error = distribution.mode() - self._tensor(actions).float().reshape(len(actions), -1)
        return (error if policy.squash_output else error / self.half_range).square()

    def held_out_loss(self, batch: DatasetRows) -> torch.Tensor:
        return self._losses(batch).mean()

    def update(self, batch: DatasetRows) -> dict[str, float]:
        losses = self._losses(batch)
        self.optimizer.zero_grad()
        losses.mean().backward()
        self.optimizer.step()
        if self.is_continuous and not self.model.use_sde:
            # The squared error gives the policy's noise no gradient, so it is set to the size of the error.
            self.variance.lerp_(losses.detach().mean(0), 0.05)
            noise = (self.variance.log() / 2).clamp(min=math.log(MIN_NOISE))
            self.model.policy.log_std.data.copy_(noise + self.half_range.log())
        return {"loss": losses.mean().item()}
