"""How often each of the report's 95% intervals holds the true value, by simulation.

Usage: python benchmarks/intervals.py [--repeats N] [--runs 3 5 10]
"""

import argparse

import numpy as np
from common import print_table

from rl_zoo.report import statistics

SHAPES = {
    "normal": lambda rng, size: rng.normal(0, 1, size),
    "skew 1 (gamma)": lambda rng, size: -rng.gamma(4, 0.5, size),
    "skew 1.75 (log-normal)": lambda rng, size: rng.lognormal(0.5, 0.5, size),
    "two peaks, 50% fail": lambda rng, size: rng.normal(0, 0.1, size) - 2 * (rng.random(size) < 0.5),
    "two peaks, 20% fail": lambda rng, size: rng.normal(0, 0.1, size) - 2.5 * (rng.random(size) < 0.2),
}
# Each method's runs are on these three envs, whose scores differ by a shift.
SHIFTS = (-1, 0, 1)
LEAD, EPISODES = 0.5, 30
NAMES = ("mean", "median", "IQM, 1 env", "IQM, 3 envs", "profile", "improvement", "paired")


def middle_mean(values):
    return np.sort(values)[len(values) // 4 : -(len(values) // 4)].mean()


def coverage(shape, runs, repeats, seed=0):
    """For each estimate: the share of intervals that hold the truth, and the share that do or that carry a caution."""
    rng, draw = np.random.default_rng(seed), SHAPES[shape]
    many, others = draw(rng, (2, 400_000))
    pooled = np.concatenate([many + shift for shift in SHIFTS])
    truths = [many.mean(), np.median(many), middle_mean(many), middle_mean(pooled), np.mean(pooled > many.mean())]
    truths += [np.mean(many + LEAD > others), 2 * many.mean()]
    held, warned = np.zeros((2, repeats, len(NAMES)), bool)
    for repeat in range(repeats):
        x, y = ([draw(rng, runs) + shift - lag for shift in SHIFTS] for lag in (0, LEAD))
        crossed = x[1][:, None] + draw(rng, EPISODES) + rng.normal(0, 0.5, (runs, EPISODES))
        profile = [float(part[0]) for part in statistics.performance_profile(x, np.array([many.mean()]))]
        estimates = [statistics.mean(x[1]), statistics.median(x[1]), statistics.interquartile_mean(x[1:2])]
        estimates += [statistics.interquartile_mean(x), (*profile, ""), statistics.probability_of_improvement(x, y)]
        estimates.append(statistics.crossed_mean(crossed))
        held[repeat] = [low <= truth <= high for (_, low, high, _), truth in zip(estimates, truths, strict=True)]
        warned[repeat] = [bool(estimate[3]) for estimate in estimates]
    return held.mean(axis=0), (held | warned).mean(axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4000)
    parser.add_argument("--runs", type=int, nargs="+", default=[3, 5, 10])
    args = parser.parse_args()
    rows = [
        [count, shape, *(f"{share:.1%}" for share in coverage(shape, count, args.repeats)[0])]
        for count in args.runs
        for shape in SHAPES
    ]
    print_table(["runs", "scores", *NAMES], rows)
