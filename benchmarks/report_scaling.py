"""Time and memory of `rl-zoo report` as the number of runs grows, and how often its intervals cover the truth.

Usage: python benchmarks/report_scaling.py

The runs are copies of four real ones (two algorithms, two envs), each with a seed and scores of its own.
"""

import shutil

import numpy as np
from common import ZOO, fresh_folder, measure, print_table
from scipy import stats

from rl_zoo.report import statistics
from rl_zoo.runs.run_dir import RunDir, find_runs

SIZES = (100, 1000)
SIMULATIONS = 1000
RNG = np.random.default_rng(0)


def scaling() -> list[list[object]]:
    folder = fresh_folder("report-scaling")
    task = ["--algo", "ppo", "a2c", "--env", "CartPole-v1", "Acrobot-v1", "--seeds", 0, "-n", 100_000]
    measure([*ZOO, "sweep", *task, "-f", "real"], folder / "sweep.txt")
    real, rows = find_runs(folder / "real"), []
    for size in SIZES:
        for seed in range(size):
            source, run = real[seed % len(real)], RunDir(folder / str(size) / f"run_{seed}")
            shutil.copytree(source.path, run.path, ignore=shutil.ignore_patterns("*.zip", "resume", "tensorboard"))
            run.update(config={**run.record()["config"], "seed": seed})
            saved = dict(np.load(run.evaluations))
            np.savez(run.evaluations, **{**saved, "results": saved["results"] + RNG.normal(0, 20)})
        usage = measure([*ZOO, "report", size, "-o", f"report-{size}"], folder / "report.txt", cores=1)
        rows.append([size, f"{usage.seconds:.1f}", f"{usage.peak_megabytes:.0f}"])
    return rows


def coverage(n_runs: int) -> list[object]:
    """Three envs with normal scores, where each true value is known."""
    hits = []
    for _ in range(SIMULATIONS):
        x, y = ([RNG.normal(centre + shift, 1, n_runs) for centre in (-1, 0, 1)] for shift in (0, -0.5))
        checks = [
            (statistics.mean(x[1]), 0),
            (statistics.interquartile_mean(x), 0),
            (statistics.performance_profile(x, np.zeros(1)), 0.5),
            (statistics.probability_of_improvement(x, y), stats.norm.cdf(0.5 / np.sqrt(2))),
        ]
        hits.append([bool(np.all((low <= truth) & (truth <= high))) for (_, low, high), truth in checks])
    return [n_runs, *(f"{share:.0%}" for share in np.mean(hits, axis=0))]


if __name__ == "__main__":
    print_table(["runs", "seconds", "peak MB"], scaling())
    print_table(["runs per env", "mean", "IQM", "profile", "improvement"], [coverage(n) for n in (3, 5, 10, 20)])
