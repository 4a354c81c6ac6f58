"""A network that was traced from torch, and can be checked against it."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rl_zoo.algos.compiled.tracing.torch_layer import GradientOf, gradients_of, in_modes, modes_of
from rl_zoo.algos.compiled.tracing.tracer import Forward, left_unchanged, trace
from rl_zoo.engine.nn.layers.dropout import DROPOUT
from rl_zoo.engine.nn.network import Network

# A trace takes a few samples, and a check takes a batch of another size. Rounding may put a ReLU on the other side of
# 0, so a network is given up only if it fails on all the batches.
_TRACED_ROWS, _CHECKED_ROWS, _CHECKS = 3, 13, 3
N_EXAMPLES = _CHECKED_ROWS * _CHECKS
_TOLERANCE = 3e-3


class _NoDropout(TorchFunctionMode):
    """The two sides draw their masks differently."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if function is functional.dropout else function(*args, **(kwargs or {}))


def _are_close(found: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    """An array that should be all zeros may hold the rounding of the others."""
    floor = 0.01 * max(map(np.linalg.norm, expected), default=0)
    return all(
        np.linalg.norm(ours.ravel() - theirs.ravel()) <= _TOLERANCE * (np.linalg.norm(theirs) + floor) + 1e-6
        for ours, theirs in zip(found, expected, strict=True)
    )


def _is_same_statistic(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """The running mean of centred inputs is pure rounding, whose norm grows with the layer's width."""
    return np.allclose(ours, theirs, rtol=0, atol=1e-5) or _are_close([ours * 1.0], [theirs * 1.0])


class TracedNetwork(Network):
    """What `forward` does with the modules of `root`, in the modes that they are in now.

    :param examples: N_EXAMPLES rows of inputs
    :param gradient_of: as for any network, or None if it only ever runs forwards
    """

    def __init__(
        self,
        root: nn.Module,
        forward: Forward,
        examples: np.ndarray,
        capacity: int,
        gradient_of: GradientOf | None = None,
        inputs: np.ndarray | None = None,
    ) -> None:
        traced = trace(root, forward, examples[:_TRACED_ROWS], gradient_of)
        super().__init__(traced.graph, capacity, gradient_of or (lambda weights: None), inputs)
        self.root, self.torch_forward, self.examples, self.learns = root, forward, examples, gradient_of is not None
        self.torch_layers, self.probes, self.modes = traced.torch_layers, traced.probes, modes_of(root)

    def _statistics(self) -> list[np.ndarray]:
        return [part.detach().numpy().copy() for part in self.root.buffers()]

    def _agrees_on(self, rows: np.ndarray, gradients: dict[Any, np.ndarray]) -> bool:
        plain = {node: {**node.fields, "a": 0} for node in self.graph.nodes if node.layer is DROPOUT}
        twin = Network(self.graph.with_fields(plain), len(rows), self._gradient_of)
        random = np.random.default_rng(0)
        slopes = [random.standard_normal((len(rows), slot.width), np.float32) for slot in self.graph.outputs]
        with left_unchanged(self.root), in_modes(self.modes), torch.enable_grad(), _NoDropout():
            x = torch.tensor(rows, requires_grad=True)
            outputs = [part.reshape(len(rows), -1) for part in self.torch_forward(x.clone())]
            expected, expected_statistics = [part.detach().numpy().copy() for part in outputs], self._statistics()
            loss: Any = sum((part * torch.tensor(slope)).sum() for part, slope in zip(outputs, slopes, strict=True))
            expected_gradients = [part.numpy() for part in gradients_of(loss, [x, *gradients])] if self.learns else []
        with left_unchanged(self.root), _NoDropout():
            found, statistics = twin(rows), self._statistics()
            found_gradients = [twin.backward(*slopes, to_inputs=True), *gradients.values()] if self.learns else []
        is_same = all(_are_close([ours * 1.0], [theirs * 1.0]) for ours, theirs in zip(found, expected, strict=True))
        is_same = is_same and all(map(_is_same_statistic, statistics, expected_statistics))
        return is_same and _are_close(found_gradients, expected_gradients)

    def agrees_with_torch(self) -> bool:
        """In its outputs, its gradients, and what it does to running statistics. This clears the gradients."""
        arrays = {part: self._gradient_of(part.detach().numpy()) for part in self.root.parameters()}
        gradients = {part: array for part, array in arrays.items() if array is not None}
        result = any(self._agrees_on(rows, gradients) for rows in np.split(self.examples, _CHECKS))
        for array in gradients.values():
            array[:] = 0
        return result

    def weights_in_use(self) -> set[int]:
        """The addresses of those that it reads."""
        own = [node.fields[name] for node in self.graph.nodes for name in ("weight", "bias") if name in node.fields]
        foreign = [part.data_ptr() for layer in self.torch_layers for part in layer.module.parameters()]
        return {*(array.ctypes.data for array in own), *foreign}
