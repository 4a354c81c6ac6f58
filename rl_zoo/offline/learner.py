"""What the learners that train a stock SB3 model on recorded play have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from stable_baselines3.common.utils import obs_as_tensor

from rl_zoo.datasets.settings import OfflineSettings
from rl_zoo.datasets.transitions import Batch


class OfflineLearner(ABC):
    """Trains a model on recorded batches, with its own optimisers, so that fine-tuning starts with fresh ones."""

    # Whether it reads rewards and next observations. If not, its dev loss is a fair sign of when to stop.
    bootstraps: ClassVar[bool]

    def __init__(self, model: Any, settings: OfflineSettings, *, masks: bool = False) -> None:
        """:param masks: whether the model takes action masks"""
        self.model, self.settings, self.uses_masks = model, settings, masks
        self._set_up()

    @abstractmethod
    def _set_up(self) -> None:
        """Make the optimisers."""

    def masks_for(self, batch: Batch) -> dict[str, Any]:
        """The argument by which SB3's methods take the batch's masks."""
        return {"action_masks": batch.masks} if self.uses_masks else {}

    @abstractmethod
    def update(self, batch: Batch) -> dict[str, float]:
        """Take one gradient step, and return its metrics."""

    @abstractmethod
    def held_out_loss(self, batch: Batch) -> torch.Tensor:
        """The mean loss on steps that it does not train on."""

    def _optimizer(self, parameters: Iterable[torch.Tensor]) -> torch.optim.Optimizer:
        return torch.optim.Adam(
            parameters, self.settings.learning_rate, fused=self.model.device.type in ("cpu", "cuda")
        )

    def _tensor(self, array: Any) -> Any:
        return obs_as_tensor(array, self.model.device)


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
