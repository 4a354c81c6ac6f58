"""Convolutions and pooling, in any number of dimensions. Results are laid out with the channels last."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl_zoo.compiler.graph import Array
from rl_zoo.compiler.layout import Layout, Shape
from rl_zoo.compiler.loops.nest import Term
from rl_zoo.compiler.loops.plan import fused_loop
from rl_zoo.compiler.rules import sparse_convolution as sparse
from rl_zoo.compiler.rules.indexing import padded, written_at
from rl_zoo.compiler.rules.reductions import first_position
from rl_zoo.compiler.rules.table import require, rule
from rl_zoo.engine.linalg.convolution import indexed_products
from rl_zoo.engine.linalg.matmul import NO_FLOOR
from rl_zoo.engine.linalg.tiles import ADD, ADD_BIAS
from rl_zoo.engine.programs.program import Program, call
from rl_zoo.engine.programs.threads import shares, side_by_side

# Small images are taken together, up to this many positions, which still leaves them in the cache.
_POSITIONS_AT_ONCE = 512
_ZERO = np.zeros(1, np.float32)
Sizes = Sequence[int]


def per_dimension(sizes: Sizes, rank: int) -> Shape:
    return tuple(sizes) * (rank // len(sizes))


def windows_of(layout: Layout, kernel: Sizes, stride: Sizes, dilation: Sizes) -> Layout:
    """Its last dimensions become the windows' positions, and as many more follow for the entries of each."""
    rank = len(kernel)
    sizes, steps = layout.shape[-rank:], layout.strides[-rank:]
    stride, dilation = per_dimension(stride, rank), per_dimension(dilation, rank)
    counts = [(n - d * (k - 1) - 1) // s + 1 for n, k, s, d in zip(sizes, kernel, stride, dilation, strict=True)]
    strides = (*layout.strides[:-rank], *map(int.__mul__, steps, stride), *map(int.__mul__, steps, dilation))
    return Layout.of((*layout.shape[:-rank], *counts, *kernel), strides, layout.offset)


def _zeroing(array: np.ndarray) -> Program:
    terms = [Term("load", "float32", (), 0), Term("store", "float32", (0,), 1)]
    return fused_loop(array.shape, terms, [_ZERO.ctypes.data, array.ctypes.data], [(0,), (1,)], "")


class _Patches(NamedTuple):
    """Where the patches of a padded input lie, for a few images at once."""

    counts: Shape  # Of the positions in one image.
    corners: np.ndarray
    entries: np.ndarray  # From a corner, for one group of channels, with the channels last.
    # A row for each set of images and each group: where they begin in the input, in the filters and in the output.
    starts: np.ndarray

    @classmethod
    def of(cls, layout: Layout, weights: Shape, stride: Sizes, dilation: Sizes) -> "_Patches":
        (n, n_channels, *_), (n_filters, group_size, *kernel), rank = layout.shape, weights, len(weights) - 2
        windows, groups = windows_of(layout._replace(offset=0), kernel, stride, dilation), n_channels // group_size
        counts = windows.shape[2 : 2 + rank]
        together = max(
            k for k in range(1, n + 1) if k == 1 or (n % k == 0 and k * math.prod(counts) <= _POSITIONS_AT_ONCE)
        )
        together = 1 if n <= 16 and math.prod(counts) >= 32 else together
        chosen = windows.sliced(0, 0, together).sliced(1, 0, group_size)
        corners, entries = (part.positions() for part in sparse.corners_and_patch(chosen))
        by_images = np.outer(range(n // together), (together * layout.strides[0], 0, len(corners) * n_filters))
        by_group = np.outer(range(groups), (group_size * layout.strides[1], n_filters // groups, n_filters // groups))
        return cls(counts, corners, entries, by_images[:, None] + by_group)


@rule("convolution")
def _convolution(
    x: Array, weights: Array, bias: Array | None, stride: Sizes, padding: Sizes, dilation: Sizes, is_transposed: bool,
    output_padding: Sizes, groups: int,
) -> Array:  # fmt: skip
    require(not is_transposed and x.dtype == "float32")
    n_filters, rank, skips_zeros = weights.shape[0], x.ndim - 2, groups == 1 and sparse.has_zeros(x)
    x = padded(x, per_dimension(padding, rank), per_dimension(padding, rank))
    own_bias = bias if bias is not None and groups == 1 else x.graph.constant(np.zeros(n_filters), "float32")
    windows = windows_of(x.layout, weights.shape[2:], stride, dilation)
    if skips_zeros and (y := sparse.forward(x, windows, weights, own_bias.contiguous())):
        return y.move(-1, 1)
    counts, corners, entries, starts = _Patches.of(x.layout, weights.shape, stride, dilation)

    def bind(x: np.ndarray, filters: np.ndarray, bias: np.ndarray, out: np.ndarray, floor: np.float32) -> Program:
        out_rows, width = np.arange(len(corners)) * n_filters, n_filters // groups
        operands = (x, corners, entries, filters, n_filters, out, out_rows, width, ADD_BIAS, bias, floor)
        parts = shares(len(starts), out.size * len(entries))
        return side_by_side([call(indexed_products, *operands, starts[k].reshape(-1, 3)) for k in parts])

    inputs = [x, weights.permute(*range(2, 2 + rank), 1, 0).copy(), own_bias.contiguous()]
    name, result = ("convolution", *stride, *dilation), ((x.shape[0], *counts, n_filters), "float32")
    y = x.graph.call(name, bind, inputs, [result], floor=-math.inf)[0].move(-1, 1)
    return y if bias is None or groups == 1 else y + bias.reshape(n_filters, *[1] * rank)


def _gradient_at_weights(
    grad: Array, x: Array, shape: Shape, stride: Sizes, dilation: Sizes, skips_zeros: bool
) -> Array:
    if skips_zeros and (
        found := sparse.gradient_at_weights(grad, windows_of(x.layout, shape[2:], stride, dilation), x)
    ):
        return found
    _, corners, entries, starts = _Patches.of(x.layout, shape, stride, dilation)
    n_filters, width, work = shape[0], shape[0] // starts.shape[1], grad.layout.size * len(entries)
    starts = np.ascontiguousarray(starts.reshape(-1, 3)[:, [0, 2, 1]])

    def bind(x: np.ndarray, grad: np.ndarray, out: np.ndarray) -> Program:
        rows, rest = np.arange(len(entries)) * n_filters, (width, ADD, out, NO_FLOOR, starts)
        jobs = [
            call(indexed_products, x, entries[k], corners, grad, n_filters, out, rows[k], *rest)
            for k in shares(len(entries), work)
        ]
        return Program(_zeroing(out), side_by_side(jobs))

    result = ((*shape[2:], shape[1], n_filters), "float32")
    (out,) = x.graph.call(("at weights", shape, *stride, *dilation), bind, [x, grad], [result])
    return out.permute(-1, -2, *range(len(shape) - 2))


def _gradient_at_input(
    grad: Array, weights: Array, shape: Shape, stride: Sizes, dilation: Sizes, skips_zeros: bool
) -> Array:
    """:param shape: that of the padded input"""
    (n_filters, group_size, *kernel), rank = weights.shape, len(shape) - 2
    layout, groups = Layout.dense(shape, [0, *range(2, 2 + rank), 1]), shape[1] // group_size
    windows = windows_of(layout, kernel, stride, dilation)
    if skips_zeros and (found := sparse.gradient_at_input(grad, windows, weights, layout.size)):
        return found.viewed(layout)
    _, corners, entries, starts = _Patches.of(layout, weights.shape, stride, dilation)
    # The entries of a patch that lie side by side are one row of a product.
    has_long_runs = groups == 1 and dilation[-1] == 1
    run, order = group_size * (kernel[-1] if has_long_runs else 1), [*range(2, 2 + rank), 1]
    order.insert(-1 - has_long_runs, 0)
    by_run = [(0, k * n_filters * run, first) for k, first in enumerate(entries[::run])]
    starts, work = (starts[..., ::-1] * (1, run, 1))[:, :, None] + np.array(by_run), grad.layout.size * len(entries)

    def bind(grad: np.ndarray, filters: np.ndarray, out: np.ndarray) -> Program:
        rows, inner = np.arange(len(corners)) * n_filters, np.arange(n_filters // groups)
        operands = (grad, rows, inner, filters, run, out, corners, run, ADD, out, NO_FLOOR)
        jobs = [call(indexed_products, *operands, starts[k].reshape(-1, 3)) for k in shares(len(starts), work)]
        return Program(_zeroing(out), side_by_side(jobs))

    name, inputs = ("at input", shape, *stride, *dilation), [grad, weights.permute(*order).copy()]
    return grad.graph.call(name, bind, inputs, [((layout.size,), "float32")])[0].viewed(layout)


@rule("convolution_backward")
def _convolution_backward(
    grad: Array, x: Array, weights: Array, bias_shape: object, stride: Sizes, padding: Sizes, dilation: Sizes,
    is_transposed: bool, *_: object,
) -> tuple[Array, ...]:  # fmt: skip
    require(not is_transposed and x.dtype == "float32")
    skips_zeros = sparse.has_zeros(grad) and weights.shape[1] == x.shape[1]
    padding, grad = per_dimension(padding, x.ndim - 2), grad.move(1, -1).copy()
    x, margins = padded(x, padding, padding), [-size for size in padding]
    return (
        padded(_gradient_at_input(grad, weights, x.shape, stride, dilation, skips_zeros), margins, margins),
        _gradient_at_weights(grad, x, weights.shape, stride, dilation, skips_zeros),
        grad.sum(range(grad.ndim - 1)),
    )


def _pooled(x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, fill: float) -> Array:
    x = padded(x, per_dimension(padding, 2), per_dimension(padding, 2), fill)
    return x.viewed(windows_of(x.layout, per_dimension(kernel, 2), stride or kernel, dilation))


def _spread_over(x: Array, grad: Array, positions: Array) -> Array:
    """Zeros in the shape of `x`, with each of `grad` added at its position in its own channel."""
    strides = (*Layout.dense(x.shape).strides[:-2], *[0] * (positions.ndim - x.ndim + 2))
    zeros = x.graph.constant(0, x.dtype).expand(x.shape)
    return written_at(zeros, Layout.of(positions.shape, strides), positions, grad, "add")


def _positions_in_channel(x: Array) -> Array:
    return x.graph.positions(Layout.dense(x.shape[-2:]).expanded(x.shape))


@rule("max_pool2d_with_indices")
def _max_pool(
    x: Array, kernel: Sizes, stride: Sizes = (), padding: Sizes = (0,), dilation: Sizes = (1,), ceil_mode: bool = False
) -> tuple[Array, Array]:
    require(not ceil_mode)
    windows = _pooled(x, kernel, stride, padding, dilation, -math.inf)
    positions = _pooled(_positions_in_channel(x), kernel, stride, padding, dilation, 2**31 - 1)
    highest = windows.reduce("maximum", (-2, -1))
    return highest, first_position(windows, highest, positions, (-2, -1))


@rule("max_pool2d_with_indices_backward")
def _max_pool_backward(grad: Array, x: Array, *rest: Array) -> Array:
    return _spread_over(x, grad, rest[-1].checked(math.prod(x.shape[-2:])))


@rule("avg_pool2d")
def _mean_pool(
    x: Array, kernel: Sizes, stride: Sizes = (), padding: Sizes = (0,), ceil_mode: bool = False,
    counts_padding: bool = True, divisor: int | None = None,
) -> Array:  # fmt: skip
    require(not (ceil_mode or any(padding) or divisor))
    return _pooled(x, kernel, stride, padding, (1,), 0).mean((-2, -1))


@rule("avg_pool2d_backward")
def _mean_pool_backward(
    grad: Array, x: Array, kernel: Sizes, stride: Sizes, padding: Sizes, ceil_mode: bool, counts_padding: bool,
    divisor: int | None,
) -> Array:  # fmt: skip
    require(not (ceil_mode or any(padding) or divisor))
    positions = _pooled(_positions_in_channel(x), kernel, stride, padding, (1,), 0)
    return _spread_over(x, grad.reshape(*grad.shape, 1, 1) / math.prod(positions.shape[-2:]), positions)
