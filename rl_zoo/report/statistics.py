"""Estimates with 95% intervals that hold with few runs. `strata` holds one array per env, with a score per run.

The aggregates are those of Agarwal et al. (2021), "Deep reinforcement learning at the edge of the statistical
precipice". Their bootstrap intervals are too narrow below ten runs, so each has an interval of its own here.
benchmarks/intervals.py measures how often those hold the true value.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from rl_zoo.report.tables import Estimate

MEAN_INTERVAL = "95% t interval of the mean over runs, widened for skew"
MEDIAN_INTERVAL = "95% interval of the median from the runs' order, joined with the mean's below six runs"
IQM_INTERVAL = "95% t interval from the winsorised scores, widened for skew"
SHARE_INTERVAL = "95% Clopper-Pearson interval"
CHANCE_INTERVAL = "95% score interval (Newcombe)"
PAIRED_INTERVAL = "95% t interval over both runs and episodes, widened for skew"
WITH_EPISODES = ", and for the choice of episodes"
FEW_RUNS, TWO_PEAKS, ALL_EQUAL = "few runs", "two peaks", "all equal"
CAUTIONS = {
    FEW_RUNS: "with fewer than five runs, no interval holds its level if the scores are skewed",
    TWO_PEAKS: "the runs fall into two groups, whose shares so few runs can't tell",
    ALL_EQUAL: "the runs show no spread, and the next one may still differ",
}
_TAIL = 0.025
# From this many runs on, the spread that they show can be trusted even if it has two peaks.
_MANY_RUNS = 30

Strata = Sequence[np.ndarray]
Band = tuple[np.ndarray, np.ndarray, np.ndarray]
# How far an interval reaches below and above its estimate.
Margins = tuple[float, float]


def common_episodes(runs: Sequence[np.ndarray]) -> np.ndarray:
    """A table of the episodes that every run has a value for."""
    table = np.array([row[: min(map(len, runs))] for row in runs])
    return table[:, np.isfinite(table).all(axis=0)]


def run_means(runs: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([np.nanmean(row) for row in runs])


def _margins(error: np.ndarray, cumulant: np.ndarray, freedom: float) -> tuple[np.ndarray, np.ndarray]:
    """How far an interval reaches below and above an estimate with this standard error and third cumulant.

    The first Cornish-Fisher term (Johnson 1978) lengthens the side of the long tail. A few runs often hide that tail,
    so the other side is never shortened, and both get a stricter level that fades as the runs grow.
    """
    plain, strict = scipy.special.stdtrit(freedom, [1 - _TAIL, 1 - _TAIL / (1 + 2 / (freedom + 1))])
    shift = (2 * plain**2 + 1) / 6 * cumulant / np.where(error > 0, error, 1) ** 2
    return strict * error + np.maximum(-shift, 0), strict * error + np.maximum(shift, 0)


def _moments(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance and the third cumulant of the mean over the first axis."""
    n, centred = len(samples), samples - samples.mean(axis=0)
    third = (centred**3).sum(axis=0) / (n * (n - 1) * (n - 2)) if n > 2 else 0 * centred[0]
    return (centred**2).sum(axis=0) / (n * (n - 1)), third


def _joint_margins(parts: list[tuple[float, float, float]]) -> tuple[float, float]:
    """For a sum of independent terms, each with its variance, third cumulant and degrees of freedom (Satterthwaite)."""
    variances, cumulants, freedoms = np.array(parts, float).T
    if not variances.any():
        return 0.0, 0.0
    shares = variances / variances.sum()
    below, above = _margins(np.sqrt(variances.sum()), cumulants.sum(), 1 / (shares**2 / freedoms).sum())
    return float(below), float(above)


def _has_two_peaks(scores: np.ndarray) -> bool:
    """Whether one gap takes up most of the range. Five normal scores have such a gap once in a hundred times."""
    gaps = np.diff(np.sort(scores))
    return bool(gaps.max() > (0.85 if len(scores) < 7 else 0.7) * gaps.sum())


def caution(*strata: np.ndarray) -> str:
    """Why no method can promise its level for these runs, if there is a sign of that."""
    if min(map(len, strata)) < 2:
        return ""
    if min(map(len, strata)) < 5:
        return FEW_RUNS
    if not any(map(np.ptp, strata)):
        return ALL_EQUAL
    return TWO_PEAKS if any(len(part) < _MANY_RUNS and _has_two_peaks(part) for part in strata) else ""


def unseen_share(n_runs: int) -> float:
    """The largest share of runs that could fail, and still be missing from `n_runs` one time in twenty."""
    return float(1 - 0.05 ** (1 / n_runs))


def mean_band(samples: np.ndarray) -> Band:
    """The mean over the first axis, and the ends of its interval."""
    middle = samples.mean(axis=0)
    if len(samples) < 2:
        return middle, middle * np.nan, middle * np.nan
    variance, cumulant = _moments(samples)
    below, above = _margins(np.sqrt(variance), cumulant, len(samples) - 1)
    return middle, middle - below, middle + above


def mean(samples: np.ndarray) -> Estimate:
    middle, low, high = map(float, mean_band(samples))
    return Estimate(middle, low, high, caution(samples))


def episode_margins(runs: Sequence[np.ndarray]) -> Margins:
    """How far the choice of episodes may move the mean of these runs, each of which has a value for each episode."""
    means = common_episodes(runs).mean(axis=0)
    if len(means) < 2:
        return 0.0, 0.0
    middle, low, high = map(float, mean_band(means))
    return middle - low, high - middle


def widened(estimate: Estimate, *margins: Margins) -> Estimate:
    """With further, independent sources of doubt.

    Each side is the root of the sum of the squared margins (Zou and Donner 2008), so no source can narrow it.
    """
    value, low, high, reason = estimate
    below, above = (math.hypot(*side) for side in zip((value - low, high - value), *margins, strict=True))
    return Estimate(value, value - below, value + above, reason)


def crossed_mean(runs: Sequence[np.ndarray]) -> Estimate:
    """The mean of the runs' own means, where both the runs and their common episodes are samples."""
    return widened(mean(run_means(runs)), episode_margins(runs))


def median(samples: np.ndarray) -> Estimate:
    n, ordered = len(samples), np.sort(samples)
    # The most runs that may be dropped at each end, if even the whole range is enough.
    cut = int((scipy.special.bdtr(np.arange(n), n, 0.5) <= _TAIL).sum()) - 1
    _, low, high, reason = mean(samples)
    if n > 1:
        low, high = (ordered[cut], ordered[-1 - cut]) if cut >= 0 else np.sort([low, high, *ordered])[[0, -1]]
    return Estimate(float(np.median(samples)), low, high, reason)


def interquartile_mean(strata: Strata) -> Estimate:
    """The mean of the middle half of all the runs. Its interval is Tukey and McLaughlin's, by strata."""
    pooled = np.sort(np.concatenate(strata))
    cut = len(pooled) // 4
    middle = pooled[cut : len(pooled) - cut]
    value = float(middle.mean())
    if min(map(len, strata)) < 2:
        return Estimate(value)
    # Yuen's correction, as the winsorised scores vary as few as the middle ones do.
    few = len(middle) * (len(pooled) - 1) / (len(pooled) * (len(middle) - 1))
    parts: list[tuple[float, float, float]] = []
    for scores in strata:
        variance, cumulant = _moments(scores.clip(middle[0], middle[-1]))
        weight, kept = len(scores) / len(middle), int(np.sum((scores >= middle[0]) & (scores <= middle[-1])))
        parts.append((float(variance * weight**2 * few), float(cumulant * weight**3), max(kept - 1, 1)))
    below, above = _joint_margins(parts)
    return Estimate(value, value - below, value + above, caution(*strata))


def performance_profile(strata: Strata, thresholds: np.ndarray) -> Band:
    """The share of runs above each threshold, averaged over the envs."""
    share = np.mean([(scores[:, None] > thresholds).mean(axis=0) for scores in strata], axis=0)
    if min(map(len, strata)) < 2:
        return share, share * np.nan, share * np.nan
    # As many runs of one env would give a share of the same variance, at most.
    n = len(strata) ** 2 / sum(1 / len(scores) for scores in strata)
    above, below = n * share, n * (1 - share)
    low = np.where(share > 0, scipy.special.betaincinv(above, below + 1, _TAIL), 0)
    return share, low, np.where(share < 1, scipy.special.betaincinv(above + 1, below, 1 - _TAIL), 1)


def probability_of_improvement(first: Strata, second: Strata) -> Estimate:
    """The chance that a run of the first beats a run of the second on a random env. A tie counts half."""
    pairs = [(x, np.sort(y)) for x, y in zip(first, second, strict=True)]
    wins = [(np.searchsorted(y, x, "left") + np.searchsorted(y, x, "right")).mean() / (2 * len(y)) for x, y in pairs]
    value = float(np.mean(wins))
    if min(map(len, (*first, *second))) < 2:
        return Estimate(value)
    # Newcombe (2006), method 5: the chances that lie close enough to the estimate, each by its own variance.
    chances = np.linspace(0, 1, 2001)
    shape = (1 - chances) / (2 - chances) + chances / (1 + chances)
    variance_factor = sum((1 + ((len(x) + len(y)) / 2 - 1) * shape) / (len(x) * len(y)) for x, y in pairs)
    error = np.sqrt(chances * (1 - chances) * variance_factor) / len(pairs)
    # The estimate moves in steps, and half of one corrects for that.
    step = max(1 / (len(x) * len(y)) for x, y in pairs) / len(pairs)
    held = chances[np.abs(chances - value) <= scipy.special.ndtri(1 - _TAIL) * error + step / 2]
    return Estimate(value, float(held.min(initial=value)), float(held.max(initial=value)))
