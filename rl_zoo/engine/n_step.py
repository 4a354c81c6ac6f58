"""The n-step returns of SB3's NStepReplayBuffer, with the same rounding. Transitions are counted along rows of envs."""

from rl_zoo.engine.jit import DoubleMatrix, F, Indices, Matrix, Table, Vector, exact_kernel


@exact_kernel
def find_windows(
    chosen: Indices, dones: Matrix, next_row: Indices, windows: Table, last: Indices, lengths: Indices
) -> None:
    """A window ends with its episode, with the newest row, or after n steps. Its last transition fills the rest."""
    n_rows, n_envs = dones.shape
    for i in range(len(chosen)):
        row, env, lengths[i] = chosen[i] // n_envs, chosen[i] % n_envs, 1
        for k in range(windows.shape[1]):
            windows[i, k] = last[i] = row * n_envs + env
            following = row + 1 if row + 1 < n_rows else 0
            if k + 1 < windows.shape[1] and not dones[row, env] and following != next_row[0]:
                row, lengths[i] = following, lengths[i] + 1


@exact_kernel
def sum_windows(rewards: DoubleMatrix, lengths: Indices, powers: Vector, returns: Vector, discounts: Vector) -> None:
    """:param powers: those of gamma, from 0 to n"""
    for i in range(len(lengths)):
        returns[i], discounts[i] = 0, powers[lengths[i]]
        for k in range(lengths[i]):
            returns[i] += F(rewards[i, k]) * powers[k]
