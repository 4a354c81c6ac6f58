"""Operations that move entries: joining, padding, and reading or writing at indices."""

import itertools
from collections.abc import Sequence

from rl_zoo.compiler.graph import Array, Operand, Write, broadcast_shapes
from rl_zoo.compiler.layout import Layout
from rl_zoo.compiler.rules.table import RULES, require, rule


@rule("cat")
def concatenate(parts: Sequence[Array], dim: int = 0) -> Array:
    if len(parts := [part for part in parts if part.layout.size]) == 1:
        return parts[0]
    shape, ends = list(parts[0].shape), list(itertools.accumulate(part.shape[dim] for part in parts))
    shape[dim] = ends[-1]
    layout, dtype = Layout.dense(shape), parts[0].graph.common_dtype(parts)
    writes = [
        Write(layout.sliced(dim, end - part.shape[dim], part.shape[dim]), part.cast(dtype))
        for part, end in zip(parts, ends, strict=True)
    ]
    return parts[0].graph.filled(dtype, layout, writes)


def _placed(x: Array, whole: Layout, place: Layout, fill: float = 0) -> Array:
    """An array with `x` in one place, and `fill` in all the others."""
    if place.size == whole.size:
        return x
    background = Write(whole, x.graph.constant(fill, x.dtype).expand(whole.shape))
    return x.graph.filled(x.dtype, whole, [background, Write(place, x)])


def padded(x: Array, before: Sequence[int], after: Sequence[int], fill: float = 0) -> Array:
    """:param before: for each of the last dimensions"""
    before, after = ([0] * (x.ndim - len(sizes)) + list(sizes) for sizes in (before, after))
    for k, (first, last) in enumerate(zip(before, after, strict=True)):
        x = x.narrow(k, max(-first, 0), x.shape[k] + min(first, 0) + min(last, 0))
    shape = [size + max(first, 0) + max(last, 0) for size, first, last in zip(x.shape, before, after, strict=True)]
    whole = Layout.dense(shape, x.layout.order())
    offset = sum(max(first, 0) * stride for first, stride in zip(before, whole.strides, strict=True))
    return _placed(x, whole, Layout.of(x.shape, whole.strides, offset), fill)


@rule("slice_backward")
def _slice_backward(grad: Array, shape: Sequence[int], dim: int, start: int, end: int, step: int) -> Array:
    whole = Layout.dense(shape)
    strides, first = list(whole.strides), slice(start, end).indices(shape[dim])[0]
    strides[dim] *= step
    return _placed(grad, whole, Layout.of(grad.shape, strides, first * whole.strides[dim]))


@rule("select_backward")
def _select_backward(grad: Array, shape: Sequence[int], dim: int, index: int) -> Array:
    # A comparison fuses with the sum of the other parts' gradients.
    spread = grad.unsqueeze(dim).expand(shape)
    return spread.indices(dim).cast("int32").equals(index % shape[dim]).where(spread, 0)


def _along(layout: Layout, dim: int, index: Array, is_safe: bool) -> tuple[Layout, Array]:
    """Where the entries would be if each index were 0, and how far its index moves each."""
    strides = list(layout.strides)
    stride, strides[dim] = strides[dim], 0
    return Layout.of(index.shape, strides, layout.offset), (
        index if is_safe else index.checked(layout.shape[dim])
    ) * stride


@rule("gather")
def gather(x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    require(x.ndim)
    layout, distances = _along(x.layout, dim, index, is_safe=False)
    return x.viewed(layout).shifted(distances)


def written_at(x: Array, place: Layout, distances: Array, values: Array, combine: str) -> Array:
    """A contiguous copy of `x`, with `values` at so much beyond each entry of `place`."""
    whole, shape = Layout.dense(x.shape), place.shape
    at_indices = Write(place, values.cast(x.dtype).expand(shape), combine, distances.expand(shape))
    return x.graph.filled(x.dtype, whole, [Write(whole, x), at_indices])


@rule("scatter")
def scatter(x: Array, dim: int, index: Array, values: Operand, combine: str = "", is_safe: bool = False) -> Array:
    require(x.ndim)
    if isinstance(values, Array):
        values = values.viewed(Layout.of(index.shape, values.layout.strides, values.layout.offset))
    else:
        values = x.graph.constant(values, x.dtype)
    if index.shape[dim] == 1 and index.layout.size * x.shape[dim] == x.layout.size:
        # With one index for each row, a comparison does, which fuses with what follows.
        is_chosen = x.indices(dim).cast("int32").equals(index.checked(x.shape[dim]).cast("int32"))
        return is_chosen.where(x + values if combine else values, x)
    return written_at(x, *_along(Layout.dense(x.shape), dim, index, is_safe), values, combine)


def _indexed(layout: Layout, indices: Sequence[Array | None]) -> tuple[Layout, Array]:
    """As `_along`, by numpy's rules for arrays of indices."""
    given = {k: index for k, index in enumerate(indices) if index is not None}
    require(all(index.dtype in ("int64", "int32") for index in given.values()))
    moves = [
        (index < 0).where(index + layout.shape[k], index).checked(layout.shape[k]) * layout.strides[k]
        for k, index in given.items()
    ]
    inner = broadcast_shapes([move.shape for move in moves])
    others = [k for k in range(len(layout.shape)) if k not in given]
    first = min(given) if max(given) - min(given) == len(given) - 1 else 0
    shape, strides = [layout.shape[k] for k in others], [layout.strides[k] for k in others]
    shape[first:first], strides[first:first] = inner, [0] * len(inner)
    distances = sum(moves[1:], moves[0]).expand(inner).reshape(*inner, *[1] * (len(others) - first))
    return Layout.of(shape, strides, layout.offset), distances


@rule("index")
def index_with(x: Array, indices: Sequence[Array | None]) -> Array:
    layout, distances = _indexed(x.layout, indices)
    return x.viewed(layout).shifted(distances)


@rule("index_put", "_index_put_impl")
def _put(
    x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False, unsafe: bool = False
) -> Array:
    if len(indices) == 1 and (mask := indices[0]) and mask.dtype == "bool" and values.layout.size == 1:
        values, mask = values.reshape(), mask.reshape(*mask.shape, *[1] * (x.ndim - mask.ndim))
        return mask.where(x + values if accumulate else values, x)
    return written_at(x, *_indexed(Layout.dense(x.shape), indices), values, "add" * accumulate)


@rule("embedding_dense_backward")
def _embedding_backward(grad: Array, indices: Array, n_rows: int, padding: int, scales_by_frequency: bool) -> Array:
    require(not scales_by_frequency)
    zeros = grad.graph.constant(0, grad.dtype).expand((n_rows, grad.shape[-1]))
    return _put(zeros, [indices], indices.equals(padding).unsqueeze(-1).where(0, grad) if padding >= 0 else grad, True)


@rule("flip")
def _flip(x: Array, dims: Sequence[int]) -> Array:
    for dim in dims:
        x = gather(x, dim, x.shape[dim] - 1 - x.indices(dim))
    return x


@rule("repeat")
def _repeat(x: Array, counts: Sequence[int]) -> Array:
    x = x.reshape(*[1] * (len(counts) - x.ndim), *x.shape)
    shape, strides = zip(counts, x.shape, strict=True), ((0, stride) for stride in x.layout.strides)
    return x.viewed(Layout.of([*itertools.chain(*shape)], [*itertools.chain(*strides)], x.layout.offset)).copy()


RULES.update(
    stack=lambda parts, dim=0: concatenate([part.unsqueeze(dim) for part in parts], dim),
    constant_pad_nd=lambda x, sizes, value=0: padded(x, sizes[-2::-2], sizes[::-2], value),
    scatter_add=lambda x, dim, index, values: scatter(x, dim, index, values, "add"),
    index_select=lambda x, dim, index: index_with(x, [*[None] * (dim % x.ndim), index.checked(x.shape[dim])]),
    index_add=lambda x, dim, index, values, alpha=1: _put(x, [*[None] * (dim % x.ndim), index], values * alpha, True),
    embedding=lambda table, indices, *_: index_with(table, [indices.checked(table.shape[0])]),
    tril=lambda x, diagonal=0: (x.indices(-1) - x.indices(-2) <= diagonal).where(x, 0),
    triu=lambda x, diagonal=0: (x.indices(-1) - x.indices(-2) >= diagonal).where(x, 0),
)
