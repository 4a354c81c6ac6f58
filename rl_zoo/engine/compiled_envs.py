"""Stepping compiled envs as a vector env does, with time limits and resets."""

from typing import NamedTuple

import numpy as np

from rl_zoo.engine.jit import DoubleMatrix, Indices, Table, Vector, inner_kernel
from rl_zoo.engine.programs.program import run

# The entries of an env's outcome, and the phases that it goes through.
REWARD, TERMINATED, TRUNCATED, PHASE = range(4)
N_OUTCOMES = 4
START, TRANSITION, OBSERVE = range(3)
# The entries of a tally. The last is the env that is being stepped, or -1.
STEPS, EPISODES, ACTIVE_ENV = range(3)


class Signals(NamedTuple):
    """What the last step gave, with an entry for each env."""

    rewards: Vector
    dones: Vector
    timeouts: Vector
    any_done: Indices


@inner_kernel
def step_envs(
    calls: Table, outcomes: DoubleMatrix, elapsed: Indices, limits: Indices, out: Signals, tally: Indices,
    reward_log: DoubleMatrix, done_log: Table,
) -> None:  # fmt: skip
    """:param calls: two for each env: one that advances it, and one that keeps its last observation"""
    out.any_done[0] = 0
    for i in range(len(outcomes)):
        tally[ACTIVE_ENV], outcomes[i, PHASE] = i, TRANSITION
        run(calls[2 * i : 2 * i + 1])
        elapsed[i] += 1
        is_terminal = outcomes[i, TERMINATED] != 0
        is_cut = not is_terminal and (outcomes[i, TRUNCATED] != 0 or elapsed[i] >= limits[i])
        out.rewards[i] = reward_log[i, tally[STEPS]] = outcomes[i, REWARD]
        out.timeouts[i] = is_cut
        out.dones[i] = done_log[tally[STEPS], i] = np.int64(is_terminal or is_cut)
        if is_terminal or is_cut:
            run(calls[2 * i + 1 : 2 * i + 2])
            outcomes[i, PHASE], elapsed[i], out.any_done[0] = START, 0, 1
            run(calls[2 * i : 2 * i + 1])
            tally[EPISODES] += 1
    tally[ACTIVE_ENV] = -1


@inner_kernel
def run_until(step: Table, limits: Indices, tally: Indices) -> None:
    """Repeat a step until the tally reaches the limit of steps, or that of episodes."""
    while tally[STEPS] < limits[STEPS] and tally[EPISODES] < limits[EPISODES]:
        run(step)
        tally[STEPS] += 1
