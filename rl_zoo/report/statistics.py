"""Estimates with 95% intervals. The aggregates are those of Agarwal et al. (2021), "Deep reinforcement learning at
the edge of the statistical precipice". `strata` holds one array per env, with a score per run.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from rl_zoo.report.tables import Estimate

RESAMPLES = 2000
T_INTERVAL = "95% Student's t interval of the mean over runs"
BOOTSTRAP_INTERVAL = f"95% percentile interval of {RESAMPLES:,} bootstrap resamples of the runs within each env"

Strata = Sequence[np.ndarray]
Band = tuple[np.ndarray, np.ndarray, np.ndarray]


def mean_band(samples: np.ndarray) -> Band:
    """The mean over the first axis, and the ends of its t interval."""
    n, mean = len(samples), samples.mean(axis=0)
    half = special.stdtrit(n - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(n) if n > 1 else np.nan
    return mean, mean - half, mean + half


def mean(samples: np.ndarray) -> Estimate:
    return Estimate(*map(float, mean_band(samples)))


def _draws(strata: Strata, seed: int = 0) -> list[np.ndarray]:
    """For each env, rows of run indices: first the sample itself, and then each resample."""
    rng = np.random.default_rng(seed)
    return [np.vstack([np.arange(len(s)), rng.integers(len(s), size=(RESAMPLES, len(s)))]) for s in strata]


def _counts(draws: np.ndarray) -> np.ndarray:
    """How often each row draws each run."""
    offsets = np.arange(len(draws))[:, None] * draws.shape[1]
    return np.bincount((draws + offsets).ravel(), minlength=draws.size).reshape(draws.shape)


def _band(statistic: np.ndarray, strata: Strata) -> Band:
    low, high = np.percentile(statistic[1:], [2.5, 97.5], axis=0)
    # Resampling one run would claim that it has no spread.
    known = 1.0 if min(map(len, strata)) > 1 else np.nan
    return statistic[0], low * known, high * known


def interquartile_mean(strata: Strata) -> Estimate:
    """The mean of the middle half of all the runs."""
    pooled = np.sort(np.hstack([scores[rows] for scores, rows in zip(strata, _draws(strata), strict=True)]))
    cut = pooled.shape[1] // 4
    return Estimate(*map(float, _band(pooled[:, cut : pooled.shape[1] - cut].mean(axis=1), strata)))


def median(samples: np.ndarray) -> Estimate:
    (rows,) = _draws([samples])
    return Estimate(*map(float, _band(np.median(samples[rows], axis=1), [samples])))


def performance_profile(strata: Strata, thresholds: np.ndarray) -> Band:
    """The share of runs above each threshold, averaged over the envs."""
    shares = np.zeros((RESAMPLES + 1, len(thresholds)))
    for scores, rows in zip(strata, _draws(strata), strict=True):
        shares += _counts(rows) @ (scores[:, None] > thresholds).astype(float) / len(scores)
    return _band(shares / len(strata), strata)


def probability_of_improvement(first: Strata, second: Strata) -> Estimate:
    """The chance that a run of the first beats a run of the second on a random env. A tie counts half."""
    chances = np.zeros(RESAMPLES + 1)
    for x, y, x_rows, y_rows in zip(first, second, _draws(first), _draws(second, seed=1), strict=True):
        y = np.sort(y)
        below = np.pad(_counts(y_rows).cumsum(axis=1), ((0, 0), (1, 0)))
        wins = (below[:, np.searchsorted(y, x, "left")] + below[:, np.searchsorted(y, x, "right")]) / 2
        chances += (_counts(x_rows) * wins).sum(axis=1) / (len(x) * len(y))
    return Estimate(*map(float, _band(chances / len(first), [*first, *second])))
