"""The innermost loops of a matrix product, written as vector instructions.

A tile of the result stays in registers while it is summed. The left operand is read through two tables of offsets, so
the same loop serves a matrix, its transpose, and the overlapping patches of a convolution.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rl_zoo.engine.jit import Indices, Vector, inner_kernel

_FEATURES = numba.config.CPU_FEATURES or ("" if numba.config.CPU_NAME else binding.get_host_cpu_features().flatten())  # type: ignore[attr-defined]
# Tiles are correct on any processor, but sized for x86's registers. Elsewhere BLAS is the safer bet.
TILES_ARE_FAST = "+avx2" in _FEATURES and "+fma" in _FEATURES
# Whether a load or store of some of a vector's lanes is as quick as that of all.
HAS_MASKS = "+avx512f" in _FEATURES
_LANES, ROWS = (16, 8) if HAS_MASKS else (8, 6)
WIDTH = 2 * _LANES

# What becomes of a tile's sums.
STORE, ADD, ADD_BIAS = range(3)

_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)


def vector_at(builder: Any, data: Any, offset: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(_FLOAT, lanes).as_pointer())


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def broadcast(builder: Any, value: Any, lanes: int = _LANES) -> Any:
    vector = builder.insert_element(ir.VectorType(_FLOAT, lanes)(None), value, _INT32(0))
    return shuffle(builder, vector, vector, [0] * lanes)


class _TileWriter:
    """Writes the instructions of `_tile`."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        arrays = [context.make_array(signature.args[i])(context, builder, values[i]) for i in range(7)]
        self.a, self.rows, self.inner, self.b, self.out, self.out_rows, self.bias = (array.data for array in arrays)
        self.n_inner = arrays[2].nitems
        self.first, self.n_rows, self.width, self.b_step, self.mode = cgutils.unpack_tuple(builder, values[7])
        self.floor = values[8]
        self.index = self.first.type

    def _entry(self, table: Any, position: Any) -> Any:
        return self.builder.load(self.builder.gep(table, [position]))

    def _sums(self, height: int) -> list[Any]:
        builder, index = self.builder, self.index
        last = builder.sub(self.n_rows, index(1))
        # Rows past the end repeat the last one, and are not stored.
        wanted = [builder.select(builder.icmp_signed("<", index(r), last), index(r), last) for r in range(height)]
        starts = [builder.gep(self.a, [self._entry(self.rows, builder.add(self.first, row))]) for row in wanted]
        sums = [cgutils.alloca_once(builder, ir.VectorType(_FLOAT, _LANES)) for _ in range(2 * height)]
        for total in sums:
            builder.store(ir.VectorType(_FLOAT, _LANES)(None), total)
        with cgutils.for_range(builder, self.n_inner) as loop:
            offset = self._entry(self.inner, loop.index)
            b_row = builder.gep(self.b, [builder.mul(loop.index, self.b_step)])
            right = [builder.load(vector_at(builder, b_row, index(j * _LANES), _LANES), align=4) for j in range(2)]
            for row, start in enumerate(starts):
                left = broadcast(builder, self._entry(start, offset))
                for part, total in zip(right, sums[2 * row :], strict=False):
                    product = builder.fmul(left, part, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        return [builder.load(total) for total in sums]

    def _finish(self, mode: int, value: Any, row: Any, column: Any) -> None:
        builder = self.builder
        out_row = builder.gep(self.out, [self._entry(self.out_rows, builder.add(self.first, row))])
        target, bias = (
            builder.bitcast(builder.gep(data, [column]), value.type.as_pointer()) for data in (out_row, self.bias)
        )
        if mode != STORE:
            value = builder.fadd(value, builder.load(target if mode == ADD else bias, align=4))
            floor = self.floor if value.type == _FLOAT else broadcast(builder, self.floor)
            value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
        builder.store(value, target, align=4)

    def _if_equal(self, value: Any, number: int) -> Any:
        return self.builder.if_then(self.builder.icmp_signed("==", value, self.index(number)))

    def _write_edge(self) -> None:
        builder, index = self.builder, self.index
        spill = cgutils.alloca_once(builder, _FLOAT, size=ROWS * WIDTH)
        for fewer, height in ((0, 2), (2, 4), (4, ROWS)):
            is_above = builder.icmp_signed(">", self.n_rows, index(fewer))
            with builder.if_then(builder.and_(is_above, builder.icmp_signed("<=", self.n_rows, index(height)))):
                for position, total in enumerate(self._sums(height)):
                    builder.store(total, vector_at(builder, spill, index(position * _LANES), _LANES), align=4)
        n_vectors = builder.sdiv(self.width, index(_LANES))
        for mode in (STORE, ADD, ADD_BIAS):
            with self._if_equal(self.mode, mode), cgutils.for_range(builder, self.n_rows) as row:
                sums = builder.gep(spill, [builder.mul(row.index, index(WIDTH))])
                with cgutils.for_range(builder, n_vectors) as vector:
                    column = builder.mul(vector.index, index(_LANES))
                    total = builder.load(vector_at(builder, sums, column, _LANES), align=4)
                    self._finish(mode, total, row.index, column)
                with cgutils.for_range(builder, self.width, start=builder.mul(n_vectors, index(_LANES))) as rest:
                    self._finish(mode, self._entry(sums, rest.index), row.index, rest.index)

    def write(self) -> None:
        builder, index = self.builder, self.index
        is_whole = builder.icmp_signed("==", builder.mul(self.n_rows, self.width), index(ROWS * WIDTH))
        with builder.if_else(is_whole, likely=True) as (whole, edge):
            with whole:
                sums = self._sums(ROWS)
                for mode in (STORE, ADD, ADD_BIAS):
                    with self._if_equal(self.mode, mode):
                        for position, total in enumerate(sums):
                            self._finish(mode, total, index(position // 2), index(position % 2 * _LANES))
            with edge:
                self._write_edge()


@intrinsic
def _tile(
    typing_context: Any, a: Any, rows: Any, inner: Any, b: Any, out: Any, out_rows: Any, bias: Any, sizes: Any,
    floor: Any,
) -> Any:  # fmt: skip
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _TileWriter(context, builder, signature, values).write()
        return context.get_dummy_value()

    return types.void(a, rows, inner, b, out, out_rows, bias, sizes, floor), generate


@inner_kernel
def multiply_panel(
    a: Vector, rows: Indices, inner: Indices, b: Vector, b_step: int, out: Vector,
    out_rows: Indices, width: int, mode: int, bias: Vector, floor: np.float32,
) -> None:  # fmt: skip
    """For j below `width`, sum a[rows[i] + inner[k]] * b[k * b_step + j] over k into out[out_rows[i] + j].

    All arrays are flat, and each row of `b` can be read for WIDTH entries. Except with STORE, results below `floor`
    are raised to it.
    """
    for first in range(0, len(rows), ROWS):
        _tile(a, rows, inner, b, out, out_rows, bias, (first, min(ROWS, len(rows) - first), width, b_step, mode), floor)


@intrinsic(prefer_literal=True)
def copy_run(typing_context: Any, source: Any, start: Any, out: Any, out_start: Any, count: Any) -> Any:
    """Copy a constant number of entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, out = (context.make_array(signature.args[i])(context, builder, values[i]).data for i in (0, 2))
        row = builder.load(vector_at(builder, source, values[1], count.literal_value), align=4)
        builder.store(row, vector_at(builder, out, values[3], count.literal_value), align=4)
        return context.get_dummy_value()

    return types.void(source, start, out, out_start, count), generate


@intrinsic
def _transpose_eight(typing_context: Any, source: Any, out: Any, layout: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, out = (context.make_array(signature.args[i])(context, builder, values[i]).data for i in range(2))
        start, step, out_start, out_step = cgutils.unpack_tuple(builder, values[2])

        def row(data: Any, first: Any, stride: Any, number: int) -> Any:
            return vector_at(builder, data, builder.add(first, builder.mul(stride, stride.type(number))), 8)

        vectors = [builder.load(row(source, start, step, number), align=4) for number in range(8)]
        # Each round swaps blocks of `size` entries between the rows that lie `size` apart.
        for size in (4, 2, 1):
            for top in (number for number in range(8) if not number & size):
                pair = vectors[top], vectors[top + size]
                vectors[top] = shuffle(builder, *pair, [8 + j - size if j & size else j for j in range(8)])
                vectors[top + size] = shuffle(builder, *pair, [8 + j if j & size else j + size for j in range(8)])
        for number, vector in enumerate(vectors):
            builder.store(vector, row(out, out_start, out_step, number), align=4)
        return context.get_dummy_value()

    return types.void(source, out, layout), generate


@inner_kernel
def transpose(source: Vector, step: int, n_rows: int, n_columns: int, out: Vector, out_step: int) -> None:
    """out[j * out_step + i] = source[i * step + j], on flat arrays."""
    whole_rows, whole_columns = n_rows - n_rows % 8, n_columns - n_columns % 8
    for i in range(0, whole_rows, 8):
        for j in range(0, whole_columns, 8):
            _transpose_eight(source, out, (i * step + j, step, j * out_step + i, out_step))
    for i in range(n_rows if whole_rows < n_rows or whole_columns < n_columns else 0):
        for j in range(whole_columns if i < whole_rows else 0, n_columns):
            out[np.uint64(j * out_step + i)] = source[np.uint64(i * step + j)]
