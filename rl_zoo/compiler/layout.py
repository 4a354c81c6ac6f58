"""Where the entries of an array lie in memory."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """In entries, and not in bytes. A dimension of size 1 has the stride 0, so that equal layouts compare equal."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def of(cls, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> "Layout":
        return cls(tuple(shape), tuple([0 if n == 1 else s for n, s in zip(shape, strides, strict=True)]), offset)

    @staticmethod
    def dense(shape: Sequence[int], order: Sequence[int] = ()) -> "Layout":
        """:param order: the dimensions from the outermost to the innermost"""
        return _dense(tuple(shape), tuple(order))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.strides == Layout.dense(self.shape).strides

    @property
    def repeats(self) -> bool:
        """Whether it shows some entries more than once."""
        return any(size > 1 and not stride for size, stride in zip(self.shape, self.strides, strict=True))

    def order(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda k: -self.strides[k] if self.strides[k] else -math.inf)

    def permuted(self, order: Sequence[int]) -> "Layout":
        return Layout(tuple([self.shape[k] for k in order]), tuple([self.strides[k] for k in order]), self.offset)

    def expanded(self, shape: Shape) -> "Layout":
        added = (0,) * (len(shape) - len(self.shape))
        return self if shape == self.shape else Layout(shape, added + self.strides, self.offset)

    def sliced(self, dimension: int, start: int, size: int) -> "Layout":
        shape = list(self.shape)
        shape[dimension] = size
        return Layout.of(shape, self.strides, self.offset + start * self.strides[dimension])

    def positions(self) -> np.ndarray:
        """Those of all its entries, in order."""
        result = np.full(1, self.offset, np.int64)
        for size, stride in zip(self.shape, self.strides, strict=True):
            result = (result[:, None] + stride * np.arange(size)).ravel()
        return result

    @functools.lru_cache(4096)  # noqa: B019
    def seen_through(self, outer: "Layout") -> "Layout | None":
        """The layout of `outer`, a view of a contiguous copy of this array, in this array's own memory.

        None if strides can't say that, as when a transposed matrix is flattened.
        """
        runs: list[list[int]] = []  # The size and the stride of each, and its stride in the copy.
        step = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if runs and stride == runs[-1][0] * runs[-1][1]:
                runs[-1][0] *= size
            elif size > 1:
                runs.append([size, stride, step])
            step *= size
        if len(runs) <= 1:
            stride = runs[0][1] if runs else 0
            return Layout(outer.shape, tuple([s * stride for s in outer.strides]), self.offset + outer.offset * stride)
        moves, reach = [0] * (len(outer.shape) + 1), [*(size - 1 for size in outer.shape), 1]
        for size, stride, step in runs:
            counts = [distance // step % size for distance in (*outer.strides, outer.offset)]
            if sum(map(int.__mul__, counts, reach)) >= size:
                return None
            moves = [move + count * stride for move, count in zip(moves, counts, strict=True)]
        return Layout(outer.shape, tuple(moves[:-1]), self.offset + moves[-1])


@functools.lru_cache(4096)
def _dense(shape: Shape, order: Shape) -> Layout:
    strides, stride = [0] * len(shape), 1
    for dimension in reversed(order or range(len(shape))):
        strides[dimension], stride = stride, stride * shape[dimension]
    return Layout.of(shape, strides)
