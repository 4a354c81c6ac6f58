"""Against SciPy's implementations, and against known truths by simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rl_zoo.report import statistics
from tests.helpers import ROOT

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


def test_intervals_approach_scipys_as_the_runs_grow():
    rng = np.random.default_rng(0)
    x, y = ([rng.normal(mean + shift, 1, size) for mean, size in ((0, 200), (1, 150))] for shift in (0.4, 0))
    for ours, reference, samples in [
        (statistics.interquartile_mean(x), reference_iqm, x),
        (statistics.probability_of_improvement(x, y), reference_improvement, x + y),
    ]:
        expected = stats.bootstrap(samples, reference, method="percentile", n_resamples=2000, rng=rng)
        np.testing.assert_allclose(ours[1:3], expected.confidence_interval, atol=0.015)
    assert statistics.mean(x[0])[1:3] == pytest.approx(stats.ttest_1samp(x[0], 0).confidence_interval(), abs=0.005)
    share = stats.binomtest(int((x[0] > 0).sum()), 200).proportion_ci()
    assert np.ravel(statistics.performance_profile(x[:1], np.zeros(1))[1:]) == pytest.approx(share)


@pytest.mark.parametrize("shape", ["normal", "skew 1 (gamma)"])
def test_intervals_cover_the_truth_at_five_runs(monkeypatch, shape):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from intervals import coverage

    assert coverage(shape, runs=5, repeats=600)[0].min() >= 0.93


@settings(max_examples=60)
@given(st.integers(2, 8), st.integers(1, 60), st.floats(0, 30), st.integers(0, 999))
def test_the_doubt_of_the_episodes_never_narrows_an_interval(runs, episodes, scale, seed):
    rng = np.random.default_rng(seed)
    table = rng.gamma(2, size=(runs, 1)) + scale * rng.gamma(2, size=episodes) + rng.normal(size=(runs, episodes))
    both = statistics.crossed_mean(table)
    for alone in (statistics.mean(table.mean(axis=1)), statistics.mean(table.mean(axis=0))):
        assert both.value == pytest.approx(alone.value)
        assert not both.low > alone.low + 1e-9 and not both.high < alone.high - 1e-9


@pytest.mark.parametrize(("runs", "episodes", "run_std"), [(3, 12, 1), (5, 12, 0.1), (5, 50, 3), (30, 100, 0.5)])
def test_the_interval_over_runs_and_episodes_covers_the_truth(runs, episodes, run_std):
    rng = np.random.default_rng(0)
    by_run, by_episode = rng.normal(0, run_std, (500, runs, 1)), rng.normal(0, 1, (500, 1, episodes))
    tables = by_run + by_episode + rng.normal(0, 0.5, (500, runs, episodes))
    _, lows, highs = np.array([statistics.crossed_mean(table)[:3] for table in tables]).T
    assert np.mean((lows <= 0) & (highs >= 0)) >= 0.94
    if runs == 30:
        # With many of both, it is the exact interval of this normal model.
        exact = stats.norm.ppf(0.975) * np.sqrt(run_std**2 / runs + 1 / episodes + 0.25 / (runs * episodes))
        assert np.mean(highs - lows) / 2 == pytest.approx(exact, rel=0.1)


def test_runs_with_unequal_episodes_keep_their_own_means():
    estimate = statistics.crossed_mean([np.array([1.0, 3, 8]), np.array([2.0, np.nan, 4, 12])])
    assert estimate.value == (4 + 6) / 2 and estimate.low < 4 < 6 < estimate.high


def test_an_interval_is_cut_to_what_is_possible_unless_the_scores_belie_that():
    estimate = statistics.mean(np.array([458.0, 500, 500, 500, 500]))
    assert estimate.high > 500 and estimate.within(0, 500) == estimate._replace(high=500)
    assert estimate.within(0, 200) == estimate


def test_where_no_interval_can_hold_the_number_says_so():
    for scores, words in (([1, 2, 4], "few runs"), ([9, 500, 499, 498, 500], "two peaks"), ([500] * 5, "all equal")):
        assert f"({words})" in str(statistics.mean(np.array(scores, float)))
    assert not statistics.mean(np.arange(5.0)).caution
