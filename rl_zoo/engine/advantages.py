"""Generalised advantage estimation (Schulman et al. 2016), and the bootstrapping of a time limit."""

from rl_zoo.engine.jit import F, Flags, Indices, Matrix, Table, Vector, exact_kernel, kernel
from rl_zoo.engine.programs.program import run


@exact_kernel
def bootstrap(
    critic: Table, env: Indices, value: Vector, timeouts: Vector, has_final: Vector, gamma: F, rewards: Vector
) -> None:
    """A time limit is not a terminal state: where one cut an episode, add the value of its last observation.

    :param critic: fills `value` for the env whose index is in `env`
    """
    for i in range(len(rewards)):
        if timeouts[i] and has_final[i]:
            env[0] = i
            run(critic)
            rewards[i] += gamma * value[0]


@kernel
def estimate_advantages(
    rewards: Matrix, values: Matrix, starts: Matrix, last_values: Vector, last_dones: Flags,
    gamma: float, gae_lambda: float, advantages: Matrix,
) -> None:  # fmt: skip
    """Over (steps, envs) arrays."""
    for env in range(rewards.shape[1]):
        next_value, goes_on, advantage = float(last_values[env]), 0.0 if last_dones[env] else 1.0, 0.0
        for t in range(rewards.shape[0] - 1, -1, -1):
            advantage = rewards[t, env] + gamma * goes_on * (next_value + gae_lambda * advantage) - values[t, env]
            advantages[t, env] = advantage
            next_value, goes_on = float(values[t, env]), 1.0 - starts[t, env]
