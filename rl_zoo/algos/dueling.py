"""A dueling head (Wang et al. 2016) behind a stock Q-network."""

from typing import Any

import torch
from torch import nn


class DuelingHead:
    """Trains a value and the advantages, where Q = V + A - mean(A).

    Both are linear in the last hidden layer, so they fold into the network's own last layer. Acting, the target
    network and the zip see only that. In each parameter, the last row is the value's.
    """

    def __init__(self, layer: nn.Linear, like: torch.optim.Optimizer, optimizer_arguments: dict[str, Any]) -> None:
        self.layer = layer
        self.parameters = [nn.Parameter(self._unfolded(part)) for part in layer.parameters()]
        self.optimizer = type(like)(self.parameters, lr=like.param_groups[0]["lr"], **optimizer_arguments)  # type: ignore[call-arg]

    @staticmethod
    def _unfolded(part: torch.Tensor) -> torch.Tensor:
        value = part.data.mean(dim=0, keepdim=True)
        return torch.cat([part.data - value, value])

    @staticmethod
    def _folded(own: torch.Tensor) -> torch.Tensor:
        advantages = own.data[:-1]
        return advantages + (own.data[-1] - advantages.mean(dim=0))

    def catch_up(self, layer: nn.Linear) -> None:
        """Start again from the network's last layer if something else, such as a load, has written or replaced it."""
        self.layer = layer
        for own, part in zip(self.parameters, self.layer.parameters(), strict=True):
            if not torch.equal(self._folded(own), part.data):
                own.data.copy_(self._unfolded(part))

    def take_gradients(self) -> None:
        """Carry the folded layer's gradients back to the value and the advantages."""
        for own, part in zip(self.parameters, (self.layer.weight, self.layer.bias), strict=True):
            if part.grad is None:  # It is frozen.
                own.grad = None
                continue
            own.grad = torch.empty_like(own) if own.grad is None else own.grad
            grad_value = torch.sum(part.grad, dim=0, out=own.grad[-1])
            torch.sub(part.grad, grad_value, alpha=1 / len(part), out=own.grad[:-1])
            part.grad.zero_()

    def fold(self) -> None:
        for own, part in zip(self.parameters, (self.layer.weight, self.layer.bias), strict=True):
            part.data.copy_(self._folded(own))

    def state_dict(self) -> dict[str, Any]:
        return {"parameters": [own.data for own in self.parameters], "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for own, saved in zip(self.parameters, state["parameters"], strict=True):
            own.data.copy_(saved)
        self.optimizer.load_state_dict(state["optimizer"])
