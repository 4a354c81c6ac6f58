"""Matrix products: small ones by a tile held in vector registers, the rest by BLAS.

At the sizes of a default policy, BLAS spends much of its time packing operands, and MKL leaves AMD's AVX-512 unused.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rl_zoo.engine.blas import blas_matmul
from rl_zoo.engine.jit import kernel

# A tile of 4 rows takes 16 of AVX-512's 32 registers. With narrower ones it would spill, and BLAS is quicker.
_FEATURES = numba.config.CPU_FEATURES or ("" if numba.config.CPU_NAME else binding.get_host_cpu_features().flatten())  # type: ignore[attr-defined]
_HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES
_LANES, _VECTORS = 16, 4
_WIDTH = _LANES * _VECTORS
# Past this size the right-hand matrix leaves the first-level cache, where packing starts to pay.
_MAX_RIGHT_SIZE = 256 * 64
_MIN_ROWS_TO_TRANSPOSE = 32


def _tile_of(n_rows: int) -> Any:
    @intrinsic
    def tile(typing_context: Any, a: Any, b: Any, out: Any, layout: Any) -> Any:
        """Fill `n_rows` by 64 entries of `out`. `layout` is as `_tiled` unpacks it, after the first row and column."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a, b, out = (context.make_array(signature.args[i])(context, builder, values[i]).data for i in range(3))
            row, column, inner, a_row_step, a_inner_step, width = cgutils.unpack_tuple(builder, values[3])
            vector = ir.VectorType(ir.FloatType(), _LANES)
            first_lane = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None)
            rows = [builder.add(row, row.type(i)) for i in range(n_rows)]
            sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(_VECTORS)] for _ in rows]

            def vectors(data: Any, index: Any) -> list[Any]:
                start = builder.add(builder.mul(index, width), column)
                offsets = (builder.add(start, start.type(j * _LANES)) for j in range(_VECTORS))
                return [builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()) for offset in offsets]

            with cgutils.for_range(builder, inner) as loop:
                right = [builder.load(pointer, align=4) for pointer in vectors(b, loop.index)]
                for index, totals in zip(rows, sums, strict=True):
                    offset = builder.add(builder.mul(index, a_row_step), builder.mul(loop.index, a_inner_step))
                    left = builder.insert_element(vector(None), builder.load(builder.gep(a, [offset])), row.type(0))
                    left = builder.shuffle_vector(left, left, first_lane)
                    for part, total in zip(right, totals, strict=True):
                        product = builder.fmul(left, part, flags=["contract"])
                        builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
            for index, totals in zip(rows, sums, strict=True):
                for pointer, total in zip(vectors(out, index), totals, strict=True):
                    builder.store(builder.load(total), pointer, align=4)
            return context.get_dummy_value()

        return types.void(a, b, out, layout), generate

    return tile


_four_rows, _one_row = _tile_of(4), _tile_of(1)


@kernel
def _tiled(a: np.ndarray, transpose_a: bool, b: np.ndarray, out: np.ndarray) -> None:
    n_rows, width = out.shape
    inner = b.shape[0]
    layout = (inner, 1 if transpose_a else inner, n_rows if transpose_a else 1, width)
    for column in range(0, width, _WIDTH):
        for row in range(0, n_rows - 3, 4):
            _four_rows(a, b, out, (row, column) + layout)  # noqa: RUF005
        for row in range(n_rows - n_rows % 4, n_rows):
            _one_row(a, b, out, (row, column) + layout)  # noqa: RUF005


@kernel
def _transpose(source: np.ndarray, out: np.ndarray) -> np.ndarray:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = source[j, i]
    return out


@kernel
def matmul(sgemm: int, a: np.ndarray, transpose_a: bool, b: np.ndarray, transpose_b: bool, out: np.ndarray) -> None:
    """out = a @ b, each transposed if asked. All three are C-ordered float32 matrices."""
    n_rows, width = out.shape
    if _HAS_WIDE_REGISTERS and width % _WIDTH == 0 and b.size <= _MAX_RIGHT_SIZE:
        if not transpose_b:
            return _tiled(a, transpose_a, b, out)
        if n_rows >= _MIN_ROWS_TO_TRANSPOSE:
            return _tiled(a, transpose_a, _transpose(b, np.empty((b.shape[1], width), np.float32)), out)
    elif _HAS_WIDE_REGISTERS and transpose_a and n_rows % _WIDTH == 0 and a.size <= _MAX_RIGHT_SIZE:
        # A first layer's gradient is narrow, but its transpose is wide.
        flipped = np.empty((width, n_rows), np.float32)
        _tiled(b, not transpose_b, a, flipped)
        _transpose(flipped, out)
        return None
    return blas_matmul(sgemm, a, transpose_a, b, transpose_b, out)
