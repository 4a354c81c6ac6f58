"""Against SciPy's implementations, and against known truths by simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rl_zoo.report import statistics

THRESHOLDS = np.array([-1, 0, 2.5])
SCORES = st.lists(st.integers(-3, 6), min_size=1, max_size=9).map(lambda values: np.array(values, float))


def reference_iqm(*strata, axis=-1):
    return stats.trim_mean(np.concatenate(strata, axis=axis), 0.25, axis=axis)


def reference_profile(*strata, axis=-1):
    return np.mean([[np.mean(scores > tau, axis=axis) for tau in THRESHOLDS] for scores in strata], axis=0)


def reference_improvement(*strata, axis=-1):
    pairs = zip(strata[: len(strata) // 2], strata[len(strata) // 2 :], strict=True)
    return np.mean(
        [
            stats.mannwhitneyu(x, y, axis=axis, method="asymptotic")[0] / (x.shape[axis] * y.shape[axis])
            for x, y in pairs
        ],
        axis=0,
    )


@settings(max_examples=40)
@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=3))
def test_point_estimates_with_ties_and_unequal_sizes(pairs):
    x, y = zip(*pairs, strict=True)
    assert statistics.interquartile_mean(x).value == pytest.approx(reference_iqm(*x))
    assert statistics.performance_profile(x, THRESHOLDS)[0] == pytest.approx(reference_profile(*x))
    assert statistics.probability_of_improvement(x, y).value == pytest.approx(reference_improvement(*x, *y))
    assert np.isnan(statistics.interquartile_mean(x).low) == (min(map(len, x)) == 1)


def test_intervals_match_scipys():
    rng = np.random.default_rng(0)
    x, y = (
        [rng.normal(centre + shift, 1, size) for centre, size in ((0, 20), (3, 15), (-1, 25))] for shift in (0.4, 0)
    )
    for ours, reference, samples in [
        (statistics.interquartile_mean(x), reference_iqm, x),
        (statistics.performance_profile(x, THRESHOLDS), reference_profile, x),
        (statistics.probability_of_improvement(x, y), reference_improvement, x + y),
    ]:
        expected = stats.bootstrap(samples, reference, method="percentile", rng=rng).confidence_interval
        np.testing.assert_allclose(ours[1:], expected, atol=0.025)
    assert statistics.mean(x[0])[1:] == pytest.approx(stats.ttest_1samp(x[0], 0).confidence_interval())


def test_intervals_cover_the_truth(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 400)
    rng, centres, hits = np.random.default_rng(0), (-1, 0, 1), []
    for _ in range(500):
        x, y = ([rng.normal(centre + shift, 1, 20) for centre in centres] for shift in (0, -0.5))
        checks = [
            (statistics.mean(x[1][:4]), 0),
            (statistics.interquartile_mean(x), 0),
            (statistics.performance_profile(x, np.zeros(1)), 0.5),
            (statistics.probability_of_improvement(x, y), stats.norm.cdf(0.5 / np.sqrt(2))),
        ]
        hits.append([bool(np.all(low <= truth) and np.all(truth <= high)) for (_, low, high), truth in checks])
    assert np.mean(hits, axis=0) == pytest.approx([0.95] * 4, abs=0.03)
