"""Do the compiled and the stock engine learn equally well?

Usage: python benchmarks/engine_parity.py. Finished runs are kept, and stopped ones go on.

Two measures per run: the final return over 50 fresh episodes, and the mean return of all training episodes weighted
by their length, which shows how soon it learned. The engines count as equal if their means over the seeds differ by
less than the margin on both. The margins are 5% of CartPole's best return, and 5% of the distance between a random
and a good Pendulum policy (-1200 and -170).
"""

import numpy as np
from common import WORK, ZOO, evaluate, measure, print_table
from scipy import stats

from rl_zoo.core.run_dir import RunDir
from rl_zoo.report.run_logs import training_episodes

# The env, the number of seeds and the margin.
TASKS = (("CartPole-v1", 10, 25), ("Pendulum-v1", 5, 50))


def scores(env: str, engine: str, seed: int) -> tuple[float, float]:
    folder = WORK / "parity" / f"{env}-{engine}-{seed}"
    flags = ["--algo", "ppo", "--env", env, "--engine", engine, "--seed", seed, "--eval-freq", -1]
    measure([*ZOO, "train", *flags, "--resume", "auto"], folder / "output.txt")
    run = folder / "logs" / "ppo" / f"{env}_1"
    episodes = training_episodes(RunDir(run))
    during = np.average(episodes["train/return"].values, weights=episodes["train/length"].values)
    return evaluate(run, 50, "--n-envs", "25")["mean_return"], float(during)


if __name__ == "__main__":
    rows = []
    for env, n_seeds, margin in TASKS:
        results = [np.array([scores(env, engine, seed) for seed in range(n_seeds)]) for engine in ("compiled", "sb3")]
        for name, compiled, stock in zip(("final", "during training"), results[0].T, results[1].T, strict=True):
            gap = compiled.mean() - stock.mean()
            low, high = (gap, gap)
            if compiled.std() + stock.std() > 0:
                low, high = stats.ttest_ind(compiled, stock, equal_var=False).confidence_interval()
            means = [f"{side.mean():.1f} ± {side.std(ddof=1):.1f}" for side in (compiled, stock)]
            verdict = "yes" if abs(gap) < margin else "no"
            rows.append([env, n_seeds, name, *means, f"{gap:.1f} [{low:.1f}, {high:.1f}]", margin, verdict])
    print_table(["env", "seeds", "return", "compiled", "stock", "difference [95% CI]", "margin", "within"], rows)
