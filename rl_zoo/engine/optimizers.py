"""Gradient clipping, Adam and RMSprop, with torch's formulas, on the memory of torch's own tensors."""

import math

import numpy as np

from rl_zoo.engine.jit import Doubles, F, Table, inner_kernel
from rl_zoo.engine.pointers import floats, vector

ADAM, ADAMW, RMSPROP, RMSPROP_TF = range(4)
# The columns of a table of parameters: the part of each to work on, and then addresses.
START, STOP, GRADIENT, WEIGHTS, MEAN, SQUARE, STEPS = range(7)

# The moments of a dead unit decay towards subnormal numbers, which are many times slower to compute with.
_NEGLIGIBLE = 1e-30


@inner_kernel
def clipping_scale(parameters: Table, max_norm: Doubles, scale: Doubles) -> None:
    """The factor that brings the norm of all the gradients down to `max_norm`."""
    total = 0.0
    for row in range(len(parameters)):
        gradient, squares = floats(parameters[row, GRADIENT]), F(0)
        for k in range(parameters[row, STOP]):
            squares += gradient[k] * gradient[k]
        total += squares
    ratio = max_norm[0] / (math.sqrt(total) + 1e-6)
    scale[0] = 1.0 if ratio >= 1 else ratio


@inner_kernel
def count_step(parameters: Table) -> None:
    for row in range(len(parameters)):
        floats(parameters[row, STEPS])[0] += F(1)


@inner_kernel
def step(kind: int, parameters: Table, settings: Doubles, scale: Doubles) -> None:
    """Scale the gradients, and update the weights. `count_step` comes first.

    :param settings: the learning rate, the decays of the mean and of the square, epsilon, and the weight decay
    """
    rate, beta1, beta2, epsilon, factor = settings[0], settings[1], settings[2], F(settings[3]), F(scale[0])
    decay, shrink = F(0 if kind == ADAMW else settings[4]), F(1 - rate * settings[4] if kind == ADAMW else 1)
    keep1, keep2, new1, new2 = F(beta1), F(beta2), F(1 - beta1), F(1 - beta2)
    # RMSprop is Adam with beta1 = 0 and no correction. TensorFlow's has epsilon under the root.
    inside, outside = (epsilon, F(0)) if kind == RMSPROP_TF else (F(0), epsilon)
    size, correction, counted = F(rate), F(1), 0.0
    for row in range(len(parameters)):
        count = np.float64(floats(parameters[row, STEPS])[0])
        if kind <= ADAMW and count != counted:
            # Kingma and Ba (2015), algorithm 1.
            size, correction, counted = F(rate / (1 - beta1**count)), F(1 / math.sqrt(1 - beta2**count)), count
        first, n = 4 * parameters[row, START], parameters[row, STOP] - parameters[row, START]
        weights, gradients = vector(parameters[row, WEIGHTS] + first, n), vector(parameters[row, GRADIENT] + first, n)
        mean, square = vector(parameters[row, MEAN] + first, n), vector(parameters[row, SQUARE] + first, n)
        for k in range(n):
            gradients[k] *= factor
            gradient = gradients[k] + decay * weights[k]
            m = keep1 * mean[k] + new1 * gradient
            v = keep2 * square[k] + new2 * gradient * gradient
            mean[k] = F(0) if abs(m) < F(_NEGLIGIBLE) else m
            square[k] = F(0) if v < F(_NEGLIGIBLE) else v
            weights[k] = shrink * weights[k] - size * m / (np.sqrt(v + inside) * correction + outside)
