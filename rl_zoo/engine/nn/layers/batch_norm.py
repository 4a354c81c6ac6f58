"""Batch normalisation (Ioffe and Szegedy 2015) as in torch, and renormalisation (Ioffe 2017) as in sb3-contrib.

`a` is epsilon, and `b` the momentum, or negative for a plain average. `state` counts the batches. Renormalisation
starts after `count` of them, and its corrections r and d are bounded by `c` and `d`.
"""

import numpy as np

from rl_zoo.engine.jit import F, inner_kernel
from rl_zoo.engine.nn.functions import clip
from rl_zoo.engine.nn.layers.base import Layer, Row
from rl_zoo.engine.nn.layers.linear import sum_rows
from rl_zoo.engine.pointers import floats, integers

# `option`: whose statistics normalise the batch.
RUNNING, BATCH, RENORMALIZED = range(3)
# The rows of `scratch`. y = (x - centre) * scale. Two rows say how the variance in `scale`, and the centre, change with
# the batch's sum of squares. The last two are for sums.
_CENTRE, _SCALE, _MEAN, _VARIANCE_SLOPE, _CENTRE_SLOPE, _FIRST_SUM, _SECOND_SUM = range(7)


@inner_kernel
def _measure_batch(row: Row, n: int) -> None:
    width, x, kept, steps = row.n_out, floats(row.x), floats(row.scratch), integers(row.state)
    if n < 2:
        raise ValueError("Batch normalisation needs more than one sample in each training batch.")
    means, squares = floats(row.scratch + 4 * _MEAN * width), floats(row.scratch + 4 * _FIRST_SUM * width)
    sum_rows(row.x, n, width, row.scratch + 4 * _MEAN * width)
    for j in range(width):
        means[j], squares[j] = means[j] / F(n), F(0)
    for i in range(n):
        for j in range(width):
            gap = x[i * width + j] - means[j]
            squares[j] += gap * gap
    running_mean, running_variance = floats(row.mean), floats(row.variance)
    corrects, divisor = row.option == RENORMALIZED and steps[0] > row.count, F(n if row.option == BATCH else n - 1)
    steps[0] += 1
    momentum = F(1 / steps[0]) if row.b < 0 else row.b
    for j in range(width):
        variance, r, d = squares[j] / divisor, F(1), F(0)
        if corrects:
            running_std = np.sqrt(running_variance[j] + row.a)
            r = clip(np.sqrt(variance + row.a) / running_std, F(1) / row.c, row.c)
            d = clip((means[j] - running_mean[j]) / running_std, -row.d, row.d)
        std = np.sqrt(variance)
        kept[_CENTRE * width + j] = means[j] - d * std / r
        kept[_SCALE * width + j] = F(1) / np.sqrt(variance / (r * r) + row.a)
        kept[_VARIANCE_SLOPE * width + j] = F(1) / (r * r * divisor)
        # A unit that is off for the whole batch has no spread, and no gradient either.
        kept[_CENTRE_SLOPE * width + j] = -d / (F(2) * r * std * divisor) if std > 0 else F(0)
        running_mean[j] += momentum * (means[j] - running_mean[j])
        running_variance[j] += momentum * (squares[j] / F(n - 1) - running_variance[j])


@inner_kernel
def forward(row: Row, n: int) -> None:
    width, x, y, weight, bias = row.n_out, floats(row.x), floats(row.y), floats(row.weight), floats(row.bias)
    centres, scales = floats(row.scratch + 4 * _CENTRE * width), floats(row.scratch + 4 * _SCALE * width)
    if row.option == RUNNING:
        for j in range(width):
            centres[j], scales[j] = floats(row.mean)[j], F(1) / np.sqrt(floats(row.variance)[j] + row.a)
    else:
        _measure_batch(row, n)
    for i in range(n):
        for j in range(width):
            y[i * width + j] = (x[i * width + j] - centres[j]) * scales[j] * weight[j] + bias[j]


@inner_kernel
def _sum_gradients(row: Row, n: int, plain_address: int, weighted_address: int) -> None:
    """The sums over the batch of grad_y, and of grad_y times the normalised x."""
    width, x, grad_y = row.n_out, floats(row.x), floats(row.grad_y)
    plain, weighted = floats(plain_address), floats(weighted_address)
    centres, scales = floats(row.scratch + 4 * _CENTRE * width), floats(row.scratch + 4 * _SCALE * width)
    for j in range(width):
        plain[j] = weighted[j] = 0
    for i in range(n):
        for j in range(width):
            gradient = grad_y[i * width + j]
            weighted[j] += gradient * (x[i * width + j] - centres[j]) * scales[j]
            plain[j] += gradient


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    width, x, grad_x, grad_y, weight = (
        row.n_out,
        floats(row.x),
        floats(row.grad_x),
        floats(row.grad_y),
        floats(row.weight),
    )
    kept, first, second = (
        floats(row.scratch),
        row.scratch + 4 * _FIRST_SUM * width,
        row.scratch + 4 * _SECOND_SUM * width,
    )
    means, scales = floats(row.scratch + 4 * _MEAN * width), floats(row.scratch + 4 * _SCALE * width)
    shifts, slopes = floats(first), floats(second)
    if row.option != RUNNING:
        _sum_gradients(row, n, first, second)
        for j in range(width):
            grad_centre = -weight[j] * scales[j] * shifts[j]
            grad_variance = F(-0.5) * weight[j] * scales[j] * scales[j] * slopes[j]
            grad_squares = grad_variance * kept[_VARIANCE_SLOPE * width + j]
            grad_squares += grad_centre * kept[_CENTRE_SLOPE * width + j]
            shifts[j], slopes[j] = grad_centre / F(n), F(2) * grad_squares
    # With running statistics, the shifts and slopes stay 0.
    for i in range(n):
        for j in range(width):
            k = i * width + j
            grad_x[k] = grad_y[k] * weight[j] * scales[j] + shifts[j] + slopes[j] * (x[k] - means[j])


@inner_kernel
def weight_gradient(row: Row, n: int) -> None:
    _sum_gradients(row, n, row.grad_bias, row.grad_weight)


BATCH_NORM = Layer(forward, input_gradient, weight_gradient, scratch=(0, 7))
