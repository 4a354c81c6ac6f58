"""Acting, advantages and updates for PPO and A2C."""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.engine import optimizers
from rl_zoo.engine.jit import F, kernel
from rl_zoo.engine.nn.distributions import Distribution, Head, choose, distribution, distribution_backward, evaluate
from rl_zoo.engine.nn.mlp import Mlp, backward, forward, layer_input
from rl_zoo.engine.optimizers import Optimizer

# The columns of an update's statistics.
POLICY_LOSS, VALUE_LOSS, ENTROPY_LOSS, LOSS, APPROX_KL, CLIP_FRACTION = range(6)
N_STATISTICS = 6
# sb3-contrib's logit for an action that is not allowed.
_FORBIDDEN = F(-1e8)


class Rollout(NamedTuple):
    """Samples as float32 arrays, one row each."""

    actions: np.ndarray
    masks: np.ndarray  # 1 for each allowed action. Without masks it has no columns.
    values: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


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


@kernel
def _policy(actor: Mlp, head: Head, observations: np.ndarray, masks: np.ndarray) -> Distribution:
    outputs = forward(actor, observations)
    for i in range(masks.shape[0]):
        for j in range(masks.shape[1]):
            outputs[i, j] = outputs[i, j] if masks[i, j] else _FORBIDDEN
    return distribution(head, outputs, layer_input(actor, len(actor.layers) - 1, observations))


@kernel
def estimate_values(critic: Mlp, observations: np.ndarray, values: np.ndarray) -> None:
    outputs = forward(critic, observations)
    for i in range(len(values)):
        values[i] = outputs[i, 0]


@kernel
def act(
    actor: Mlp,
    head: Head,
    observations: np.ndarray,
    masks: np.ndarray,
    noise: np.ndarray,
    deterministic: bool,
    actions: np.ndarray,
    log_probs: np.ndarray,
) -> None:
    batch = _policy(actor, head, observations, masks)
    choose(head, batch, noise, deterministic, actions)
    evaluate(head, batch, actions, log_probs, np.empty(len(log_probs), F))


@kernel
def estimate_advantages(
    rewards: np.ndarray, values: np.ndarray, starts: np.ndarray, last_values: np.ndarray, last_dones: np.ndarray,
    gamma: float, gae_lambda: float, advantages: np.ndarray,
) -> None:  # fmt: skip
    """Generalised advantage estimation (Schulman et al. 2016) over (steps, envs) arrays."""
    for env in range(rewards.shape[1]):
        next_value, goes_on, advantage = float(last_values[env]), 0.0 if last_dones[env] else 1.0, 0.0
        for t in range(rewards.shape[0] - 1, -1, -1):
            advantage = rewards[t, env] + gamma * goes_on * (next_value + gae_lambda * advantage) - values[t, env]
            advantages[t, env] = advantage
            next_value, goes_on = float(values[t, env]), 1.0 - starts[t, env]


@kernel
def _gather(source: np.ndarray, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
    for i in range(len(rows)):
        for j in range(source.shape[1]):
            out[i, j] = source[rows[i], j]
    return out[: len(rows)]


@kernel
def _mean_and_scale(advantages: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    mean, squares = 0.0, 0.0
    for row in rows:
        mean += advantages[row]
    mean /= len(rows)
    for row in rows:
        squares += (advantages[row] - mean) ** 2
    return mean, 1 / (math.sqrt(squares / (len(rows) - 1)) + 1e-8)


@kernel
def set_gradients(
    actor: Mlp,
    critic: Mlp,
    head: Head,
    objective: Objective,
    data: Rollout,
    rows: np.ndarray,
    observations: np.ndarray,
    to_inputs: bool,
    statistics: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The loss of one minibatch and its gradients: PPO's (Schulman et al. 2017) or A2C's (Mnih et al. 2016).

    With `to_inputs`, returns the gradients at `observations`, through the actor and through the critic.
    """
    n = len(rows)
    masks = _gather(data.masks, rows, np.empty((n, data.masks.shape[1]), F))
    actions = _gather(data.actions, rows, np.empty((n, data.actions.shape[1]), F))
    log_probs, entropies, grad_log_prob = np.empty(n, F), np.empty(n, F), np.empty(n, F)
    batch = _policy(actor, head, observations, masks)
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
    delta = distribution_backward(head, batch, actions, grad_log_prob, F(-objective.ent_coef / n))
    for i in range(n):
        for j in range(masks.shape[1]):
            delta[i, j] *= masks[i, j]
    grad_via_actor = backward(actor, observations, delta, np.bool_(True), to_inputs)

    values = forward(critic, observations)
    value_loss = 0.0
    for i in range(n):
        move = values[i, 0] - data.values[rows[i]]
        is_flat = abs(move) > objective.clip_range_vf
        value = data.values[rows[i]] + math.copysign(objective.clip_range_vf, move) if is_flat else values[i, 0]
        error = value - data.returns[rows[i]]
        value_loss += error * error
        values[i, 0] = 0 if is_flat else 2 * objective.vf_coef * error / n
    grad_via_critic = backward(critic, observations, values, np.bool_(True), to_inputs)

    statistics[POLICY_LOSS] = policy_loss / n
    statistics[VALUE_LOSS] = value_loss / n
    statistics[ENTROPY_LOSS] = -entropy / n
    statistics[LOSS] = (policy_loss - objective.ent_coef * entropy + objective.vf_coef * value_loss) / n
    statistics[APPROX_KL] = kl / n
    statistics[CLIP_FRACTION] = clipped / n
    return grad_via_actor, grad_via_critic


@kernel
def train_epoch(
    actor: Mlp, critic: Mlp, head: Head, optimizer: Optimizer, objective: Objective, data: Rollout, order: np.ndarray,
    features: np.ndarray, scratch: np.ndarray, statistics: np.ndarray,
) -> int:  # fmt: skip
    """One pass over `order`, in minibatches the size of `scratch`, with a row of `statistics` for each.

    Returns the number of steps taken, which is short if the KL divergence passed its limit.
    """
    size = scratch.shape[0]
    for index in range(len(statistics)):
        rows = order[index * size : (index + 1) * size]
        observations = _gather(features, rows, scratch)
        set_gradients(actor, critic, head, objective, data, rows, observations, np.bool_(False), statistics[index])
        if statistics[index, APPROX_KL] > objective.max_kl:
            return index
        optimizers.step(optimizer, objective.max_grad_norm)
    return len(statistics)
