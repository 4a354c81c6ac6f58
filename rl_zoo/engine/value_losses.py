"""The targets and losses of off-policy learners, and the sums that they log.

A loss takes a row of estimates and a row of targets for each transition. It fills `losses` and `errors`, which set
priorities, and gives the gradient of `scale` times the weighted sum of the losses.
"""

import math

import numpy as np

from rl_zoo.engine.jit import Doubles, F, Matrix, Vector, inline, inner_kernel

# The entries of a logged metric. One that is stale starts again with its next value.
TOTAL, COUNT, IS_STALE = range(3)


@inline
def _log(metric: Doubles, value: float) -> None:
    if metric[IS_STALE]:
        metric[TOTAL] = metric[COUNT] = metric[IS_STALE] = 0
    metric[TOTAL] += value
    metric[COUNT] += 1


@inner_kernel
def log_sum(values: Matrix, weights: Vector, scale: float, metric: Doubles) -> None:
    total = 0.0
    for i in range(len(values)):
        for j in range(values.shape[1]):
            total += values[i, j] * weights[j]
    _log(metric, scale * total)


@inner_kernel
def combine(parts: Matrix, takes_lowest: bool, out: Vector) -> None:
    """The lowest of each column, or its sum."""
    for j in range(len(out)):
        out[j] = parts[0, j]
    for i in range(1, len(parts)):
        for j in range(len(out)):
            out[j] = (out[j] if out[j] < parts[i, j] else parts[i, j]) if takes_lowest else out[j] + parts[i, j]


@inner_kernel
def keep_lowest(pooled: Matrix, out: Matrix) -> None:
    """The lowest numbers of each row, in order. Counting ranks vectorises, which sorting does not."""
    for i in range(len(pooled)):
        for j in range(pooled.shape[1]):
            value, rank = pooled[i, j], np.int32(0)
            for k in range(pooled.shape[1]):
                rank += np.int32((pooled[i, k] < value) | ((pooled[i, k] == value) & (k < j)))
            if rank < out.shape[1]:
                out[i, rank] = value


@inner_kernel
def discounts_of(dones: Vector, timeouts: Vector, gamma: F, out: Vector) -> None:
    for i in range(len(out)):
        out[i] = (F(1) - dones[i] * (F(1) - timeouts[i])) * gamma


@inner_kernel
def td_targets(
    rewards: Vector, discounts: Vector, next_values: Matrix, log_probs: Vector, alpha: Vector, out: Matrix
) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = rewards[i] + discounts[i] * (next_values[i, j] - alpha[0] * log_probs[i])


@inner_kernel
def smooth_actions(actions: Matrix, draws: Matrix, deviation: F, limit: F, out: Matrix) -> None:
    """TD3's target policy smoothing."""
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = min(max(actions[i, j] + min(max(draws[i, j] * deviation, -limit), limit), F(-1)), F(1))


@inner_kernel
def take_actions(values: Matrix, actions: Vector, out: Matrix) -> None:
    """:param values: a row for each sample, with the actions' values side by side for each quantile"""
    n_actions = values.shape[1] // out.shape[1]
    for i in range(len(out)):
        for k in range(out.shape[1]):
            out[i, k] = values[i, k * n_actions + np.int64(actions[i])]


@inner_kernel
def take_actions_backward(grad_out: Matrix, actions: Vector, grad_values: Matrix) -> None:
    n_actions = grad_values.shape[1] // grad_out.shape[1]
    for i in range(len(grad_out)):
        for k in range(grad_values.shape[1]):
            grad_values[i, k] = 0
        for k in range(grad_out.shape[1]):
            grad_values[i, k * n_actions + np.int64(actions[i])] = grad_out[i, k]


@inner_kernel
def squared_loss(
    values: Matrix, targets: Matrix, weights: Vector, scale: F, gradient: Matrix, losses: Vector, errors: Vector
) -> None:
    for i in range(len(losses)):
        error = values[i, 0] - targets[i, 0]
        errors[i], losses[i], gradient[i, 0] = abs(error), error * error, F(2) * scale * weights[i] * error


@inner_kernel
def huber_loss(
    values: Matrix, targets: Matrix, weights: Vector, scale: F, gradient: Matrix, losses: Vector, errors: Vector
) -> None:
    for i in range(len(losses)):
        error = values[i, 0] - targets[i, 0]
        slope = F(1) if error > 1 else F(-1) if error < -1 else error
        errors[i], losses[i], gradient[i, 0] = abs(error), slope * (error - F(0.5) * slope), scale * weights[i] * slope


@inner_kernel
def quantile_loss(
    values: Matrix, targets: Matrix, weights: Vector, scale: F, gradient: Matrix, losses: Vector, errors: Vector
) -> None:
    """The quantile Huber loss (Dabney et al. 2018), summed over the estimates and averaged over the targets."""
    n_quantiles, share = values.shape[1], F(1 / targets.shape[1])
    for i in range(len(losses)):
        loss = F(0)
        for j in range(n_quantiles):
            level, estimate, total = F((j + 0.5) / n_quantiles), values[i, j], F(0)
            for k in range(targets.shape[1]):
                error = targets[i, k] - estimate
                slope = F(1) if error > 1 else F(-1) if error < -1 else error
                weight = F(1) - level if error < 0 else level
                loss += weight * slope * (error - F(0.5) * slope)
                total -= weight * slope
            gradient[i, j] = total * share * scale * weights[i]
        errors[i] = losses[i] = loss * share


@inner_kernel
def actor_loss(
    values: Matrix, takes_lowest: bool, log_probs: Vector, alpha: Vector, gradient: Matrix, metric: Doubles
) -> None:
    """The mean of alpha * log_prob less the value, which is the lowest of the critics' or the mean of their quantiles.

    :param values: a row for each critic
    """
    loss = 0.0
    for j in range(values.shape[1]):
        lowest, n_sharing = F(math.inf), 0
        for i in range(len(values)):
            lowest = min(lowest, values[i, j])
        for i in range(len(values)):
            n_sharing += not takes_lowest or values[i, j] == lowest
        for i in range(len(values)):
            gradient[i, j] = -F(not takes_lowest or values[i, j] == lowest) / F(max(n_sharing, 1) * values.shape[1])
            loss += gradient[i, j] * values[i, j]
    for i in range(len(log_probs)):
        loss += alpha[0] * log_probs[i] / len(log_probs)
    _log(metric, loss)


@inner_kernel
def read_alpha(source: Vector, is_logarithm: bool, alpha: Vector, metric: Doubles) -> None:
    alpha[0] = np.exp(source[0]) if is_logarithm else source[0]
    _log(metric, alpha[0])


@inner_kernel
def temperature_loss(log_alpha: Vector, log_probs: Vector, target: float, gradient: Vector, metric: Doubles) -> None:
    """:param target: the entropy to reach"""
    excess = -target
    for i in range(len(log_probs)):
        excess -= log_probs[i] / len(log_probs)
    gradient[0] = excess
    _log(metric, log_alpha[0] * excess)
