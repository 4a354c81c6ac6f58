"""Layer normalisation (Ba et al. 2016), with the epsilon `a`. Each row's mean and scale stay in `scratch`."""

import numpy as np

from rl_zoo.engine.jit import F, inner_kernel
from rl_zoo.engine.nn.layers.base import Layer, Row
from rl_zoo.engine.pointers import floats


@inner_kernel
def forward(row: Row, n: int) -> None:
    width, weight, bias, kept = row.n_out, floats(row.weight), floats(row.bias), floats(row.scratch)
    for i in range(n * row.repeat):
        x, y = floats(row.x + 4 * i * width), floats(row.y + 4 * i * width)
        mean = squares = F(0)
        for j in range(width):
            mean += x[j]
        mean /= F(width)
        for j in range(width):
            squares += (x[j] - mean) * (x[j] - mean)
        scale = F(1) / np.sqrt(squares / F(width) + row.a)
        kept[2 * i], kept[2 * i + 1] = mean, scale
        for j in range(width):
            y[j] = (x[j] - mean) * scale * weight[j] + bias[j]


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    width, weight, kept = row.n_out, floats(row.weight), floats(row.scratch)
    for i in range(n * row.repeat):
        start, mean, scale = 4 * i * width, kept[2 * i], kept[2 * i + 1]
        x, grad_x, grad_y = floats(row.x + start), floats(row.grad_x + start), floats(row.grad_y + start)
        total = along_x = F(0)
        for j in range(width):
            total += grad_y[j] * weight[j]
            along_x += grad_y[j] * weight[j] * (x[j] - mean)
        shift, slope = total / F(width), along_x * scale * scale / F(width)
        for j in range(width):
            grad_x[j] = scale * (grad_y[j] * weight[j] - shift - slope * (x[j] - mean))


@inner_kernel
def weight_gradient(row: Row, n: int) -> None:
    width, grad_weight, grad_bias, kept = row.n_out, floats(row.grad_weight), floats(row.grad_bias), floats(row.scratch)
    for j in range(width):
        grad_weight[j] = grad_bias[j] = 0
    for i in range(n * row.repeat):
        x, grad_y = floats(row.x + 4 * i * width), floats(row.grad_y + 4 * i * width)
        mean, scale = kept[2 * i], kept[2 * i + 1]
        for j in range(width):
            gradient = grad_y[j]
            grad_weight[j] += gradient * (x[j] - mean) * scale
            grad_bias[j] += gradient


LAYER_NORM = Layer(forward, input_gradient, weight_gradient, scratch=(2, 0))
