"""Matrix products: by register tiles on x86, and by BLAS elsewhere.

At the sizes of a policy, BLAS spends much of its time packing operands, is slow on narrow layers, and can't add the
bias and apply ReLU on the way. All matrices are C-ordered float32, and `sgemm` is the address of BLAS's routine, or 0
to use tiles.
"""

import numpy as np

from rl_zoo.engine.jit import (
    F,
    Indices,
    Matrix,
    Vector,
    inner_kernel,
)
from rl_zoo.engine.linalg.blas import blas_matmul, sgemm_address
from rl_zoo.engine.linalg.dots import dots
from rl_zoo.engine.linalg.sparse import BLOCK, has_zeros, sparse_linear
from rl_zoo.engine.linalg.tiles import (
    ADD,
    ADD_BIAS,
    ROWS,
    STORE,
    TILES_ARE_FAST,
    WIDTH,
    copy_run,
    multiply_panel,
    transpose,
)
from rl_zoo.engine.pointers import aligned_scratch, flat, indices, vector

NO_FLOOR = F(-np.inf)
ALL_LIVE = np.zeros(1, np.int64)

# A panel of the right-hand matrix this deep fits the first-level cache.
_MAX_DEPTH = 400
# Up to this many rows or columns, plain dot products beat a mostly empty tile.
_NARROW = 4


def preferred_sgemm() -> int:
    return 0 if TILES_ARE_FAST else sgemm_address()


@inner_kernel
def _offsets(chosen: Indices, count: int, step: int) -> Indices:
    """`step` times each of `chosen`, or if that is empty, times each number below `count`."""
    table = np.empty(len(chosen) or count, np.int64)
    for i in range(len(table)):
        table[i] = step * (chosen[i] if len(chosen) else i)
    return table


@inner_kernel
def _tiled(
    a: Matrix, transpose_a: bool, b: Matrix, transpose_b: bool, out: Matrix, bias: Vector,
    floor: np.float32, only_rows: Indices, only_terms: Indices,
) -> None:  # fmt: skip
    """
    :param only_rows: unless empty, the rows of `out` to write
    :param only_terms: unless empty, the rows of `b` to sum over. It is then not transposed.
    """
    n_rows, n_columns = out.shape
    n_inner = a.size // n_rows
    a_flat, b_flat, out_flat = flat(a), flat(b), flat(out)
    rows, out_rows = _offsets(only_rows, n_rows, 1 if transpose_a else n_inner), _offsets(only_rows, n_rows, n_columns)
    inner = _offsets(only_terms, n_inner, n_rows if transpose_a else 1)
    b_rows = _offsets(only_terms, n_inner, n_columns)
    n_inner = len(inner)
    n_blocks = -(-n_inner // _MAX_DEPTH)
    block = -(-n_inner // n_blocks)
    panel = aligned_scratch(block * WIDTH)
    for start in range(0, n_inner, block):
        depth = min(block, n_inner - start)
        mode = ADD if start else ADD_BIAS if len(bias) else STORE
        for column in range(0, n_columns, WIDTH):
            width, right, step = min(WIDTH, n_columns - column), panel, WIDTH
            for k in range(depth * WIDTH if width < WIDTH else 0):
                panel[k] = 0
            if transpose_b:
                transpose(b_flat[column * n_inner + start :], n_inner, width, depth, panel, step)
            elif width < WIDTH:
                for k in range(depth):
                    for j in range(width):
                        panel[k * WIDTH + j] = b_flat[b_rows[start + k] + column + j]
            elif (n_columns <= 64 or n_rows <= ROWS) and not len(only_terms):
                right, step = b_flat[start * n_columns + column :], n_columns
            else:
                for k in range(depth):
                    copy_run(b_flat, b_rows[start + k] + column, panel, k * WIDTH, WIDTH)
            multiply_panel(
                a_flat, rows, inner[start : start + depth], right, step, out_flat[column:], out_rows, width, mode,
                bias[column:], floor if start + depth == n_inner else NO_FLOOR,
            )  # fmt: skip


@inner_kernel
def _transposed(source: Matrix, out: Matrix) -> Matrix:
    n_rows, n_columns = source.shape
    transpose(flat(source), n_columns, n_rows, n_columns, flat(out), n_rows)
    return out


@inner_kernel
def transposed(source: Matrix, out: Matrix) -> None:
    _transposed(source, out)


@inner_kernel
def find_live_columns(a: Matrix, scratch: Vector, live: Indices) -> None:
    """Count and then list those that are not all zero. Behind a ReLU, that is often half of a wide layer's."""
    for j in range(len(scratch)):
        scratch[j] = 0
    for i in range(len(a)):
        for j in range(len(scratch)):
            scratch[j] += abs(a[i, j])
    count = 0
    for j in range(len(scratch)):
        live[count + 1] = j
        count += np.int64(scratch[j] != 0)
    live[0] = 0 if count == len(scratch) else count


@inner_kernel
def matmul(sgemm: int, a: Matrix, transpose_a: bool, b: Matrix, transpose_b: bool, out: Matrix, live: Indices) -> None:
    """out = a @ b, each transposed if asked.

    :param live: what `find_live_columns` has found of `a`, as given, or a single 0
    """
    live = live[1 : live[0] + 1]
    n_rows, n_columns = out.shape
    no_bias, every = vector(0, 0), indices(0, 0)
    if sgemm:
        blas_matmul(sgemm, a, transpose_a, b, transpose_b, out)
    elif not transpose_a and (n_columns <= _NARROW or (transpose_b and n_rows <= _NARROW)):
        dots(a, b if transpose_b else _transposed(b, np.empty((n_columns, len(b)), F)), out)
    elif not transpose_a:
        if not transpose_b and sparse_linear(a, b, True, no_bias, NO_FLOOR, len(live) or len(b), out):
            return
        _tiled(a, transpose_a, b, transpose_b, out, no_bias, NO_FLOOR, every, every if transpose_b else live)
    elif n_columns < WIDTH <= n_rows:
        # A first layer's gradient is narrow, but its transpose is wide.
        flipped = np.empty((n_columns, n_rows), F)
        _tiled(b, not transpose_b, a, not transpose_a, flipped, no_bias, NO_FLOOR, every, every)
        _transposed(flipped, out)
    else:
        # Read down their columns, long rows would push each other out of the cache.
        may_skip = not transpose_b and min(len(a), n_columns) >= BLOCK and has_zeros(a)
        is_copied = may_skip or min(n_rows, n_columns) > 64
        left = _transposed(a, np.empty((n_rows, len(a)), F)) if is_copied else a
        if may_skip and sparse_linear(left, b, True, no_bias, NO_FLOOR, len(a) * (len(live) or n_rows) // n_rows, out):
            return
        out_flat = flat(out)
        for k in range(out.size if len(live) else 0):
            out_flat[k] = 0
        _tiled(left, not is_copied, b, transpose_b, out, no_bias, NO_FLOOR, live, every)


@inner_kernel
def linear(sgemm: int, x: Matrix, weights: Matrix, bias: Vector, floor: np.float32, out: Matrix) -> None:
    """out = max(x @ weights.T + bias, floor)."""
    every = indices(0, 0)
    if not sgemm and min(out.shape[0], out.shape[1]) > _NARROW:
        if not sparse_linear(x, weights, False, bias, floor, x.shape[1], out):
            _tiled(x, False, weights, True, out, bias, floor, every, every)
        return
    if sgemm:
        blas_matmul(sgemm, x, False, weights, True, out)
    else:
        dots(x, weights, out)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            value = out[i, j] + bias[j]
            out[i, j] = floor if value < floor else value
