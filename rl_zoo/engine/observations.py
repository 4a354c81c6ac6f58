"""What SB3's VecNormalize and VecFrameStack do to a batch of observations, with the same rounding.

Values are held as doubles. Where numpy would compute in float32, each result is rounded to that.
"""

import math

from rl_zoo.engine.jit import DoubleMatrix, Doubles, F, Vector, exact_kernel, inline, rounded

# The rows of running statistics. The count is the same in each column.
MEAN, VARIANCE, COUNT = range(3)


@exact_kernel
def _total(values: Doubles, is_pairwise: bool, is_single: bool) -> float:
    """numpy adds up a vector in eight strands, and a column of a matrix from top to bottom."""
    whole = len(values) - len(values) % 8 if is_pairwise else 0
    for k in range(8, whole):
        values[k % 8] = rounded(values[k % 8] + values[k], is_single)
    for gap in (1, 2, 4):
        for k in range(0, 8 if whole else 0, 2 * gap):
            values[k] = rounded(values[k] + values[k + gap], is_single)
    total = values[0] if whole else 0.0
    for k in range(whole, len(values)):
        total = rounded(total + values[k], is_single)
    return total


@exact_kernel
def update_moments(batch: DoubleMatrix, is_single: bool, moments: DoubleMatrix, scratch: Doubles) -> None:
    """Join a batch's mean and variance with the running ones (Chan et al. 1979)."""
    n, width = batch.shape
    for j in range(width):
        for i in range(n):
            scratch[i] = batch[i, j]
        mean = rounded(_total(scratch, width == 1, is_single) / n, is_single)
        for i in range(n):
            gap = rounded(batch[i, j] - mean, is_single)
            scratch[i] = rounded(gap * gap, is_single)
        variance = rounded(_total(scratch, width == 1, is_single) / n, is_single)
        count, delta = moments[COUNT, j], mean - moments[MEAN, j]
        squares = moments[VARIANCE, j] * count + rounded(variance * n, is_single)
        moments[MEAN, j] += delta * n / (count + n)
        moments[VARIANCE, j] = (squares + delta * delta * count * n / (count + n)) / (count + n)
        moments[COUNT, j] = count + n


@exact_kernel
def normalize(
    batch: DoubleMatrix, moments: DoubleMatrix, subtracts_mean: bool, epsilon: float, clip: float, out: DoubleMatrix
) -> None:
    for j in range(batch.shape[1]):
        mean, deviation = moments[MEAN, j] if subtracts_mean else 0.0, math.sqrt(moments[VARIANCE, j] + epsilon)
        for i in range(len(batch)):
            value = (batch[i, j] - mean) / deviation
            out[i, j] = F(clip if value > clip else -clip if value < -clip else value)


@exact_kernel
def unnormalize(batch: DoubleMatrix, moments: DoubleMatrix, epsilon: float, out: DoubleMatrix) -> None:
    for j in range(batch.shape[1]):
        for i in range(len(batch)):
            out[i, j] = batch[i, j] * math.sqrt(moments[VARIANCE, j] + epsilon) + moments[MEAN, j]


@exact_kernel
def discount_returns(returns: DoubleMatrix, gamma: float, rewards: Vector) -> None:
    for i in range(len(returns)):
        returns[i, 0] = returns[i, 0] * gamma + rewards[i]


@exact_kernel
def clear_timeouts(timeouts: Vector, dones: Vector) -> None:
    """A time limit is not a terminal state."""
    for i in range(len(dones)):
        dones[i] *= F(1) - timeouts[i]


@exact_kernel
def replace_rows(flags: Vector, source: DoubleMatrix, out: DoubleMatrix) -> None:
    """Those whose flag is set."""
    for i in range(len(out)):
        for j in range(out.shape[1] if flags[i] else 0):
            out[i, j] = source[i, j]


@exact_kernel
def stack_frames(
    frames: DoubleMatrix, final_frames: DoubleMatrix, dones: Vector, stacks: DoubleMatrix, final_stacks: DoubleMatrix
) -> None:
    kept = stacks.shape[1] - frames.shape[1]
    for i in range(len(frames)):
        for j in range(kept):
            final_stacks[i, j] = stacks[i, j + frames.shape[1]]
            stacks[i, j] = 0 if dones[i] else final_stacks[i, j]
        for j in range(frames.shape[1]):
            stacks[i, kept + j], final_stacks[i, kept + j] = frames[i, j], final_frames[i, j]


@inline
def _is_finite(batch: DoubleMatrix, row: int) -> bool:
    total = 0.0
    for j in range(batch.shape[1]):
        total += batch[row, j] * 0
    return total == 0


@exact_kernel
def check_finite(observations: DoubleMatrix, finals: DoubleMatrix, rewards: Vector, dones: Vector) -> None:
    for i in range(len(rewards)):
        if not (math.isfinite(rewards[i]) and _is_finite(observations, i) and (not dones[i] or _is_finite(finals, i))):
            raise FloatingPointError
