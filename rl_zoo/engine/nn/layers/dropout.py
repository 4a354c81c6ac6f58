"""Dropout (Srivastava et al. 2014) at the rate `a`.

A number's fate is a hash of its position and of the key in `state`, so the backward pass needs no stored mask.
"""

import numpy as np

from rl_zoo.engine.jit import F, inline, inner_kernel
from rl_zoo.engine.nn.layers.base import Layer, Row
from rl_zoo.engine.pointers import floats, integers

U = np.uint32


@inline
def _hash(value: U) -> U:
    """The last step of MurmurHash3."""
    value = U((value ^ (value >> U(16))) * U(0x85EBCA6B))
    value = U((value ^ (value >> U(13))) * U(0xC2B2AE35))
    return U(value ^ (value >> U(16)))


@inline
def _factor(position: int, key: U, threshold: U, scale: F) -> F:
    return scale if _hash(U(U(position) * U(0x9E3779B1)) ^ key) >= threshold else F(0)


@inner_kernel
def forward(row: Row, n: int) -> None:
    x, y, state = floats(row.x), floats(row.y), integers(row.state)
    state[0] += 1
    key, threshold, scale = _hash(U(state[0])), U(row.a * 2.0**32), F(1) / (F(1) - row.a)
    for k in range(n * row.repeat * row.n_out):
        y[k] = x[k] * _factor(k, key, threshold, scale)


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    gradient = floats(row.grad_y)
    key, threshold, scale = _hash(U(integers(row.state)[0])), U(row.a * 2.0**32), F(1) / (F(1) - row.a)
    for k in range(n * row.repeat * row.n_out):
        gradient[k] *= _factor(k, key, threshold, scale)


DROPOUT = Layer(forward, input_gradient, in_place=True)
