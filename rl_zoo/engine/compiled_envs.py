"""Stepping compiled envs as a vector env does, with time limits and resets."""

from typing import NamedTuple

import numpy as np

from rl_zoo.engine.jit import DoubleMatrix, Indices, Table, Vector, inner_kernel
from rl_zoo.engine.programs.program import run

# The entries of an env's outcome, which the values of its info follow, and the phases that it goes through.
PHASE, REWARD, TERMINATED, TRUNCATED, INFO = range(5)
START, TRANSITION, OBSERVE, DONE = range(4)
# The entries of a tally.
STEPS, EPISODES = range(2)


class Signals(NamedTuple):
    """What the last step gave, with an entry for each env."""

    rewards: Vector
    dones: Vector
    timeouts: Vector
    any_done: Indices


@inner_kernel
def step_envs(
    advancing: Table, endings: Table, outcomes: DoubleMatrix, elapsed: Indices, limits: Indices, out: Signals,
    tally: Indices, done_log: Table,
) -> None:  # fmt: skip
    """:param advancing: takes a step in every env
    :param endings: two calls for each env: one that keeps its last observation, and one that resets it
    """
    out.any_done[0] = 0
    for i in range(len(outcomes)):
        outcomes[i, PHASE] = TRANSITION
    run(advancing)
    for i in range(len(outcomes)):
        # An exception does not leave its thread.
        if outcomes[i, PHASE] != DONE:
            raise RuntimeError("an error")
        elapsed[i] += 1
        is_terminal = outcomes[i, TERMINATED] != 0
        is_cut = not is_terminal and (outcomes[i, TRUNCATED] != 0 or elapsed[i] >= limits[i])
        out.rewards[i], out.timeouts[i] = outcomes[i, REWARD], is_cut
        out.dones[i] = done_log[tally[STEPS], i] = np.int64(is_terminal or is_cut)
        if is_terminal or is_cut:
            outcomes[i, PHASE], elapsed[i], out.any_done[0] = START, 0, 1
            run(endings[2 * i : 2 * i + 2])
            tally[EPISODES] += 1


@inner_kernel
def run_until(step: Table, limits: Indices, tally: Indices) -> None:
    """Repeat a step until the tally reaches the limit of steps, or that of episodes."""
    while tally[STEPS] < limits[STEPS] and tally[EPISODES] < limits[EPISODES]:
        run(step)
        tally[STEPS] += 1
