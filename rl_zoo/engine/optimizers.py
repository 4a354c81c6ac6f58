"""Gradient clipping, Adam, RMSprop and target updates over flat arrays, with torch's formulas."""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.engine.jit import (
    Doubles,
    F,
    Indices,
    Table,
    Vector,
    inner_kernel,
    kernel,
)
from rl_zoo.engine.pointers import floats

ADAM, ADAMW, RMSPROP, RMSPROP_TF = range(4)

# The moments of a dead unit decay towards subnormal numbers, which are many times slower to compute with.
_NEGLIGIBLE = 1e-30


class Optimizer(NamedTuple):
    kind: int
    weights: Vector
    gradients: Vector
    mean: Vector  # Adam's first moment.
    square: Vector  # The running mean of the squared gradient.
    steps: Vector  # One count per tensor, as torch keeps them.
    ends: Indices  # Where each tensor ends in the flat arrays.
    settings: Doubles  # Learning rate, decay of `mean`, decay of `square`, epsilon, weight decay.


@kernel
def squared_norm(gradients: Vector) -> float:
    total = F(0)
    for k in range(len(gradients)):
        total += gradients[k] * gradients[k]
    return float(total)


@kernel
def clipping_scale(squared: float, max_norm: float) -> float:
    """The factor that clips gradients of this squared norm to `max_norm`."""
    scale = max_norm / (math.sqrt(squared) + 1e-6)
    return 1.0 if scale >= 1 else scale


@inner_kernel
def _apply_at_count(optimizer: Optimizer, scale: float, start: int, stop: int, count: float) -> None:
    kind, settings, factor = optimizer.kind, optimizer.settings, F(scale)
    weights, gradients = optimizer.weights[start:stop], optimizer.gradients[start:stop]
    mean, square = optimizer.mean[start:stop], optimizer.square[start:stop]
    rate, beta1, beta2, epsilon = settings[0], settings[1], settings[2], F(settings[3])
    decay = F(0 if kind == ADAMW else settings[4])
    shrink = F(1 - rate * settings[4] if kind == ADAMW else 1)
    new1, new2 = F(1 - beta1), F(1 - beta2)
    size, correction = F(rate), F(1)
    if kind <= ADAMW:
        # Kingma and Ba (2015), algorithm 1.
        size = F(rate / (1 - beta1 ** float(count)))
        correction = F(1 / math.sqrt(1 - beta2 ** float(count)))
    # RMSprop is the same with beta1 = 0 and no correction. TensorFlow's has epsilon under the root.
    inside, outside = (epsilon, F(0)) if kind == RMSPROP_TF else (F(0), epsilon)
    keep1, keep2 = F(beta1), F(beta2)
    for k in range(len(weights)):
        gradients[k] *= factor
        gradient = gradients[k] + decay * weights[k]
        m = keep1 * mean[k] + new1 * gradient
        v = keep2 * square[k] + new2 * gradient * gradient
        mean[k] = F(0) if abs(m) < F(_NEGLIGIBLE) else m
        square[k] = F(0) if v < F(_NEGLIGIBLE) else v
        weights[k] = shrink * weights[k] - size * m / (np.sqrt(v + inside) * correction + outside)


@kernel
def apply_gradients(optimizer: Optimizer, scale: float, start: int, stop: int) -> None:
    """Scale the gradients from `start` to `stop`, and update those weights. `steps` must already count this step."""
    steps = optimizer.steps
    # Tensors with the same count are updated together. One that was frozen for a while has a lower count.
    for k in range(len(steps)):
        if k == len(steps) - 1 or steps[k] != steps[k + 1]:
            end = min(max(optimizer.ends[k], start), stop)
            _apply_at_count(optimizer, scale, start, end, steps[k])
            start = end


@kernel
def step(optimizer: Optimizer, max_norm: float) -> None:
    for k in range(len(optimizer.steps)):
        optimizer.steps[k] += 1
    scale = clipping_scale(squared_norm(optimizer.gradients), max_norm) if max_norm < math.inf else 1.0
    apply_gradients(optimizer, scale, 0, len(optimizer.weights))


@kernel
def polyak_update(pairs: Table, tau: float) -> None:
    """target = (1 - tau) * target + tau * weights.

    :param pairs: for each tensor, the address of the target, that of the weights, and their size
    """
    keep, take = F(1 - tau), F(tau)
    for index in range(len(pairs)):
        target, weights = floats(pairs[index, 0]), floats(pairs[index, 1])
        for k in range(pairs[index, 2]):
            target[k] = keep * target[k] + take * weights[k]
