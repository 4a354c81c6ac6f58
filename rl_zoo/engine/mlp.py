"""A multi-layer perceptron over flat arrays: forward and backward."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl_zoo.engine.blas import sgemm_address
from rl_zoo.engine.jit import aligned_zeros, kernel, padded
from rl_zoo.engine.products import matmul

TANH, RELU = 0, 1

F = np.float32


class Mlp(NamedTuple):
    """Linear layers with an activation between them, and none after the last."""

    weights: np.ndarray  # Flat, and shared with the other networks of the same optimiser.
    gradients: np.ndarray  # Laid out like `weights`.
    layers: np.ndarray  # A row per layer: inputs, outputs, offset of its (outputs, inputs) matrix, offset of its bias.
    activation: int
    outputs: np.ndarray  # A row per layer: its outputs for the last batch.
    deltas: np.ndarray  # Two rows, used in turn for the gradients that flow backwards.
    sgemm: int


def make_mlp(
    weights: np.ndarray, gradients: np.ndarray, layers: Sequence[Sequence[int]], activation: int, capacity: int
) -> Mlp:
    """:param capacity: the largest batch that it will be given"""
    table = np.array(layers, np.int64)
    room = padded(capacity * int(table[:, 1].max()))
    return Mlp(
        weights, gradients, table, activation, aligned_zeros(len(table), room), aligned_zeros(2, room), sgemm_address()
    )


@kernel
def tanh(x: np.float32) -> np.float32:
    """A rational function that vectorises, within 4e-7 of tanh. The coefficients are those of the Eigen library."""
    limit = F(7.90531110763549805)
    x = limit if x > limit else x
    x = -limit if x < -limit else x
    s = x * x
    p = (F(-2.76076847742355e-16) * s + F(2.00018790482477e-13)) * s + F(-8.60467152213735e-11)
    p = ((p * s + F(5.12229709037114e-08)) * s + F(1.48572235717979e-05)) * s + F(6.37261928875436e-04)
    q = ((F(1.19825839466702e-06) * s + F(1.18534705686654e-04)) * s + F(2.26843463243900e-03)) * s
    return x * (p * s + F(4.89352455891786e-03)) / (q + F(4.89352518554385e-03))


@kernel
def matrix(flat: np.ndarray, offset: int, rows: int, columns: int) -> np.ndarray:
    return flat[offset : offset + rows * columns].reshape(rows, columns)


@kernel
def layer_input(net: Mlp, layer: int, x: np.ndarray) -> np.ndarray:
    """What `layer` received in the last call of `forward(net, x)`."""
    return x if layer == 0 else matrix(net.outputs[layer - 1], np.int64(0), x.shape[0], net.layers[layer, 0])


@kernel
def forward(net: Mlp, x: np.ndarray) -> np.ndarray:
    """(batch, inputs) to (batch, outputs). The result lives in `net`, until the next call."""
    batch, depth = x.shape[0], len(net.layers)
    for layer in range(depth):
        n_in, n_out = net.layers[layer, 0], net.layers[layer, 1]
        y = matrix(net.outputs[layer], np.int64(0), batch, n_out)
        matmul(net.sgemm, x, np.bool_(False), matrix(net.weights, net.layers[layer, 2], n_out, n_in), np.bool_(True), y)
        bias = net.weights[net.layers[layer, 3] :]
        for i in range(batch):
            for j in range(n_out):
                y[i, j] += bias[j]
        flat = net.outputs[layer]
        if layer < depth - 1 and net.activation == TANH:
            for k in range(batch * n_out):
                flat[k] = tanh(flat[k])
        elif layer < depth - 1:
            for k in range(batch * n_out):
                flat[k] = F(0) if flat[k] < 0 else flat[k]
        x = y
    return x


@kernel
def backward(net: Mlp, x: np.ndarray, delta: np.ndarray) -> None:
    """Set the gradients from `delta`, the loss's gradient at the outputs of the last `forward(net, x)`."""
    batch = x.shape[0]
    for layer in range(len(net.layers) - 1, -1, -1):
        n_in, n_out = net.layers[layer, 0], net.layers[layer, 1]
        weight_gradient = matrix(net.gradients, net.layers[layer, 2], n_out, n_in)
        matmul(net.sgemm, delta, np.bool_(True), layer_input(net, layer, x), np.bool_(False), weight_gradient)
        bias_gradient = net.gradients[net.layers[layer, 3] :]
        for j in range(n_out):
            bias_gradient[j] = 0
        for i in range(batch):
            for j in range(n_out):
                bias_gradient[j] += delta[i, j]
        if layer == 0:
            break
        flat, activations = net.deltas[layer % 2], net.outputs[layer - 1]
        below = matrix(flat, np.int64(0), batch, n_in)
        matmul(
            net.sgemm,
            delta,
            np.bool_(False),
            matrix(net.weights, net.layers[layer, 2], n_out, n_in),
            np.bool_(False),
            below,
        )
        if net.activation == TANH:
            for k in range(batch * n_in):
                flat[k] *= F(1) - activations[k] * activations[k]
        else:
            for k in range(batch * n_in):
                flat[k] = flat[k] if activations[k] > 0 else F(0)
        delta = below
