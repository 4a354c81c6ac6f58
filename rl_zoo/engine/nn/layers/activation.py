"""A function of each number by itself, chosen by `option`.

`a` is the slope of a leaky ReLU below 0, or ELU's alpha. `a` and `b` are a clamp's bounds.
"""

import math

from rl_zoo.engine.jit import F, inline, inner_kernel
from rl_zoo.engine.nn.functions import clip, exp, normal_cdf, sigmoid, tanh
from rl_zoo.engine.nn.layers.base import Layer, Row
from rl_zoo.engine.pointers import floats

TANH, RELU, LEAKY_RELU, CLAMP, ELU, SIGMOID, SILU, GELU, GELU_TANH, MISH = range(10)

_ROOT, _CUBIC = F(math.sqrt(2 / math.pi)), F(0.044715)


@inline
def _logistic(x: F) -> F:
    """Unlike `sigmoid`, it stays precise where it is tiny, as it must to be multiplied by x."""
    return F(1) / (F(1) + exp(-x))


@inline
def _gelu_gate(x: F) -> F:
    return _logistic(F(2) * _ROOT * (x + _CUBIC * x * x * x))


@inline
def _tanh_of_softplus(x: F) -> F:
    power = exp(x)
    return power * (power + F(2)) / (power * (power + F(2)) + F(2))


@inner_kernel
def forward(row: Row, n: int) -> None:
    x, y, size, kind, a, b = floats(row.x), floats(row.y), n * row.repeat * row.n_out, row.option, row.a, row.b
    if kind == TANH:
        for k in range(size):
            y[k] = tanh(x[k])
    elif kind <= LEAKY_RELU:
        for k in range(size):
            y[k] = a * x[k] if x[k] < 0 else x[k]
    elif kind == CLAMP:
        for k in range(size):
            y[k] = clip(x[k], a, b)
    elif kind == ELU:
        for k in range(size):
            y[k] = x[k] if x[k] > 0 else a * (exp(x[k]) - F(1))
    elif kind == SIGMOID:
        for k in range(size):
            y[k] = sigmoid(x[k])
    elif kind == SILU:
        for k in range(size):
            y[k] = x[k] * _logistic(x[k])
    elif kind == GELU:
        for k in range(size):
            y[k] = x[k] * normal_cdf(x[k])
    elif kind == GELU_TANH:
        for k in range(size):
            y[k] = x[k] * _gelu_gate(x[k])
    else:
        for k in range(size):
            y[k] = x[k] * _tanh_of_softplus(x[k])


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    x, y, size, kind, a, b = floats(row.x), floats(row.y), n * row.repeat * row.n_out, row.option, row.a, row.b
    gradient, one = floats(row.grad_y), F(1)
    if kind == TANH:
        for k in range(size):
            gradient[k] *= one - y[k] * y[k]
    elif kind <= LEAKY_RELU:
        for k in range(size):
            gradient[k] *= one if x[k] > 0 else a
    elif kind == CLAMP:
        for k in range(size):
            gradient[k] *= F((x[k] > a) & (x[k] < b))
    elif kind == ELU:
        for k in range(size):
            below = y[k] + a
            gradient[k] *= one if x[k] > 0 else below
    elif kind == SIGMOID:
        for k in range(size):
            gradient[k] *= y[k] * (one - y[k])
    elif kind == SILU:
        for k in range(size):
            gate = _logistic(x[k])
            gradient[k] *= gate + y[k] * (one - gate)
    elif kind == GELU:
        for k in range(size):
            gradient[k] *= normal_cdf(x[k]) + x[k] * F(0.5) * _ROOT * exp(F(-0.5) * x[k] * x[k])
    elif kind == GELU_TANH:
        for k in range(size):
            gate = _gelu_gate(x[k])
            gradient[k] *= gate + y[k] * (one - gate) * F(2) * _ROOT * (one + F(3) * _CUBIC * x[k] * x[k])
    else:
        for k in range(size):
            gate = _tanh_of_softplus(x[k])
            gradient[k] *= gate + x[k] * (one - gate * gate) * _logistic(x[k])


ACTIVATION = Layer(forward, input_gradient, in_place=True)
