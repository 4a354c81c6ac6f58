"""Dot products, eight at a time, for matrices with too few rows or columns to fill a tile."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rl_zoo.engine.jit import F, Matrix, inner_kernel
from rl_zoo.engine.linalg.tiles import shuffle, vector_at
from rl_zoo.engine.pointers import flat

_LANES = 8
_VECTOR, _MASK = ir.VectorType(ir.FloatType(), _LANES), ir.VectorType(ir.IntType(1), _LANES)


def _masked_load(builder: Any, pointer: Any, mask: Any) -> Any:
    alignment = ir.IntType(32)(4)
    kind = ir.FunctionType(_VECTOR, [pointer.type, alignment.type, _MASK, _VECTOR])
    load = cgutils.get_or_insert_function(builder.module, kind, "llvm.masked.load.v8f32.p0")
    return builder.call(load, [pointer, alignment, mask, _VECTOR(None)])


def _sum_each(builder: Any, vectors: list[Any]) -> Any:
    """A vector of the eight vectors' sums. The first two rounds stay within its halves, which is quicker."""
    evens = [0, 2, 8, 10, 4, 6, 12, 14]
    for first, shift in ((evens, 1), (evens, 1), ([0, 1, 2, 3, 8, 9, 10, 11], 4)):
        orders = (first, [lane + shift for lane in first])
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [builder.fadd(*(shuffle(builder, *pair, order) for order in orders)) for pair in pairs]
    return vectors[0]


@intrinsic
def _eight_dots(typing_context: Any, one: Any, many: Any, out: Any, layout: Any) -> Any:
    """Of a row of `one` with eight rows of `many`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        one, many, out = (context.make_array(signature.args[i])(context, builder, values[i]).data for i in range(3))
        start, first, length, out_start, out_step = cgutils.unpack_tuple(builder, values[3])
        index = length.type
        rows = [builder.gep(many, [builder.add(first, builder.mul(length, index(row)))]) for row in range(_LANES)]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in rows]

        def add_products(column: Any, load: Any) -> None:
            factor = load(vector_at(builder, one, builder.add(start, column), _LANES))
            for row, total in zip(rows, sums, strict=True):
                product = builder.fmul(factor, load(vector_at(builder, row, column, _LANES)), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)

        rest = builder.and_(length, index(_LANES - 1))
        whole = builder.sub(length, rest)
        with cgutils.for_range_slice(builder, index(0), whole, index(_LANES)) as (column, _):
            add_products(column, lambda pointer: builder.load(pointer, align=4))
        with builder.if_then(builder.icmp_signed(">", rest, index(0))):
            bits = builder.trunc(builder.sub(builder.shl(index(1), rest), index(1)), ir.IntType(_LANES))
            add_products(whole, lambda pointer: _masked_load(builder, pointer, builder.bitcast(bits, _MASK)))
        result = _sum_each(builder, [builder.load(total) for total in sums])
        with builder.if_else(builder.icmp_signed("==", out_step, index(1))) as (side_by_side, apart):
            with side_by_side:
                builder.store(result, vector_at(builder, out, out_start, _LANES), align=4)
            with apart:
                for lane in range(_LANES):
                    target = builder.gep(out, [builder.add(out_start, builder.mul(out_step, index(lane)))])
                    builder.store(builder.extract_element(result, ir.IntType(32)(lane)), target)
        return context.get_dummy_value()

    return types.void(one, many, out, layout), generate


@inner_kernel
def dots(a: Matrix, b: Matrix, out: Matrix) -> None:
    """out = a @ b.T"""
    length, is_wide = a.shape[1], len(b) >= len(a)
    few, many = (a, b) if is_wide else (b, a)
    few_step, many_step = (len(b), 1) if is_wide else (1, len(b))
    few_flat, many_flat, out_flat, whole = flat(few), flat(many), flat(out), len(many) - len(many) % _LANES
    for j in range(0, whole, _LANES):
        for i in range(len(few)):
            layout = (i * length, j * length, length, i * few_step + j * many_step, many_step)
            _eight_dots(few_flat, many_flat, out_flat, layout)
    for j in range(whole, len(many)):
        for i in range(len(few)):
            total = F(0)
            for k in range(length):
                total += few[i, k] * many[j, k]
            out_flat[i * few_step + j * many_step] = total
