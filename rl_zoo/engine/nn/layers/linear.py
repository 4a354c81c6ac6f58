"""y = max(x @ weight.T + bias, a). The floor `a` is 0 where a ReLU has been folded in."""

import numpy as np

from rl_zoo.engine.jit import F, inner_kernel
from rl_zoo.engine.linalg.matmul import linear, matmul
from rl_zoo.engine.nn.layers.base import Layer, Row
from rl_zoo.engine.pointers import floats, indices, integers, matrix, vector

# `option` is the address of BLAS's sgemm, or 0. `state` counts and then lists the units that have a gradient.


@inner_kernel
def forward(row: Row, n: int) -> None:
    n_rows, n_in, n_out = n * row.repeat, row.n_in, row.n_out
    weight, bias = matrix(row.weight, n_out, n_in), vector(row.bias, n_out)
    linear(row.option, matrix(row.x, n_rows, n_in), weight, bias, row.a, matrix(row.y, n_rows, n_out))


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    n_rows, live = n * row.repeat, indices(row.state + 8, integers(row.state)[0])
    grad_y, weight = matrix(row.grad_y, n_rows, row.n_out), matrix(row.weight, row.n_out, row.n_in)
    matmul(row.option, grad_y, False, weight, False, matrix(row.grad_x, n_rows, row.n_in), live)


@inner_kernel
def sum_rows(source: int, n_rows: int, width: int, target: int) -> None:
    values, sums = floats(source), floats(target)
    for j in range(width):
        sums[j] = 0
    for i in range(n_rows):
        for j in range(width):
            sums[j] += values[i * width + j]


@inner_kernel
def weight_gradient(row: Row, n: int) -> None:
    n_rows, live = n * row.repeat, indices(row.state + 8, integers(row.state)[0])
    grad_y, x = matrix(row.grad_y, n_rows, row.n_out), matrix(row.x, n_rows, row.n_in)
    matmul(row.option, grad_y, True, x, False, matrix(row.grad_weight, row.n_out, row.n_in), live)
    sum_rows(row.grad_y, n_rows, row.n_out, row.grad_bias)


@inner_kernel
def through_relu(row: Row, n: int) -> None:
    """Often half of a wide layer's units are off for the whole batch, and the products can leave those out."""
    width, gradient, y, is_live = row.n_out, floats(row.grad_y), floats(row.y), floats(row.scratch)
    for j in range(width):
        is_live[j] = 0
    for i in range(n * row.repeat):
        for j in range(width):
            masked = gradient[i * width + j] * F(y[i * width + j] > 0)
            gradient[i * width + j] = masked
            is_live[j] += F(masked != 0)
    live, count = integers(row.state), 0
    for j in range(width):
        live[count + 1] = j
        count += np.int64(is_live[j] > 0)
    live[0] = 0 if count == width else count


LINEAR = Layer(forward, input_gradient, weight_gradient)
# What is left of a ReLU once the linear layer before it does its forward pass. The two share `state`.
FOLDED_RELU = Layer(None, through_relu, in_place=True, scratch=(0, 1))
