"""From a network's outputs to the actions that an env receives, with SB3's rounding."""

from typing import NamedTuple

from rl_zoo.core.errors import NotFinite
from rl_zoo.engine.jit import DoubleMatrix, Doubles, F, Matrix, exact_kernel, inline, rounded


class Bounds(NamedTuple):
    """Those of a Box."""

    low: Doubles
    high: Doubles
    is_single: bool


@inline
def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@exact_kernel
def check_actions(actions: Matrix) -> None:
    for i in range(len(actions)):
        for j in range(actions.shape[1]):
            if actions[i, j] != actions[i, j]:
                raise NotFinite("Training has diverged: the policy gives an action that is NaN.")


@exact_kernel
def to_bounds(actions: Matrix, bounds: Bounds, is_squashed: bool, out: DoubleMatrix) -> None:
    """Stretch squashed actions from -1 and 1 to the bounds, or clip others."""
    for j in range(actions.shape[1]):
        low, high, is_single = bounds.low[j], bounds.high[j], bounds.is_single
        for i in range(len(actions)):
            stretched = rounded(F(0.5) * (actions[i, j] + F(1)) * rounded(high - low, is_single), is_single)
            out[i, j] = rounded(low + stretched, is_single) if is_squashed else _clip(actions[i, j], low, high)


@exact_kernel
def squeeze_and_perturb(actions: DoubleMatrix, bounds: Bounds, noise: Matrix, out: Matrix) -> None:
    """Scale actions to between -1 and 1, as a replay buffer holds them, and add `noise` unless it is empty."""
    for j in range(actions.shape[1]):
        low, is_single = bounds.low[j], bounds.is_single
        for i in range(len(actions)):
            share = rounded(actions[i, j] - low, is_single) / rounded(bounds.high[j] - low, is_single)
            scaled = rounded(2 * rounded(share, is_single) - 1, is_single)
            out[i, j] = _clip(scaled + noise[i, j], -1.0, 1.0) if noise.size else scaled


@exact_kernel
def rescale(actions: DoubleMatrix, centre: Doubles, radius: Doubles, bounds: Bounds) -> None:
    """From the agent's range to the env's bounds, in place."""
    for i in range(len(actions)):
        for j in range(actions.shape[1]):
            actions[i, j] = _clip(centre[j] + radius[j] * actions[i, j], bounds.low[j], bounds.high[j])
