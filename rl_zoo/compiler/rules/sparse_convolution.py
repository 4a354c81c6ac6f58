"""A convolution behind a ReLU, and the gradients of one before a ReLU, without the terms that the ReLU made zero.

Half of them are zero in a new network, and most in a trained one. Each function returns None for sizes that the kernels
don't take. `windows` is the layout of the input as (images, channels, positions..., entries of a window...).
"""

import math

import numpy as np

from rl_zoo.compiler.graph import Array
from rl_zoo.compiler.layout import Layout
from rl_zoo.engine.linalg.convolution import RUN, sparse_filter_gradient, sparse_products
from rl_zoo.engine.linalg.matmul import NO_FLOOR
from rl_zoo.engine.linalg.sparse import BLOCK
from rl_zoo.engine.programs.program import Program, call
from rl_zoo.engine.programs.threads import shares, side_by_side


def has_zeros(array: Array) -> bool:
    """Whether it is the result of a ReLU, or a gradient that has passed one."""
    return array.node.op in ("maximum", "where") and any(part.node.is_zero for part in array.node.inputs)


def corners_and_patch(windows: Layout) -> tuple[Layout, Layout]:
    """The corners of the patches by image and position, and the entries of one patch with the channels last."""
    rank = len(windows.shape) // 2 - 1
    windows = windows._replace(offset=0)
    return windows.permuted([0, *range(2, 2 + rank)]), windows.permuted([*range(2 + rank, 2 + 2 * rank), 1])


def _run_length(entries: np.ndarray) -> int:
    """The most that divides them into runs which each lie in one piece."""
    return int(np.gcd.reduce([len(entries), *(np.flatnonzero(np.diff(entries) != 1) + 1)]))


def _is_tiny(corners: Layout) -> bool:
    """Whether an image has too few positions to pay for bringing a block of weights into the cache."""
    return math.prod(corners.shape[1:]) < 8


def _products(
    a: np.ndarray, rows: np.ndarray, b: np.ndarray, out: np.ndarray, out_rows: np.ndarray, blocks: np.ndarray,
    starts: np.ndarray, bias: np.ndarray, floor: np.float32,
) -> Program:  # fmt: skip
    images, work = out.reshape(len(starts), -1), len(starts) * len(rows) * BLOCK * int(blocks[:, 3].sum())
    return side_by_side([
        call(sparse_products, a, rows, b, images[k], out_rows, blocks, starts[k], bias, floor)
        for k in shares(len(starts), work)
    ])  # fmt: skip


def forward(x: Array, windows: Layout, weights: Array, bias: Array) -> Array | None:
    corners, patch = corners_and_patch(windows)
    entries, n_filters, n_images = patch.positions(), weights.shape[0], corners.shape[0]
    if n_filters % BLOCK or (run := _run_length(entries)) < BLOCK // 2 or _is_tiny(corners):
        return None
    filters = weights.move(1, -1).reshape(n_filters // BLOCK, BLOCK, len(entries)).permute(0, 2, 1).copy()
    blocks = [
        (entries[first + k], column * len(entries) + (first + k) * BLOCK, column, min(BLOCK, run - k))
        for column in range(0, n_filters, BLOCK)
        for first in range(0, len(entries), run)
        for k in range(0, run, BLOCK)
    ]
    rows, starts = corners.sliced(0, 0, 1).positions(), np.arange(n_images) * corners.strides[0]

    def bind(x: np.ndarray, filters: np.ndarray, bias: np.ndarray, out: np.ndarray, floor: np.float32) -> Program:
        out_rows = np.arange(len(rows)) * n_filters
        return _products(x, rows, filters, out, out_rows, np.array(blocks), starts, bias[:n_filters], floor)

    result = ((*corners.shape, n_filters), "float32")
    return x.graph.call(("sparse convolution", windows), bind, [x, filters, bias], [result], floor=-math.inf)[0]


def gradient_at_input(grad: Array, windows: Layout, weights: Array, size: int) -> Array | None:
    """:param size: that of the input, which has its channels last"""
    corners, patch = corners_and_patch(windows)
    entries, n_filters = patch.positions(), weights.shape[0]
    if _run_length(entries) % BLOCK or n_filters < BLOCK // 2 or _is_tiny(corners):
        return None
    filters = weights.move(1, -1).reshape(n_filters, len(entries) // BLOCK, BLOCK).permute(1, 0, 2).copy()
    blocks = [
        (k, first * n_filters + k * BLOCK, entries[first], min(BLOCK, n_filters - k))
        for first in range(0, len(entries), BLOCK)
        for k in range(0, n_filters, BLOCK)
    ]
    out_rows = corners.sliced(0, 0, 1).positions()
    rows, starts = np.arange(len(out_rows)) * n_filters, np.arange(corners.shape[0]) * len(out_rows) * n_filters

    def bind(grad: np.ndarray, filters: np.ndarray, out: np.ndarray) -> Program:
        return _products(grad, rows, filters, out, out_rows, np.array(blocks), starts, out[:0], NO_FLOOR)

    return grad.graph.call(("sparse at input", windows, size), bind, [grad, filters], [((size,), "float32")])[0]


def gradient_at_weights(grad: Array, windows: Layout, x: Array) -> Array | None:
    corners, patch = corners_and_patch(windows)
    order, n_filters = patch.order(), grad.shape[-1]
    entries = patch.permuted(order).positions()
    if len(entries) % BLOCK or _run_length(entries) % RUN or n_filters < BLOCK // 4:
        return None
    runs, positions = entries[::RUN].reshape(-1, BLOCK // RUN).copy(), corners.positions()

    def bind(x: np.ndarray, grad: np.ndarray, out: np.ndarray) -> Program:
        grad, out = grad[: corners.size * n_filters].reshape(-1, n_filters), out.reshape(len(runs), -1)
        parts = shares(len(runs), grad.size * len(entries))
        return side_by_side([call(sparse_filter_gradient, x, positions, runs[k], grad, out[k]) for k in parts])

    result = ((len(runs), n_filters, BLOCK), "float32")
    (out,) = x.graph.call(("sparse at weights", windows), bind, [x, grad], [result])
    by_filter = out.permute(1, 0, 2).reshape(n_filters, *patch.permuted(order).shape)
    return by_filter.permute(0, *(1 + np.argsort(order)).tolist()).move(-1, 1)
