"""Matrix products. Thin ones become fused loops, and the others go to the engine's kernels."""

import math

import numpy as np

from rl_zoo.compiler.graph import Array, Write
from rl_zoo.compiler.layout import Layout, Shape
from rl_zoo.compiler.rules.table import RULES, rule
from rl_zoo.engine.linalg import matmul as kernels
from rl_zoo.engine.linalg.convolution import indexed_products
from rl_zoo.engine.linalg.tiles import STORE
from rl_zoo.engine.programs.program import Program, call
from rl_zoo.engine.programs.threads import shares, side_by_side

KERNELS = (kernels.linear, kernels.matmul, kernels.transposed, kernels.find_live_columns, indexed_products)
# For so few rows, it is quicker to transpose those than a large layer's weights.
_FEW_ROWS, _LARGE = (4, 32), 2**19


def shaped(memory: np.ndarray, shape: Shape) -> np.ndarray:
    return memory[: math.prod(shape)].reshape(shape)


def _stored(matrix: Array) -> tuple[Array, bool]:
    """The matrix as it lies in memory, and whether that is its transpose."""
    if not matrix.layout.is_contiguous and matrix.permute(1, 0).layout.is_contiguous:
        return matrix.permute(1, 0), True
    return matrix.contiguous(), False


def _live_columns(a: Array) -> Array:
    """A gradient that has passed a ReLU often has columns of zeros, which the products leave out."""
    shape = a.shape
    if a.node.op != "where" or shape[1] <= 64:
        return a.graph.constant(kernels.ALL_LIVE, "int64")
    return a.graph.call(
        "live columns",
        lambda a, scratch, live: call(kernels.find_live_columns, shaped(a, shape), scratch, live),
        [a],
        [((shape[1],), "float32"), ((shape[1] + 1,), "int64")],
    )[1]


def summed_products(a: Array, b: Array) -> Array:
    depth = a.shape[-1]
    if depth <= 2:
        terms = [a.narrow(-1, k) * b.narrow(-2, k) for k in range(depth)]
        return sum(terms[1:], terms[0])
    return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2).reshape(*a.shape[:-1], b.shape[-1])


@rule("mm")
def product(a: Array, b: Array, bias: Array | None = None) -> Array:
    (n_rows, depth), n_columns, sgemm = a.shape, b.shape[1], kernels.preferred_sgemm()
    if depth <= 2 or a.dtype != "float32":
        return summed_products(a, b) if bias is None else summed_products(a, b) + bias
    is_layer = bias is not None and bias.shape == (n_columns,)
    if _FEW_ROWS[0] < n_rows <= _FEW_ROWS[1] and not b.layout.is_contiguous and b.layout.size > _LARGE:
        y = product(b.permute(1, 0), a.permute(1, 0).copy()).permute(1, 0)
        return y if bias is None else y + bias
    if bias is not None and not is_layer:
        return product(a, b) + bias
    (a, is_a_flipped), (b, is_b_flipped) = _stored(a), _stored(b)
    parts, result = shares(n_rows, n_rows * depth * n_columns), [((n_rows, n_columns), "float32")]

    if bias is not None:
        x, weights = a.permute(1, 0).copy() if is_a_flipped else a, b if is_b_flipped else b.permute(1, 0).copy()

        def bind_layer(
            x: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray, floor: np.float32
        ) -> Program:
            x, weights, out = shaped(x, (n_rows, depth)), shaped(weights, (n_columns, depth)), out.reshape(n_rows, -1)
            return side_by_side(
                [call(kernels.linear, sgemm, x[k], weights, bias[:n_columns], floor, out[k]) for k in parts]
            )

        return a.graph.call("linear", bind_layer, [x, weights, bias.contiguous()], result, floor=-math.inf)[0]

    a_shape, b_shape = a.shape, b.shape

    def bind(a: np.ndarray, b: np.ndarray, live: np.ndarray, out: np.ndarray) -> Program:
        a, b, out, flipping = shaped(a, a_shape), shaped(b, b_shape), out.reshape(n_rows, -1), None
        if len(parts) == 1:
            return call(kernels.matmul, sgemm, a, is_a_flipped, b, is_b_flipped, out, live)
        if is_a_flipped:
            flipping, live = call(kernels.transposed, a, a := np.zeros(a_shape[::-1], np.float32)), kernels.ALL_LIVE
        jobs = [call(kernels.matmul, sgemm, a[k], False, b, is_b_flipped, out[k], live) for k in parts]
        return Program(flipping, side_by_side(jobs))

    return a.graph.call(("product", is_a_flipped, is_b_flipped), bind, [a, b, _live_columns(a)], result)[0]


@rule("bmm")
def batched_product(a: Array, b: Array) -> Array:
    (count, n_rows, depth), n_columns = a.shape, b.shape[2]
    if n_columns > 1 and (b.layout.strides[2] != 1 or b.node.op in ("memory", "constant")):
        # Stored, as each row is read many times. Tiles may also read past its end, which only our own memory allows.
        b = b.graph.filled(b.dtype, dense := Layout.dense(b.shape), [Write(dense, b)])
    if min(n_rows, depth) < 8 or n_columns < 8 or a.dtype != "float32":
        return summed_products(a, b)
    starts = np.outer(np.arange(count), (a.layout.strides[0], b.layout.strides[0], n_rows * n_columns))
    rows, inner = (Layout((a.shape[k],), (a.layout.strides[k],)).positions() for k in (1, 2))
    b_step, out_rows = b.layout.strides[1], np.arange(n_rows) * n_columns

    def bind(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Program:
        operands = (a, rows, inner, b, b_step, out, out_rows, n_columns, STORE, out, kernels.NO_FLOOR)
        jobs = [call(indexed_products, *operands, starts[k]) for k in shares(count, out.size * depth)]
        return side_by_side(jobs)

    return a.graph.call("batched product", bind, [a, b], [((count, n_rows, n_columns), "float32")])[0]


def _add_product(x: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Array:
    if a.ndim == 2 and beta == alpha == 1:
        return product(a, b, x)
    result = alpha * (product(a, b) if a.ndim == 2 else batched_product(a, b))
    return result + beta * x if beta else result


RULES.update(
    addmm=_add_product,
    baddbmm=_add_product,
    mv=lambda a, b: (a * b).sum(1),
    dot=lambda a, b: (a * b).sum(),
)
