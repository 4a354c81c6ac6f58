"""Acting, advantages and updates for PPO and A2C."""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.engine.jit import (
    DoubleMatrix,
    Doubles,
    F,
    Flags,
    Indices,
    Matrix,
    Table,
    Vector,
    exact_kernel,
    inner_kernel,
    kernel,
)
from rl_zoo.engine.nn.distributions import Distribution, Head, choose, distribution, distribution_backward, evaluate
from rl_zoo.engine.optimizers import Optimizer, step
from rl_zoo.engine.programs.program import run

# The columns of an update's statistics.
POLICY_LOSS, VALUE_LOSS, ENTROPY_LOSS, LOSS, APPROX_KL, CLIP_FRACTION = range(6)
N_STATISTICS = 6
# sb3-contrib's logit for an action that is not allowed.
_FORBIDDEN = F(-1e8)


class Rollout(NamedTuple):
    """Samples as float32 arrays, one row each."""

    actions: Matrix
    masks: Matrix  # 1 for each allowed action. Without masks it has no columns.
    values: Vector
    log_probs: Vector
    advantages: Vector
    returns: Vector


class Objective(NamedTuple):
    """Infinity switches a limit off."""

    is_ppo: bool
    normalize_advantage: bool
    ent_coef: float
    vf_coef: float
    max_grad_norm: float
    clip_range: float = math.inf
    clip_range_vf: float = math.inf
    max_kl: float = math.inf


class Passes(NamedTuple):
    """A network's tables, and the arrays that they work on. It gives the actor's outputs, `latent` and the values."""

    forward: Table
    backward: Table
    inputs: Matrix
    outputs: Matrix
    latent: Matrix
    values: Matrix
    grad_outputs: Matrix
    grad_values: Matrix


@inner_kernel
def _policy(head: Head, outputs: Matrix, latent: Matrix, masks: Matrix) -> Distribution:
    allowed = np.empty(outputs.shape, F)
    for i in range(outputs.shape[0]):
        for j in range(outputs.shape[1]):
            allowed[i, j] = outputs[i, j] if masks.size == 0 or masks[i, j] else _FORBIDDEN
    return distribution(head, allowed, latent)


@kernel
def act(
    head: Head, outputs: Matrix, latent: Matrix, masks: Matrix, noise: Matrix, actions: Matrix, log_probs: Vector
) -> None:
    """Without `noise`, it takes the modes."""
    batch = _policy(head, outputs, latent, masks)
    choose(head, batch, noise, noise.size == 0, actions)
    evaluate(head, batch, actions, log_probs, np.empty(len(log_probs), F))


@exact_kernel
def bootstrap(
    critic: Table, inputs: Matrix, values: Matrix, finals: Matrix, timeouts: Vector, has_final: Vector, gamma: F,
    rewards: Vector,
) -> None:  # fmt: skip
    """A time limit is not a terminal state: where one cut an episode, add the value of its last observation."""
    for i in range(len(rewards)):
        if timeouts[i] and has_final[i]:
            for j in range(finals.shape[1]):
                inputs[0, j] = finals[i, j]
            run(critic, 1)
            rewards[i] += gamma * values[0, 0]


@kernel
def estimate_advantages(
    rewards: Matrix, values: Matrix, starts: Matrix, last_values: Vector, last_dones: Flags,
    gamma: float, gae_lambda: float, advantages: Matrix,
) -> None:  # fmt: skip
    """Generalised advantage estimation (Schulman et al. 2016) over (steps, envs) arrays."""
    for env in range(rewards.shape[1]):
        next_value, goes_on, advantage = float(last_values[env]), 0.0 if last_dones[env] else 1.0, 0.0
        for t in range(rewards.shape[0] - 1, -1, -1):
            advantage = rewards[t, env] + gamma * goes_on * (next_value + gae_lambda * advantage) - values[t, env]
            advantages[t, env] = advantage
            next_value, goes_on = float(values[t, env]), 1.0 - starts[t, env]


@inner_kernel
def _gather(source: Matrix, rows: Indices, out: Matrix) -> Matrix:
    for i in range(len(rows)):
        for j in range(source.shape[1]):
            out[i, j] = source[rows[i], j]
    return out[: len(rows)]


@inner_kernel
def _mean_and_scale(advantages: Vector, rows: Indices) -> tuple[float, float]:
    mean, squares = 0.0, 0.0
    for row in rows:
        mean += advantages[row]
    mean /= len(rows)
    for row in rows:
        squares += (advantages[row] - mean) ** 2
    return mean, 1 / (math.sqrt(squares / (len(rows) - 1)) + 1e-8)


@kernel
def loss_gradients(
    network: Passes, head: Head, objective: Objective, data: Rollout, rows: Indices, statistics: Doubles
) -> None:
    """PPO's loss (Schulman et al. 2017) or A2C's (Mnih et al. 2016) for a minibatch that the network has just seen.

    Sets the loss's gradient at the network's outputs, and at the head's own parameters.
    """
    n, values, delta = len(rows), network.values, network.grad_outputs
    masks = _gather(data.masks, rows, np.empty((n, data.masks.shape[1]), F))
    actions = _gather(data.actions, rows, np.empty((n, data.actions.shape[1]), F))
    log_probs, entropies, grad_log_prob = np.empty(n, F), np.empty(n, F), np.empty(n, F)
    batch = _policy(head, network.outputs[:n], network.latent[:n], masks)
    evaluate(head, batch, actions, log_probs, entropies)
    centre, scale = _mean_and_scale(data.advantages, rows) if objective.normalize_advantage and n > 1 else (0.0, 1.0)

    policy_loss = entropy = kl = clipped = 0.0
    for i in range(n):
        advantage = (data.advantages[rows[i]] - centre) * scale
        entropy += entropies[i]
        if not objective.is_ppo:
            policy_loss -= advantage * log_probs[i]
            grad_log_prob[i] = -advantage / n
            continue
        log_ratio = log_probs[i] - data.log_probs[rows[i]]
        ratio = math.exp(float(log_ratio))
        bounded = min(max(ratio, 1 - objective.clip_range), 1 + objective.clip_range)
        is_flat = advantage * bounded < advantage * ratio
        policy_loss -= advantage * (bounded if is_flat else ratio)
        grad_log_prob[i] = 0 if is_flat else -advantage * ratio / n
        kl += ratio - 1 - log_ratio
        clipped += bounded != ratio
    distribution_backward(head, batch, actions, grad_log_prob, F(-objective.ent_coef / n), delta)
    for i in range(n):
        for j in range(masks.shape[1]):
            delta[i, j] *= masks[i, j]

    value_loss = 0.0
    for i in range(n):
        move = values[i, 0] - data.values[rows[i]]
        is_flat = abs(move) > objective.clip_range_vf
        value = data.values[rows[i]] + math.copysign(objective.clip_range_vf, move) if is_flat else values[i, 0]
        error = value - data.returns[rows[i]]
        value_loss += error * error
        network.grad_values[i, 0] = 0 if is_flat else 2 * objective.vf_coef * error / n

    statistics[POLICY_LOSS] = policy_loss / n
    statistics[VALUE_LOSS] = value_loss / n
    statistics[ENTROPY_LOSS] = -entropy / n
    statistics[LOSS] = (policy_loss - objective.ent_coef * entropy + objective.vf_coef * value_loss) / n
    statistics[APPROX_KL] = kl / n
    statistics[CLIP_FRACTION] = clipped / n


@kernel
def train_epoch(
    network: Passes, head: Head, optimizer: Optimizer, objective: Objective, data: Rollout, inputs: Matrix,
    order: Indices, size: int, statistics: DoubleMatrix,
) -> int:  # fmt: skip
    """One pass over `order`, in minibatches of `size`, with a row of `statistics` for each.

    Returns the number of steps taken, which is short if the KL divergence passed its limit.
    """
    for index in range(len(statistics)):
        rows = order[index * size : (index + 1) * size]
        _gather(inputs, rows, network.inputs)
        run(network.forward, len(rows))
        loss_gradients(network, head, objective, data, rows, statistics[index])
        if statistics[index, APPROX_KL] > objective.max_kl:
            return index
        run(network.backward, len(rows))
        step(optimizer, objective.max_grad_norm)
    return len(statistics)
