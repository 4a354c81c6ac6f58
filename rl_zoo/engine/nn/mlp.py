"""A multi-layer perceptron over flat arrays: forward and backward."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl_zoo.engine.jit import F, aligned_zeros, kernel, padded
from rl_zoo.engine.linalg.blas import sgemm_address
from rl_zoo.engine.linalg.matmul import NO_FLOOR, linear, matmul
from rl_zoo.engine.linalg.tiles import TILES_ARE_FAST

TANH, RELU = 0, 1


class Mlp(NamedTuple):
    """Linear layers, of which the first `activated` are followed by the activation."""

    weights: np.ndarray  # Flat, and shared with the other networks of the same optimiser.
    gradients: np.ndarray  # Laid out like `weights`.
    layers: np.ndarray  # A row per layer: inputs, outputs, offset of its (outputs, inputs) matrix, offset of its bias.
    activation: int
    activated: int
    outputs: np.ndarray  # A row per layer: its outputs for the last batch.
    deltas: np.ndarray  # Two rows, used in turn for the gradients that flow backwards.
    sgemm: int


def make_mlp(
    weights: np.ndarray, gradients: np.ndarray, layers: Sequence[Sequence[int]], activation: int, activated: int,
    capacity: int,
) -> Mlp:  # fmt: skip
    """:param capacity: the largest batch that it will be given"""
    table = np.array(layers, np.int64).reshape(-1, 4)
    outputs = aligned_zeros(len(table), padded(capacity * int(table[:, 1].max(initial=0))))
    deltas = aligned_zeros(2, padded(capacity * int(table[:, 0].max(initial=0))))
    sgemm = 0 if TILES_ARE_FAST else sgemm_address()
    return Mlp(weights, gradients, table, activation, activated, outputs, deltas, sgemm)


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
    batch = x.shape[0]
    for layer in range(len(net.layers)):
        n_in, n_out, flat = net.layers[layer, 0], net.layers[layer, 1], net.outputs[layer]
        y = matrix(flat, np.int64(0), batch, n_out)
        floor = F(0) if layer < net.activated and net.activation == RELU else NO_FLOOR
        weights, bias = matrix(net.weights, net.layers[layer, 2], n_out, n_in), net.weights[net.layers[layer, 3] :]
        linear(net.sgemm, x, weights, bias, floor, y)
        if layer < net.activated and net.activation == TANH:
            for k in range(batch * n_out):
                flat[k] = tanh(flat[k])
        x = y
    return x


@kernel
def _through_relu(delta: np.ndarray, activations: np.ndarray) -> np.ndarray:
    """Mask `delta`. Returns the units that still have a gradient, as `matmul` takes them.

    Often half of a wide layer's units are off for the whole batch, and the products can leave those out.
    """
    n_units = delta.shape[1]
    is_live = np.empty(n_units, np.int32)
    for j in range(n_units):
        is_live[j] = 0
    for i in range(len(delta)):
        for j in range(n_units):
            masked = delta[i, j] * F(activations[i, j] > 0)
            delta[i, j] = masked
            is_live[j] |= np.int32(masked != 0)
    live, count = np.empty(n_units, np.int64), 0
    for j in range(n_units):
        live[count] = j
        count += is_live[j]
    return live[: 0 if count == n_units else count]


@kernel
def backward(net: Mlp, x: np.ndarray, delta: np.ndarray, to_weights: bool, to_inputs: bool) -> np.ndarray:
    """Carry `delta`, the loss's gradient at the outputs of the last `forward(net, x)`, back. It may be overwritten.

    :param to_weights: whether to set the weights' gradients
    :param to_inputs: whether the result is wanted: the gradient at `x`, which lives in `net` until the next call
    """
    batch, yes, no, every = x.shape[0], np.bool_(True), np.bool_(False), np.empty(0, np.int64)
    for layer in range(len(net.layers) - 1, -1, -1):
        n_in, n_out, offset = net.layers[layer, 0], net.layers[layer, 1], net.layers[layer, 2]
        flat, activations, live = delta.reshape(batch * n_out), net.outputs[layer], every
        if layer < net.activated and net.activation == TANH:
            for k in range(len(flat)):
                flat[k] *= F(1) - activations[k] * activations[k]
        elif layer < net.activated:
            live = _through_relu(delta, matrix(activations, np.int64(0), batch, n_out))
        if to_weights:
            gradient = matrix(net.gradients, offset, n_out, n_in)
            matmul(net.sgemm, delta, yes, layer_input(net, layer, x), no, gradient, live)
            bias_gradient = net.gradients[net.layers[layer, 3] :]
            for j in range(n_out):
                bias_gradient[j] = 0
            for i in range(batch):
                for j in range(n_out):
                    bias_gradient[j] += delta[i, j]
        if layer > 0 or to_inputs:
            below = matrix(net.deltas[layer % 2], np.int64(0), batch, n_in)
            matmul(net.sgemm, delta, no, matrix(net.weights, offset, n_out, n_in), no, below, live)
            delta = below
    return delta
