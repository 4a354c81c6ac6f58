"""Time and memory of `rl-zoo report` as the number of runs grows.

Usage: python benchmarks/report_scaling.py

The runs are copies of four real ones (two algorithms, two envs), each with a seed and scores of its own.
"""

import shutil

import numpy as np
from common import ZOO, fresh_folder, measure, print_table

from rl_zoo.runs.run_dir import RunDir, find_runs

SIZES = (100, 1000)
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


if __name__ == "__main__":
    print_table(["runs", "seconds", "peak MB"], scaling())
