"""A linear layer that skips the zeros in its input, as half or more of a ReLU layer's outputs are.

Each row's nonzero entries are marked in 64-bit masks. For each set bit, a row of weights is added to sums that stay in
registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rl_zoo.engine.jit import (
    F,
    Matrix,
    Vector,
    inline,
    inner_kernel,
)
from rl_zoo.engine.linalg.tiles import broadcast, copy_run, transpose, vector_at
from rl_zoo.engine.pointers import aligned_scratch, flat

# The bits of a mask, and the side of a block of weights, which fits the first-level cache.
BLOCK = 64
# The cost of a term here, in terms of a tile. It is higher as each product needs a load of its own: 1.2 to 1.4 times,
# measured with AVX2 and with AVX-512.
_COST = 1.4
# Longer rows lie on a page each, where the processor fetches nothing ahead. They are first copied block by block.
_LONG_ROW = 512

_FLOAT, _MASK = ir.FloatType(), ir.IntType(BLOCK)
_ROW = ir.VectorType(_FLOAT, BLOCK)


def _data(context: Any, builder: Any, signature: Any, values: Any, index: int) -> Any:
    return context.make_array(signature.args[index])(context, builder, values[index]).data


@intrinsic
def nonzero_bits(typing_context: Any, x: Any, start: Any) -> Any:
    """A bit for each of BLOCK entries. NaN counts as nonzero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.load(vector_at(builder, _data(context, builder, signature, values, 0), values[1], BLOCK), align=4)
        return builder.bitcast(builder.fcmp_unordered("!=", row, _ROW(None)), _MASK)

    return types.uint64(x, start), generate


@intrinsic
def _count_bits(typing_context: Any, mask: Any) -> Any:
    return types.int64(mask), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def add_rows(typing_context: Any, x: Any, block: Any, sums: Any, start: Any, first: Any, mask: Any) -> Any:
    """For each set bit k, add x[start + k] times row k of `block` to the sums from `first` on. `mask` is not 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, block, sums = (_data(context, builder, signature, values, index) for index in range(3))
        x, sums = builder.gep(x, [values[3]]), vector_at(builder, sums, values[4], BLOCK)
        block = builder.bitcast(block, _ROW.as_pointer())
        before, entry = builder.load(sums, align=4), builder.block
        loop, end = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        mask, total = builder.phi(_MASK), builder.phi(_ROW)
        k = builder.cttz(mask, cgutils.true_bit)
        factor = broadcast(builder, builder.load(builder.gep(x, [k])), BLOCK)
        product = builder.fmul(factor, builder.load(builder.gep(block, [k]), align=4), flags=["contract"])
        after = builder.fadd(total, product, flags=["contract"])
        rest = builder.and_(mask, builder.sub(mask, _MASK(1)))
        for node, initial, later in ((mask, values[5], rest), (total, before, after)):
            node.add_incoming(initial, entry)
            node.add_incoming(later, loop)
        builder.cbranch(builder.icmp_unsigned("!=", rest, _MASK(0)), loop, end)
        builder.position_at_end(end)
        builder.store(after, sums, align=4)
        return context.get_dummy_value()

    return types.void(x, block, sums, start, first, mask), generate


@inline
def has_zeros(x: Matrix) -> bool:
    """Judged by its first row. After most activations there are none."""
    count = 0
    for j in range(x.shape[1]):
        count += x[0, j] == 0
    return count > 0


@inner_kernel
def sparse_linear(
    x: Matrix, weights: Matrix, is_transposed: bool, bias: Vector, floor: np.float32, n_dense: int, out: Matrix
) -> bool:
    """out = max(x @ weights.T + bias, floor), if `x` has enough zeros for that to be quicker than by tiles.

    Returns whether it wrote `out`.

    :param is_transposed: whether `weights` is given as that transpose
    :param bias: may be empty
    :param n_dense: the columns of `x` that tiles would have to read
    """
    (n_rows, n_in), n_out = x.shape, out.shape[1]
    if n_in < BLOCK or not has_zeros(x):
        return False
    x_flat, weights_flat = flat(x), flat(weights)
    masks, n_terms = np.empty((-(-n_in // BLOCK), n_rows), np.uint64), 0
    for i in range(n_rows):
        for index in range(len(masks)):
            # The last block is read from further left, so that it ends with the row.
            overlap = max((index + 1) * BLOCK - n_in, 0)
            masks[index, i] = nonzero_bits(x_flat, i * n_in + index * BLOCK - overlap) >> np.uint64(overlap)
            n_terms += _count_bits(masks[index, i])
    if _COST * n_terms * -(-n_out // BLOCK) * BLOCK > n_rows * n_dense * n_out:
        return False

    row_step, block_step = n_in, BLOCK
    if n_in > _LONG_ROW and n_in % BLOCK == 0:
        packed, row_step, block_step = aligned_scratch(x.size), BLOCK, n_rows * BLOCK
        for i in range(n_rows):
            for index in range(len(masks)):
                copy_run(x_flat, i * n_in + index * BLOCK, packed, index * block_step + i * BLOCK, BLOCK)
        x_flat = packed
    block = aligned_scratch((BLOCK + n_rows) * BLOCK)
    sums = block[BLOCK * BLOCK :]
    for column in range(0, n_out, BLOCK):
        width = min(BLOCK, n_out - column)
        for k in range(BLOCK * BLOCK if width < BLOCK else 0):
            block[k] = 0
        for k in range(n_rows * BLOCK):
            sums[k] = 0
        for index in range(len(masks)):
            start, depth = index * BLOCK, min(BLOCK, n_in - index * BLOCK)
            if is_transposed:
                for k in range(depth):
                    for j in range(width):
                        block[np.uint64(k * BLOCK + j)] = weights[start + k, np.uint64(column + j)]
            else:
                transpose(weights_flat[column * n_in + start :], n_in, width, depth, block, BLOCK)
            for i in range(n_rows):
                if masks[index, i]:
                    add_rows(x_flat, block, sums, i * row_step + index * block_step, i * BLOCK, masks[index, i])
        for i in range(n_rows):
            for j in range(width):
                value = sums[np.uint64(i * BLOCK + j)] + (bias[np.uint64(column + j)] if len(bias) else F(0))
                out[i, np.uint64(column + j)] = floor if value < floor else value
    return True
