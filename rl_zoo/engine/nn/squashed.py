"""SAC's actions: a Gaussian squashed by tanh, with plain noise or with gSDE (Raffin et al. 2021).

A backward pass is that of the mean of alpha * log_prob, plus a loss whose gradient at the actions is given.
"""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.engine.jit import F, Matrix, Vector, inline, inner_kernel
from rl_zoo.engine.nn.distributions import BELOW_ONE, EPSILON, LOG_2PI, Head, noise_scales, set_log_std_gradient
from rl_zoo.engine.nn.functions import clip

# SB3's bounds.
_LOG_STD_MIN, _LOG_STD_MAX = F(-20), F(2)


class Sample(NamedTuple):
    actions: Matrix
    log_probs: Vector
    offsets: Matrix  # From the means to the actions before tanh.
    variances: Matrix  # Only with gSDE.


@inline
def _tanh(x: F) -> F:
    """Rounded correctly near -1 and 1, where the log-probability is sensitive, and quicker than the C library's."""
    return F(1 - 2 / (math.exp(2 * np.float64(x)) + 1))


@inline
def _squashing(action: F) -> F:
    """What tanh adds to the log-probability. In float32, adding the terms in another order would round EPSILON."""
    return -np.log(F(1 - np.float64(action) ** 2 + EPSILON))


@inline
def _squashing_slope(action: F) -> F:
    """That term's derivative at the action before tanh."""
    slope = 1 - np.float64(action) ** 2
    return F(2 * action * slope / (slope + EPSILON))


@inner_kernel
def sample_gaussian(means: Matrix, log_stds: Matrix, draws: Matrix, out: Sample) -> None:
    for i in range(len(draws)):
        log_prob = F(0)
        for d in range(draws.shape[1]):
            log_std = clip(log_stds[i, d], _LOG_STD_MIN, _LOG_STD_MAX)
            out.offsets[i, d] = np.exp(log_std) * draws[i, d]
            out.actions[i, d] = _tanh(means[i, d] + out.offsets[i, d])
            log_prob += _squashing(out.actions[i, d]) - F(0.5) * draws[i, d] * draws[i, d] - log_std - F(LOG_2PI / 2)
        out.log_probs[i] = log_prob


@inner_kernel
def gaussian_backward(
    log_stds: Matrix, sample: Sample, grad_actions: Matrix, alpha: Vector, grad_means: Matrix, grad_log_stds: Matrix
) -> None:
    grad_log_prob = alpha[0] / F(len(grad_actions))
    for i in range(len(grad_actions)):
        for d in range(grad_actions.shape[1]):
            action, is_inside = sample.actions[i, d], _LOG_STD_MIN <= log_stds[i, d] <= _LOG_STD_MAX
            grad_means[i, d] = grad_actions[i, d] * (F(1) - action * action) + grad_log_prob * _squashing_slope(action)
            grad_log_stds[i, d] = (grad_means[i, d] * sample.offsets[i, d] - grad_log_prob) * F(is_inside)


@inner_kernel
def act_with_state_noise(means: Matrix, latent: Matrix, matrices: Matrix, actions: Matrix) -> None:
    """:param matrices: a (features, actions) matrix for each sample, flattened"""
    n_actions = actions.shape[1]
    for i in range(len(actions)):
        for d in range(n_actions):
            total = means[i, d]
            for h in range(latent.shape[1]):
                total += latent[i, h] * matrices[i, h * n_actions + d]
            actions[i, d] = _tanh(total)


@inner_kernel
def sample_state_noise(head: Head, means: Matrix, latent: Matrix, draws: Matrix, out: Sample) -> None:
    """:param draws: (actions, features), shared by the batch"""
    std = noise_scales(head, len(draws))
    for i in range(len(out.actions)):
        log_prob = F(0)
        for d in range(len(draws)):
            offset, variance = F(0), F(EPSILON)
            for h in range(latent.shape[1]):
                scaled = latent[i, h] * std[d, h]
                offset += scaled * draws[d, h]
                variance += scaled * scaled
            out.actions[i, d] = _tanh(means[i, d] + offset)
            # SB3 recovers the unsquashed action from the squashed one, which cuts off the far tails.
            recoverable = clip(out.actions[i, d], F(-BELOW_ONE), F(BELOW_ONE))
            offset = F(math.atanh(recoverable)) - means[i, d]
            out.offsets[i, d], out.variances[i, d] = offset, variance
            log_prob += _squashing(recoverable) - F(0.5) * (offset * offset / variance + np.log(variance) + F(LOG_2PI))
        out.log_probs[i] = log_prob


@inner_kernel
def state_noise_backward(
    head: Head, latent: Matrix, draws: Matrix, sample: Sample, grad_actions: Matrix, alpha: Vector,
    grad_means: Matrix, grad_latent: Matrix,
) -> None:  # fmt: skip
    """The gradient flows through the noise, and into the features."""
    std, grad_log_prob = noise_scales(head, len(draws)), alpha[0] / F(len(grad_actions))
    grad_std = np.empty(std.shape, F)
    for d in range(len(std)):
        for h in range(std.shape[1]):
            grad_std[d, h] = 0
    for i in range(len(grad_actions)):
        for h in range(latent.shape[1]):
            grad_latent[i, h] = 0
        for d in range(len(std)):
            action, pull = sample.actions[i, d], sample.offsets[i, d] / sample.variances[i, d]
            grad_offset = grad_actions[i, d] * (F(1) - action * action)
            if abs(action) <= F(BELOW_ONE):
                grad_offset += grad_log_prob * (_squashing_slope(action) - pull)
            twice_grad_variance = grad_log_prob * (pull * pull - F(1) / sample.variances[i, d])
            grad_means[i, d] = grad_offset + grad_log_prob * pull
            for h in range(latent.shape[1]):
                grad_scaled = grad_offset * draws[d, h] + twice_grad_variance * latent[i, h] * std[d, h]
                grad_latent[i, h] += grad_scaled * std[d, h]
                grad_std[d, h] += grad_scaled * latent[i, h]
    set_log_std_gradient(head, std, grad_std)
