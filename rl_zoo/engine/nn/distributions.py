"""Action distributions: sampling, log-probability, entropy and their gradients.

`outputs` is the actor's (batch, outputs) result and `latent` its last hidden layer. Actions are float32 throughout.
"""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.engine.jit import (
    F,
    Indices,
    Matrix,
    Vector,
    inline,
    inner_kernel,
    kernel,
)

CATEGORICAL, GAUSSIAN, STATE_DEPENDENT = range(3)

LOG_2PI = math.log(2 * math.pi)
EPSILON = 1e-6
BELOW_ONE = 1 - float(np.finfo(np.float32).eps)


class Head(NamedTuple):
    """The kind of action distribution, and its parameters."""

    kind: int
    sizes: Indices  # Categorical: the number of choices in each action dimension.
    log_std: Matrix  # (1, actions); with gSDE (latent, actions) or (latent, 1).
    log_std_gradient: Matrix
    use_expln: bool
    squash: bool


@kernel
def noise_scales(head: Head, n_actions: int) -> Matrix:
    """The (actions, rows of log_std) standard deviations."""
    rows, columns = head.log_std.shape
    std = np.empty((n_actions, rows), F)
    for d in range(n_actions):
        for h in range(rows):
            log_std = head.log_std[h, d % columns]
            std[d, h] = math.log1p(log_std + EPSILON) + 1 if head.use_expln and log_std > 0 else np.exp(log_std)
    return std


@kernel
def set_log_std_gradient(head: Head, std: Matrix, grad_std: Matrix) -> None:
    """From the loss's gradient at the result of `noise_scales`."""
    rows, columns = head.log_std.shape
    for h in range(rows):
        for d in range(columns):
            head.log_std_gradient[h, d] = 0
        for d in range(len(std)):
            log_std = head.log_std[h, d % columns]
            slope = 1 / (1 + log_std + EPSILON) if head.use_expln and log_std > 0 else std[d, h]
            head.log_std_gradient[h, d % columns] += grad_std[d, h] * slope


@inner_kernel
def _variances(head: Head, latent: Matrix, std: Matrix) -> Matrix:
    variance = np.empty((latent.shape[0], std.shape[0]), F)
    for i in range(latent.shape[0]):
        for d in range(std.shape[0]):
            if head.kind == GAUSSIAN:
                variance[i, d] = std[d, 0] * std[d, 0]
                continue
            # Raffin et al. (2021), "Smooth exploration for robotic reinforcement learning".
            total = F(0)
            for h in range(latent.shape[1]):
                scaled = latent[i, h] * std[d, h]
                total += scaled * scaled
            variance[i, d] = total + F(EPSILON)
    return variance


@inline
def _unsquashed(action: np.float32) -> np.float32:
    return F(math.atanh(min(max(action, -BELOW_ONE), BELOW_ONE)))


class Distribution(NamedTuple):
    """The distributions of a batch."""

    centre: Matrix  # Categorical: log-probabilities. Gaussian: means.
    spread: Matrix  # Categorical: probabilities. Gaussian: variances.
    latent: Matrix
    std: Matrix


@inner_kernel
def distribution(head: Head, outputs: Matrix, latent: Matrix) -> Distribution:
    """Read the actor's outputs, which it overwrites."""
    if head.kind != CATEGORICAL:
        std = noise_scales(head, outputs.shape[1])
        return Distribution(outputs, _variances(head, latent, std), latent, std)
    probabilities = np.empty(outputs.shape, F)
    for i in range(outputs.shape[0]):
        start = 0
        for size in head.sizes:
            largest = outputs[i, start]
            for j in range(start + 1, start + size):
                largest = max(largest, outputs[i, j])
            total = F(0)
            for j in range(start, start + size):
                probabilities[i, j] = np.exp(outputs[i, j] - largest)
                total += probabilities[i, j]
            shift = largest + np.log(total)
            for j in range(start, start + size):
                outputs[i, j] -= shift
                probabilities[i, j] /= total
            start += size
    return Distribution(outputs, probabilities, latent, head.log_std)


@inner_kernel
def choose(head: Head, batch: Distribution, noise: Matrix, deterministic: bool, actions: Matrix) -> None:
    """Fill `actions` with the modes, or with samples.

    :param noise: a row per sample: a uniform number per categorical dimension, a standard normal one per Gaussian
        dimension, or gSDE's (actions, latent) standard normal matrix, flattened
    """
    centre, spread, latent, std = batch
    for i in range(actions.shape[0]):
        start = 0
        for d in range(actions.shape[1]):
            if head.kind == CATEGORICAL:
                choice, below = 0, spread[i, start]
                for j in range(1, head.sizes[d]):
                    if deterministic:
                        choice = j if centre[i, start + j] > centre[i, start + choice] else choice
                    elif noise[i, d] >= below and spread[i, start + j] > 0:
                        choice = j
                    below += spread[i, start + j]
                actions[i, d] = choice
                start += head.sizes[d]
                continue
            action = centre[i, d]
            if not deterministic and head.kind == GAUSSIAN:
                action += std[d, 0] * noise[i, d]
            elif not deterministic:
                for h in range(latent.shape[1]):
                    action += latent[i, h] * std[d, h] * noise[i, d * latent.shape[1] + h]
            actions[i, d] = math.tanh(action) if head.squash else action


@inner_kernel
def evaluate(head: Head, batch: Distribution, actions: Matrix, log_probs: Vector, entropies: Vector) -> None:
    """Fill `log_probs` and `entropies`. A squashed Gaussian has no formula for entropy, so SB3 takes -log_prob."""
    centre, spread = batch.centre, batch.spread
    for i in range(actions.shape[0]):
        log_prob, entropy, start = F(0), F(0), 0
        for d in range(actions.shape[1]):
            if head.kind == CATEGORICAL:
                log_prob += centre[i, start + int(actions[i, d])]
                for j in range(start, start + head.sizes[d]):
                    entropy -= spread[i, j] * centre[i, j]
                start += head.sizes[d]
                continue
            action = _unsquashed(actions[i, d]) if head.squash else actions[i, d]
            log_scale = F(0.5) * (np.log(spread[i, d]) + F(LOG_2PI))
            log_prob -= F(0.5) * (action - centre[i, d]) * (action - centre[i, d]) / spread[i, d] + log_scale
            entropy += F(0.5) + log_scale
            if head.squash:
                log_prob -= F(math.log(1 - math.tanh(float(action)) ** 2 + EPSILON))
        log_probs[i] = log_prob
        entropies[i] = -log_prob if head.squash else entropy


@inner_kernel
def distribution_backward(
    head: Head, batch: Distribution, actions: Matrix, grad_log_prob: Vector, grad_entropy: F, delta: Matrix
) -> None:
    """From the loss's gradient at each log-probability and entropy, set log_std's, and `delta`, that at `outputs`."""
    centre, spread, latent, std = batch
    if head.kind == CATEGORICAL:
        for i in range(actions.shape[0]):
            start = 0
            for d in range(actions.shape[1]):
                entropy = F(0)
                for j in range(start, start + head.sizes[d]):
                    entropy -= spread[i, j] * centre[i, j]
                for j in range(start, start + head.sizes[d]):
                    delta[i, j] = -spread[i, j] * (grad_log_prob[i] + grad_entropy * (centre[i, j] + entropy))
                delta[i, start + int(actions[i, d])] += grad_log_prob[i]
                start += head.sizes[d]
        return

    grad_std_squared = np.empty(std.shape, F)
    for d in range(std.shape[0]):
        for h in range(std.shape[1]):
            grad_std_squared[d, h] = 0
    for i in range(actions.shape[0]):
        weight, entropy_weight = (
            (grad_log_prob[i] - grad_entropy, F(0)) if head.squash else (grad_log_prob[i], grad_entropy)
        )
        for d in range(actions.shape[1]):
            gap = (_unsquashed(actions[i, d]) if head.squash else actions[i, d]) - centre[i, d]
            delta[i, d] = weight * gap / spread[i, d]
            grad_variance = (weight * (gap * gap / spread[i, d] - F(1)) + entropy_weight) / (F(2) * spread[i, d])
            if head.kind == GAUSSIAN:
                grad_std_squared[d, 0] += grad_variance
            else:
                # On-policy gSDE does not learn its features through the noise, so nothing flows into `latent`.
                for h in range(latent.shape[1]):
                    grad_std_squared[d, h] += grad_variance * latent[i, h] * latent[i, h]
    for d in range(std.shape[0]):
        for h in range(std.shape[1]):
            grad_std_squared[d, h] *= 2 * std[d, h]
    set_log_std_gradient(head, std, grad_std_squared)
