"""One module that torch runs, in the middle of a compiled network."""

import contextlib
import ctypes
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_zoo.engine.nn.layers import foreign
from rl_zoo.engine.programs.callbacks import Callback

GradientOf = Callable[[np.ndarray], np.ndarray | None]


def modes_of(root: nn.Module) -> dict[nn.Module, bool]:
    return {module: module.training for module in root.modules()}


@contextlib.contextmanager
def in_modes(modes: Mapping[nn.Module, bool]) -> Iterator[None]:
    """Put each module in training mode or out of it. Afterwards it is as it was, whatever was done meanwhile."""
    before = {module: module.training for module in modes}
    try:
        for module, mode in modes.items():
            vars(module)["training"] = mode
        yield
    finally:
        for module, mode in before.items():
            vars(module)["training"] = mode


def _rows_at(address: int, n: int, width: int) -> Tensor:
    return torch.frombuffer((ctypes.c_float * (n * width)).from_address(address), dtype=torch.float32).view(n, width)


class TorchLayer:
    """The module's inputs come side by side in one row, and so do its outputs.

    :param call: calls the module with tensors of `shapes`, and returns the list of its outputs
    :param gradient_of: as for a network, or None if no backward pass will follow
    """

    def __init__(
        self,
        module: nn.Module,
        call: Callable[[list[Tensor]], list[Tensor]],
        shapes: list[tuple[int, ...]],
        n_out: int,
        gradient_of: GradientOf | None,
    ) -> None:
        self.module, self.call, self.shapes, self.n_out = module, call, shapes, n_out
        self.widths, self.modes, self.learns = list(map(math.prod, shapes)), modes_of(module), gradient_of is not None
        found = {part: gradient_of and gradient_of(part.detach().numpy()) for part in module.parameters()}
        self.gradients = {part: torch.from_numpy(array) for part, array in found.items() if array is not None}
        self._callback = Callback(self._run)
        self.address = self._callback.address

    def _run(self, which: int, n: int, source: int, target: int) -> None:
        if which == foreign.FORWARD:
            self._forward(n, source, target)
        elif which == foreign.INPUT_GRADIENT:
            _rows_at(target, n, sum(self.widths)).copy_(self._backward(n, source)[0])
        else:
            for own, found in zip(self.gradients.values(), self._backward(n, source)[1:], strict=True):
                own.copy_(found.flatten())

    def _forward(self, n: int, source: int, target: int) -> None:
        self.x = _rows_at(source, n, sum(self.widths)).requires_grad_(self.learns)
        with torch.set_grad_enabled(self.learns), in_modes(self.modes):
            parts = zip(self.x.split(self.widths, dim=1), self.shapes, strict=True)
            # Copies, as a module may work in place.
            outputs = self.call([part.reshape(n, *shape).clone() for part, shape in parts])
            self.y = torch.cat([part.reshape(n, -1) for part in outputs], dim=1)
        _rows_at(target, n, self.n_out).copy_(self.y.detach())
        self._found: Any = None

    def _backward(self, n: int, source: int) -> Any:
        """The gradients at the input and at the weights. One pass of autograd serves both of the engine's."""
        if self._found is None:
            wanted = [self.x, *self.gradients]
            with torch.enable_grad():
                self._found = gradients_of((self.y * _rows_at(source, n, self.n_out)).sum(), wanted)
        return self._found


def gradients_of(loss: Tensor, tensors: list[Tensor]) -> list[Tensor]:
    """With zeros for those that the loss does not depend on."""
    if not loss.requires_grad:
        return list(map(torch.zeros_like, tensors))
    return list(torch.autograd.grad(loss, tensors, materialize_grads=True))
