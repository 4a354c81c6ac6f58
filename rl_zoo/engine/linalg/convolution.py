"""The products of a convolution and of its gradients. Tables of offsets lead to each patch."""

import numpy as np

from rl_zoo.engine.jit import F, Indices, Matrix, Table, Vector, inline, inner_kernel
from rl_zoo.engine.linalg.sparse import BLOCK, add_rows, nonzero_bits
from rl_zoo.engine.linalg.tiles import WIDTH, copy_run, multiply_panel, transpose
from rl_zoo.engine.pointers import aligned_scratch, flat

# The entries of a patch that `sparse_filter_gradient` copies at once.
RUN = 8


@inner_kernel
def indexed_products(
    a: Vector, rows: Indices, inner: Indices, b: Vector, b_step: int, out: Vector, out_rows: Indices, width: int,
    mode: int, bias: Vector, floor: F, starts: Table,
) -> None:  # fmt: skip
    """`multiply_panel` for any width, once for each row of `starts`, which says where a, b and out begin."""
    for k in range(len(starts)):
        for column in range(0, width, WIDTH):
            multiply_panel(
                a[starts[k, 0] :], rows, inner, b[starts[k, 1] + column :], b_step, out[starts[k, 2] + column :],
                out_rows, min(WIDTH, width - column), mode, bias[column:], floor,
            )  # fmt: skip


@inline
def _low_bits(count: int) -> np.uint64:
    return ~np.uint64(0) >> np.uint64(BLOCK - count)


@inner_kernel
def sparse_products(
    a: Vector, rows: Indices, b: Vector, out: Matrix, out_rows: Indices, blocks: Table, starts: Indices, bias: Vector,
    floor: F,
) -> None:  # fmt: skip
    """Products that skip the zeros of `a`, for each row of `out`, which holds one image.

    :param blocks: for each, where it begins in a, in b and in out, and how many rows of BLOCK entries it has in b
    :param starts: where each row of `out` begins in `a`
    :param bias: one for each channel, or empty
    """
    masks = np.empty(len(rows), np.uint64)
    for k in range(len(out)):
        sums = out[k]
        for j in range(len(sums)):
            sums[j] = 0
        for m in range(len(blocks)):
            first, block, target, wanted = (
                starts[k] + blocks[m, 0],
                b[blocks[m, 1] :],
                blocks[m, 2],
                _low_bits(blocks[m, 3]),
            )
            for i in range(len(rows)):
                masks[i] = nonzero_bits(a, first + rows[i]) & wanted
            for i in range(len(rows)):
                if masks[i]:
                    add_rows(a, block, sums, first + rows[i], target + out_rows[i], masks[i])
        for i in range(len(out_rows) if len(bias) else 0):
            for j in range(len(bias)):
                value = sums[np.uint64(out_rows[i] + j)] + bias[j]
                sums[np.uint64(out_rows[i] + j)] = floor if value < floor else value


@inner_kernel
def sparse_filter_gradient(x: Vector, corners: Indices, runs: Table, grad: Matrix, out: Matrix) -> None:
    """Skips the zeros of `grad`, which has a row for each corner and a column for each filter.

    :param runs: for each BLOCK entries of a patch, where each RUN of them begins
    :param out: for each of those blocks, BLOCK entries of each filter
    """
    n_filters, sums = grad.shape[1], flat(out)
    for j in range(len(sums)):
        sums[j] = 0
    patches, masks = aligned_scratch((BLOCK + n_filters) * BLOCK), np.empty(n_filters, np.uint64)
    by_filter = patches[BLOCK * BLOCK :]
    for first in range(0, len(corners), BLOCK):
        depth = min(BLOCK, len(corners) - first)
        transpose(flat(grad)[first * n_filters :], n_filters, depth, n_filters, by_filter, BLOCK)
        used = np.uint64(0)
        for i in range(n_filters):
            masks[i] = nonzero_bits(by_filter, i * BLOCK) & _low_bits(depth)
            used |= masks[i]
        for m in range(len(runs) if used else 0):
            for j in range(BLOCK // RUN):
                start = runs[m, j]
                for k in range(depth):
                    copy_run(x, start + corners[np.uint64(first + k)], patches, k * BLOCK + j * RUN, RUN)
            for i in range(n_filters):
                if masks[i]:
                    add_rows(by_filter, patches, sums, i * BLOCK, (m * n_filters + i) * BLOCK, masks[i])
