"""An export as a list of plain loops over flat arrays, from the compiler's recording. C and numpy both come from it."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.distributions import Distribution

from rl_zoo.compiler.errors import Unsupported, place_of, raised
from rl_zoo.compiler.graph import Array, Node, Write
from rl_zoo.compiler.layout import Layout
from rl_zoo.compiler.loops.nest import Term
from rl_zoo.compiler.lowering import Lowering, needed_nodes, output_node, stored_nodes
from rl_zoo.compiler.reads import Reads
from rl_zoo.compiler.recorder import Recorder
from rl_zoo.compiler.rules import RULES
from rl_zoo.compiler.rules.convolution import per_dimension, windows_of
from rl_zoo.compiler.rules.indexing import padded
from rl_zoo.compiler.rules.products import summed_products
from rl_zoo.compiler.rules.table import require
from rl_zoo.core.errors import ZooError
from rl_zoo.deploy.export.controller import Controller


@contextlib.contextmanager
def plain_operations() -> Iterator[None]:
    """With no checks that branch on data, and without the fused kernel that transformer layers use in evaluation."""
    with contextlib.ExitStack() as cleanup, torch.no_grad():
        cleanup.callback(Distribution.set_default_validate_args, Distribution._validate_args)
        cleanup.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        Distribution.set_default_validate_args(False)
        torch.backends.mha.set_fastpath_enabled(False)
        yield


def _add_product(x: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Array:
    return summed_products(a, b) + x if beta == alpha == 1 else alpha * summed_products(a, b) + beta * x


def _convolution(
    x: Array, weights: Array, bias: Array | None, stride: Any, padding: Any, dilation: Any, *rest: Any
) -> Array:
    (is_transposed, _, groups), (n_filters, group_size, *kernel), rank = rest, weights.shape, x.ndim - 2
    require(not is_transposed)
    x = padded(x, per_dimension(padding, rank), per_dimension(padding, rank))
    x = x.reshape(x.shape[0], groups, 1, group_size, *x.shape[2:])
    windows = x.viewed(windows_of(x.layout, kernel, stride, dilation))
    filters = weights.reshape(groups, n_filters // groups, group_size, *[1] * rank, *kernel)
    summed = (windows * filters).sum([3, *range(4 + rank, 4 + 2 * rank)])
    y = summed.reshape(x.shape[0], n_filters, *windows.shape[4 : 4 + rank])
    return y if bias is None else y + bias.reshape(n_filters, *[1] * rank)


class _PortableRecorder(Recorder):
    """It calls none of the engine's kernels."""

    rules = RULES | {"mm": summed_products, "bmm": summed_products, "convolution": _convolution}
    rules |= {"addmm": _add_product, "baddbmm": _add_product}

    def _leave_to_torch(self, operation: Any, args: Any, kwargs: Any, written: Any, fresh: Any) -> list[Array]:
        results = super()._leave_to_torch(operation, args, kwargs, written, fresh)
        self.foreign.append(f"{place_of()} calls {operation.overloadpacket.__name__}")
        self.places[results[0].node.source] = self.foreign[-1]
        return results

    places: dict[Node, str]


class Loop(NamedTuple):
    """The last term is a store, which combines the dimensions in which its stride is 0."""

    shape: tuple[int, ...]
    terms: list[Term]
    operands: list[Array]
    combine: str

    @property
    def target(self) -> Node:
        return self.operands[-1].node

    @property
    def reduced(self) -> list[int]:
        is_indexed, strides = len(self.terms[-1].arguments) > 1, self.operands[-1].layout.strides
        return [k for k, size in enumerate(self.shape) if size > 1 and not strides[k] and not is_indexed]


class _Loops(Lowering):
    def __init__(self, stored: set[Node], places: dict[Node, str]) -> None:
        super().__init__(stored)
        self.loops, self.places = list[Loop](), places

    def add_loop(self, node: Node, write: Write, terms: list[Term], operands: list[Array]) -> None:
        if node.op == "memory":
            raise Unsupported("it changes a tensor of its own as it acts")
        self.loops.append(Loop(write.target.shape, terms, operands, write.combine))

    def add_call(self, node: Node) -> None:
        # The others only check indices, which are clamped all the same.
        if node in self.places:
            raise Unsupported(self.places[node])


def size_of(node: Node) -> int:
    return math.prod(node.shape)


def strided(memory: np.ndarray, layout: Layout) -> np.ndarray:
    """A view, with the size 1 wherever the layout repeats."""
    shape = [size if stride else 1 for size, stride in zip(layout.shape, layout.strides, strict=True)]
    strides = [stride * memory.itemsize for stride in layout.strides]
    return np.lib.stride_tricks.as_strided(memory[layout.offset :], shape, strides)


class Plan:
    """The loops of one step, for one observation. Any node that no loop fills and that is no input holds constants."""

    def __init__(self, controller: Controller) -> None:
        tensors = [tensor.clone() for tensor in controller.examples()]
        recorder = _PortableRecorder(Reads(lambda owner: False), "hash")
        recorder.places = {}
        try:
            with plain_operations(), recorder.recording():
                results = controller(*tensors)
            graph, self.inputs = recorder.graph, [recorder.tensors.read(tensor).node for tensor in tensors]
            self.outputs = [output_node(recorder.tensors.read(tensor)) for tensor in results]
            nodes = needed_nodes(graph, self.outputs)
            uses = Counter([*self.outputs, *(part.node for node in nodes for part in node.reads())])
            lowering = _Loops(stored_nodes(nodes, self.outputs, uses), recorder.places)
            if recorder.key is not None and graph.memories.get(recorder.key.ctypes.data) in nodes:
                raise Unsupported("it draws random numbers as it acts")
            for node in [node for node in nodes if node in lowering.stored]:
                lowering.emit(node)
        except Unsupported as reason:
            raise ZooError(f"This policy can't be written out, because {reason}. Try -o policy.onnx.") from None
        finally:
            vars(raised).pop("first", None)
        self.loops = lowering.loops
        sources = {part.node for loop in self.loops for part in loop.operands if part.node.op in ("memory", "constant")}
        self.constants = {node: node.source for node in nodes if node in sources and node not in self.inputs}

    def scratch(self) -> tuple[dict[Node, int], dict[str, int]]:
        """Where each computed node lies in the work array of its type, and the length of each such array."""
        last = {part.node: index for index, loop in enumerate(self.loops) for part in loop.operands}
        last |= dict.fromkeys(self.outputs, len(self.loops))
        places, lengths = dict[Node, int](), Counter[str]()
        for index, node in enumerate(loop.target for loop in self.loops):
            if node not in places:
                live = [(at, size_of(x)) for x, at in places.items() if x.dtype == node.dtype and last[x] >= index]
                start = 0
                for at, size in sorted(live):
                    start = start if start + size_of(node) <= at else max(start, at + size)
                places[node], lengths[node.dtype] = start, max(lengths[node.dtype], start + size_of(node))
        return places, dict(lengths)
