"""Which node of the graph each of torch's tensors is.

A tensor is a layout over a storage, and so is an Array over a node. So torch's views need no rules.
"""

import weakref
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from rl_zoo.compiler.errors import refusal
from rl_zoo.compiler.graph import Array, Graph, Node, Write
from rl_zoo.compiler.layout import Layout
from rl_zoo.compiler.loops.instructions import TYPES

_DTYPES = {getattr(torch, name): name for name in TYPES}


def dtype_of(tensor: Tensor) -> str:
    if tensor.dtype not in _DTYPES or tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise refusal(f"uses a tensor of the type {tensor.type()}")
    return _DTYPES[tensor.dtype]


def layout_of(tensor: Tensor) -> Layout:
    return Layout.of(tensor.shape, tensor.stride(), int(tensor.storage_offset()))


def _overlap(first: Layout, second: Layout) -> bool:
    return bool(np.isin(first.positions(), second.positions()).any())


@dataclass
class _Storage:
    node: Node
    size: int
    # Writes to parts of it. They are put together only if something reads across them.
    parts: list[Write] = field(default_factory=list)


class Tensors:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._storages = weakref.WeakKeyDictionary[torch.UntypedStorage, _Storage]()
        # The earlier contents of the memory that the function has written to.
        self.overwritten: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def _storage(self, tensor: Tensor) -> _Storage:
        """One that was not made in the recording is read where it lies, at each run."""
        if (storage := tensor.untyped_storage()) not in self._storages:
            dtype_of(tensor)
            size = storage.nbytes() // tensor.element_size()
            whole = tensor.detach().as_strided((size,), (1,), 0).numpy()
            self._storages[storage] = _Storage(self.graph.memory(whole).node, size)
        found = self._storages[storage]
        if found.node.dtype != dtype_of(tensor):
            raise refusal("views a tensor as another type")
        if found.node.op == "memory":
            found.node = self.graph.memories[found.node.source.ctypes.data]
        return found

    def keep_contents(self, tensor: Tensor) -> None:
        """Before torch writes to it."""
        if tensor.numel() and (node := self._storage(tensor).node).op == "memory":
            self.overwritten.setdefault(node.source.ctypes.data, (node.source, node.source.copy()))

    def read(self, tensor: Tensor) -> Array:
        layout = layout_of(tensor)
        if not layout.size:
            return self.graph.constant(0, dtype_of(tensor)).expand(layout.shape)
        storage = self._storage(tensor)
        for part in reversed(storage.parts):
            if part.target == layout:
                return part.value
            if _overlap(part.target, layout):
                before, whole = storage.node.whole(), Layout.dense((storage.size,))
                writes = [Write(before.layout, before), *storage.parts]
                storage.node, storage.parts = self.graph.filled(before.dtype, whole, writes).node, []
                break
        array = Array(storage.node, layout)
        # A copy that only gives a result torch's layout need never be made.
        source = array.node.inputs[0] if array.node.op == "copy" else array
        if source is not array and source.node.op != "memory" and (seen := source.layout.seen_through(layout)):
            return source.viewed(seen)
        return array

    def _as_storage(self, layout: Layout, value: Array) -> Node:
        value = value.permute(*layout.order())
        is_whole = value.layout == Layout.dense(value.shape) and value.node.whole().layout.size == layout.size
        return (value if is_whole and value.node.op not in ("memory", "position") else value.copy()).node

    def write(self, tensor: Tensor, value: Array, *, is_new: bool) -> None:
        layout, dtype = layout_of(tensor), dtype_of(tensor)
        value = value.cast(dtype)
        value = value.reshape(*layout.shape) if value.layout.size == layout.size else value.expand(layout.shape)
        size = tensor.untyped_storage().nbytes() // tensor.element_size()
        is_whole = layout.size == size and layout.permuted(layout.order()).is_contiguous
        if is_new:
            if is_whole:
                node = self._as_storage(layout, value)
            else:
                node = self.graph.filled(dtype, Layout.dense((size,)), [Write(layout, value)]).node
            self._storages[tensor.untyped_storage()] = _Storage(node, size)
        elif (storage := self._storage(tensor)).node.op == "memory":
            self.graph.store(Array(storage.node, layout), value)
        elif is_whole:
            storage.node, storage.parts = self._as_storage(layout, value), []
        else:
            storage.parts.append(Write(layout, value.copy() if value.node.op == "memory" else value))
