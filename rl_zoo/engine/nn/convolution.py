"""Three convolutions, each followed by ReLU, over byte images: forward and backward.

Images go through one at a time, so that their activations stay in the cache. Activations are (height, width, channels),
and a patch is never copied out: tables of offsets lead the tiles to it.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, cast

import numpy as np
from numba import types

from rl_zoo.engine.jit import (
    F,
    Indices,
    Matrix,
    Vector,
    aligned_zeros,
    inner_kernel,
    kernel,
    padded,
)
from rl_zoo.engine.linalg.matmul import NO_FLOOR
from rl_zoo.engine.linalg.tiles import ADD, ADD_BIAS, WIDTH, multiply_panel, transpose


class Convolution(NamedTuple):
    """One layer. A patch's entries are in the order in which they lie in the layer's input."""

    patches: Indices  # Where each output position's patch starts in the input.
    entries: Indices  # Where each of a patch's entries lies, from that start.
    position_rows: Indices  # Multiples of the number of filters, one per position,
    entry_rows: Indices  # and one per entry.
    filters: Indices  # 0, 1, 2...
    filter_panels: Vector  # The weights as panels of WIDTH filters,
    entry_panels: Vector  # and as panels of WIDTH entries.
    bias: Vector
    start: int  # Where its input begins in an image's row of activations,
    end: int  # and where that ends and its output begins.
    gradient_start: int  # Where its (entries, filters) gradient begins, which its bias's follows.


Convolutions = tuple[Convolution, Convolution, Convolution]
Image = Annotated[np.ndarray, types.uint8[::1]]
Images = Annotated[np.ndarray, types.uint8[:, ::1]]


def make_layers(
    image: Sequence[int], shapes: Sequence[Sequence[int]], biases: Sequence[np.ndarray]
) -> tuple[Convolutions, int, int]:
    """The layers, the size of an image's activations, and that of the gradients.

    :param image: channels, height and width
    :param shapes: for each layer its filters, kernel side and stride
    """
    layers: list[Convolution] = []
    (channels, height, width), start, end, gradient_start = image, 0, 0, 0
    for (n_filters, side, stride), bias in zip(shapes, biases, strict=True):
        places = np.arange(channels * height * width)
        grid = places.reshape(height, width, channels) if layers else places.reshape(image).transpose(1, 2, 0)
        entries = np.sort(grid[:side, :side].ravel())
        corners = grid[: height - side + 1 : stride, : width - side + 1 : stride, 0]
        rows = [np.arange(count) * n_filters for count in (corners.size, entries.size)]
        panels = [aligned_zeros(entries.size * n_filters) for _ in range(2)]
        tables = (corners.flatten(), entries, *rows, np.arange(n_filters))
        layers.append(Convolution(*tables, *panels, bias, start, end, gradient_start))
        start, end = end, end + padded(corners.size * n_filters)
        gradient_start += (entries.size + 1) * n_filters
        channels, (height, width) = n_filters, corners.shape
    return cast(Convolutions, tuple(layers)), end, gradient_start


def _in_entry_order(weights: np.ndarray, is_first: bool) -> np.ndarray:
    return weights if is_first else weights.transpose(0, 2, 3, 1)


def pack_weights(layers: Sequence[Convolution], weights: Sequence[np.ndarray]) -> None:
    """:param weights: torch's (filters, channels, side, side) arrays"""
    for index, (layer, array) in enumerate(zip(layers, weights, strict=True)):
        matrix, n_filters = _in_entry_order(array, index == 0).reshape(len(array), -1), len(array)
        filter_panels = matrix.reshape(n_filters // WIDTH, WIDTH, -1).transpose(0, 2, 1)
        layer.filter_panels.reshape(filter_panels.shape)[:] = filter_panels
        if index:
            entry_panels = matrix.reshape(n_filters, -1, WIDTH).transpose(1, 0, 2)
            layer.entry_panels.reshape(entry_panels.shape)[:] = entry_panels


def unpack_gradients(
    layers: Sequence[Convolution], gradients: np.ndarray, targets: Sequence[tuple[np.ndarray, np.ndarray]]
) -> None:
    """Copy what `backward` summed into each layer's gradients of weights and bias, in torch's layout."""
    for index, (layer, (weights, bias)) in enumerate(zip(layers, targets, strict=True)):
        rows = gradients[layer.gradient_start :][: weights.size + bias.size].reshape(-1, bias.size)
        ordered = _in_entry_order(weights, index == 0)
        ordered[:], bias[:] = rows[:-1].T.reshape(ordered.shape), rows[-1]


@inner_kernel
def _to_floats(image: Image, pixels: Vector) -> None:
    for k in range(len(image)):
        pixels[k] = F(image[k]) * F(1 / 255)


@kernel
def forward(layers: Convolutions, images: Images, pixels: Vector, activations: Matrix, out: Matrix) -> None:
    """Fill a row of `activations` and of `out`, in the order of torch's Flatten, for each flat image."""
    for i in range(len(images)):
        _to_floats(images[i], pixels)
        x = pixels
        for layer in layers:
            y, depth = activations[i, layer.end :], len(layer.entries)
            for column in range(0, len(layer.filters), WIDTH):
                multiply_panel(
                    x, layer.patches, layer.entries, layer.filter_panels[column * depth :], WIDTH, y[column:],
                    layer.position_rows, WIDTH, ADD_BIAS, layer.bias[column:], F(0),
                )  # fmt: skip
            x = y
        n_positions, n_filters = len(layers[-1].patches), len(layers[-1].filters)
        transpose(x, n_filters, n_positions, n_filters, out[i], n_positions)


@kernel
def backward(
    layers: Convolutions, images: Images, pixels: Vector, activations: Matrix,
    grad_out: Matrix, deltas: Vector, gradients: Vector,
) -> None:  # fmt: skip
    """Set `gradients` from `grad_out`, the loss's gradient at the last `forward`'s `out`.

    :param deltas: room the size of a row of `activations`
    """
    for k in range(len(gradients)):
        gradients[k] = 0
    for i in range(len(images)):
        _to_floats(images[i], pixels)
        last = layers[-1]
        for k in range(last.end):
            deltas[k] = 0
        n_positions = len(last.patches)
        transpose(grad_out[i], n_positions, len(last.filters), n_positions, deltas[last.end :], len(last.filters))
        for index in range(len(layers) - 1, -1, -1):
            layer = layers[index]
            n_filters, depth = len(layer.filters), len(layer.entries)
            x, y = activations[i, layer.start :] if index else pixels, activations[i, layer.end :]
            delta, grad_weights = deltas[layer.end :], gradients[layer.gradient_start :]
            for k in range(len(layer.patches) * n_filters):
                delta[k] *= F(y[k] > 0)
            grad_bias = grad_weights[depth * n_filters :]
            for position in range(len(layer.patches)):
                of_position = delta[position * n_filters :]
                for j in range(n_filters):
                    grad_bias[j] += of_position[j]
            for column in range(0, n_filters, WIDTH):
                multiply_panel(
                    x, layer.entries, layer.patches, delta[column:], n_filters, grad_weights[column:], layer.entry_rows,
                    WIDTH, ADD, layer.bias, NO_FLOOR,
                )  # fmt: skip
            # Each run of WIDTH entries lies within one pixel's channels.
            for entry in range(0, depth if index else 0, WIDTH):
                multiply_panel(
                    delta, layer.position_rows, layer.filters, layer.entry_panels[entry * n_filters :], WIDTH,
                    deltas[layer.start + layer.entries[entry] :], layer.patches, WIDTH, ADD, layer.bias, NO_FLOOR,
                )  # fmt: skip
