"""Building a graph from operations on tensors.

A traced tensor is followed as an array of its shape, which says where each of its numbers lives: in which sample, and
in which column of which slot. Slicing, joining and reshaping only rearrange that array. Numbers are copied once a
layer needs them side by side.
"""

import bisect
import itertools
import math
from typing import Any

import numpy as np
import torch

from rl_zoo.engine.nn.graph import Node, Slot
from rl_zoo.engine.nn.layers.base import Layer
from rl_zoo.engine.nn.layers.columns import ADD, COLUMNS, STORE

Places = np.ndarray

_PER_SAMPLE = 2**40
# A copy in more pieces than this, as of a large transpose, is left to torch.
_MAX_PIECES = 512


class Unreadable(Exception):
    """Says what a network does that the engine has no layer for."""


def array_of(tensor: torch.Tensor) -> np.ndarray:
    """The tensor's own memory."""
    if tensor.dtype not in (torch.float32, torch.int64) or not tensor.is_contiguous():
        raise Unreadable("a tensor of weights is not contiguous float32")
    return tensor.detach().numpy()


class GraphBuilder:
    def __init__(self, n_samples: int) -> None:
        self.n_samples = n_samples
        self.nodes: list[Node] = []
        self._slots: list[Slot] = []
        self._starts = [0]

    def places(self, slot: Slot, shape: tuple[int, ...]) -> Places:
        """Those of a new slot. `shape` is that of one sample."""
        columns = np.arange(slot.width) + self._starts[-1]
        self._slots.append(slot)
        self._starts.append(self._starts[-1] + slot.width + 1)  # The gap keeps two slots from looking like one.
        return (np.arange(self.n_samples)[:, None] * _PER_SAMPLE + columns).reshape(self.n_samples, *shape)

    def _pieces(self, places: Places) -> list[tuple[Slot, int, int, int]]:
        """Each stretch of neighbouring columns: its slot, where it starts there and in `places`, and its length."""
        if places.ndim == 0 or len(places) != self.n_samples or not places.size:
            raise Unreadable("it moves the batch dimension")
        columns = places.reshape(self.n_samples, -1) - np.arange(self.n_samples)[:, None] * _PER_SAMPLE
        if (columns != columns[0]).any():
            raise Unreadable("it mixes the samples of a batch")
        edges = [0, *(np.flatnonzero(np.diff(columns[0]) != 1) + 1).tolist(), columns.shape[1]]
        if len(edges) > _MAX_PIECES:
            raise Unreadable("it scatters its columns")
        pieces = []
        for start, end in itertools.pairwise(edges):
            index = bisect.bisect(self._starts, columns[0, start]) - 1
            pieces.append((self._slots[index], int(columns[0, start]) - self._starts[index], start, end - start))
        return pieces

    def _write(self, places: Places, y: Slot, mode: int, factor: float = 1, shift: float = 0) -> None:
        for x, start_in, start_out, count in self._pieces(places):
            where = {"start_in": start_in, "start_out": start_out, "count": count}
            self.nodes.append(Node(COLUMNS, x, y, {"option": mode, "a": factor, "b": shift, **where}))

    def slot(self, places: Places) -> Slot:
        """One that holds just these numbers, in this order."""
        (first, _, _, count), *others = self._pieces(places)
        if not others and count == first.width:
            return first
        self._write(places, joined := Slot(places[0].size), STORE)
        return joined

    def apply(self, layer: Layer, places: Places, shape: tuple[int, ...], repeat: int = 1, **fields: Any) -> Places:
        """:param shape: that of one sample's result"""
        node = Node(layer, self.slot(places), Slot(math.prod(shape)), fields, repeat)
        self.nodes.append(node)
        return self.places(node.y, shape)

    def weighted_sum(self, terms: list[tuple[float, Places]], shift: float = 0) -> Places:
        factors, parts = zip(*terms, strict=True)
        first, *others = np.broadcast_arrays(*parts)
        self._write(first, total := Slot(first[0].size), STORE, factors[0], shift)
        for factor, part in zip(factors[1:], others, strict=True):
            self._write(part, total, ADD, factor)
        return self.places(total, first.shape[1:])

    def detached(self, places: Places) -> Places:
        slot = self.slot(places)
        return self.places(Slot(slot.width, slot.same_as or slot), places.shape[1:])
