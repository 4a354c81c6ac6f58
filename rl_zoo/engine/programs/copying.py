"""Copying rows of numbers within a program."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rl_zoo.engine.jit import F, Indices, inline, inner_kernel
from rl_zoo.engine.pointers import doubles, floats, integers, signed_bytes, unsigned_bytes, words
from rl_zoo.engine.programs.program import Program, advance, call

DTYPES = tuple(map(np.dtype, (np.float32, np.float64, np.int64, np.int32, np.int8, np.uint8)))
_FLOAT, _DOUBLE, _INTEGER, _WORD, _SIGNED_BYTE, _BYTE = range(len(DTYPES))

_TAPE_BYTES, MAX_TAPE_ROWS = 2**22, 1024


class Rows(NamedTuple):
    address: int
    kind: int
    step: int  # The numbers from the start of one row to that of the next.
    chosen: Indices


@inline
def _read(address: int, kind: int, k: int) -> float:
    if kind <= _DOUBLE:
        return np.float64(floats(address)[k]) if kind == _FLOAT else doubles(address)[k]
    if kind <= _WORD:
        return np.float64(integers(address)[k] if kind == _INTEGER else words(address)[k])
    return np.float64(signed_bytes(address)[k]) if kind == _SIGNED_BYTE else np.float64(unsigned_bytes(address)[k])


@inline
def _write(address: int, kind: int, k: int, value: float) -> None:
    if kind == _FLOAT:
        floats(address)[k] = F(value)
    elif kind == _DOUBLE:
        doubles(address)[k] = value
    elif kind == _INTEGER:
        integers(address)[k] = np.int64(value)
    elif kind == _WORD:
        words(address)[k] = np.int32(value)
    else:
        signed_bytes(address)[k] = np.int8(np.int64(value))


@inline
def _assign(source: Any, start: int, target: Any, first: int, count: int) -> None:
    for j in range(count):
        target[first + j] = source[start + j]


@inner_kernel
def copy_rows(source: Rows, target: Rows, width: int) -> None:
    for i in range(len(source.chosen)):
        start, first = source.chosen[i] * source.step, target.chosen[i] * target.step
        # The common kinds have loops of their own, which vectorise.
        if source.kind == target.kind == _FLOAT:
            _assign(floats(source.address), start, floats(target.address), first, width)
        elif source.kind == _FLOAT and target.kind == _DOUBLE:
            _assign(floats(source.address), start, doubles(target.address), first, width)
        elif source.kind == _DOUBLE and target.kind == _FLOAT:
            _assign(doubles(source.address), start, floats(target.address), first, width)
        else:
            for j in range(width):
                _write(target.address, target.kind, first + j, _read(source.address, source.kind, start + j))


def _rows(array: np.ndarray, chosen: np.ndarray | None, count: int) -> tuple[Rows, int]:
    """Also their width. With none chosen, the whole array is `count` rows."""
    if chosen is None:
        assert array.flags.c_contiguous or len(array) == count
        array, chosen = array.reshape(count, -1) if array.flags.c_contiguous else array, np.arange(count)
    assert array[:1].flags.c_contiguous
    rows = Rows(array.ctypes.data, DTYPES.index(array.dtype), array.strides[0] // array.itemsize, chosen)
    return rows, math.prod(array.shape[1:])


def copy(
    source: np.ndarray, target: np.ndarray, *, rows: np.ndarray | None = None, to_rows: np.ndarray | None = None
) -> Program:
    """`target[to_rows] = source[rows]`, in any shape and any of DTYPES. Either may be some columns of a matrix."""
    counts = [len(part) for part in (rows, to_rows) if part is not None]
    count = max([1, *counts, *(len(part) for part in (source, target) if not part.flags.c_contiguous)])
    (given, width), (out, target_width) = _rows(source, rows, count), _rows(target, to_rows, count)
    assert width == target_width, (source.shape, target.shape)
    program = call(copy_rows, given, out, width)
    program.kept_alive += [source, target]
    return program


class Tape:
    """The next contents of some arrays, worked out ahead in Python. Each run of `play` gives them the next row."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.capacity = min(max(_TAPE_BYTES // max(sum(array.nbytes for array in arrays), 1), 1), MAX_TAPE_ROWS)
        self.rows = [np.zeros((self.capacity, *array.shape), array.dtype) for array in arrays]
        self._pairs, self._position, self.length = list(zip(self.rows, arrays, strict=True)), np.zeros(1, np.int64), 0
        copies = (copy(rows, array, rows=self._position) for rows, array in self._pairs)
        self.play = Program(*copies, call(advance, self._position, self.capacity))

    def clear(self) -> None:
        self._position[0] = self.length = 0

    def record(self) -> None:
        """Add what the arrays hold now."""
        for rows, array in self._pairs:
            rows[self.length] = array
        self.length += 1

    def extend(self, contents: Sequence[np.ndarray]) -> None:
        """Add many rows at once for each array."""
        for rows, new in zip(self.rows, contents, strict=True):
            rows[self.length : self.length + len(new)] = new
        self.length += len(contents[0])
