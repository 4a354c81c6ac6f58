"""Do the compiled and the stock engine learn equally well?

Usage: python benchmarks/engine_parity.py [ALGO ...]. Finished runs are kept, and stopped ones go on.

Two measures per run: the final return over 50 fresh episodes, and the return during training. The engines count as
equal if their means over the seeds differ by less than the margin on both. The margins are 5% of CartPole's best
return, and 5% of the distance between a random and a good Pendulum policy (-1200 and -170). DQN's is 20%, as its
return on CartPole swings widely from one update to the next.
"""

import sys

import numpy as np
from common import WORK, ZOO, before_retuning, evaluate, mean_and_std, measure, print_table, return_during_training
from scipy import stats

from rl_zoo.runs.run_dir import RunDir

# The algorithm, the env, the number of seeds and the margin. Each trains with the peer's settings.
TASKS = (
    ("ppo", "CartPole-v1", 10, 25),
    ("ppo", "Pendulum-v1", 5, 50),
    ("dqn", "CartPole-v1", 5, 100),
    ("sac", "Pendulum-v1", 5, 50),
    ("td3", "Pendulum-v1", 5, 50),
)


def scores(algo: str, env: str, engine: str, seed: int) -> tuple[float, float]:
    folder = WORK / "parity" / f"{algo}-{env}-{engine}-{seed}"
    flags = f"--algo {algo} --env {env} --engine {engine} --seed {seed} --eval-freq -1 --num-threads 1"
    measure(
        [*ZOO, "train", *flags.split(), "-conf", before_retuning(algo, env), "--resume", "auto"], folder / "output.txt"
    )
    run = folder / "logs" / algo / f"{env}_1"
    return evaluate(run, 50, "--n-envs", "25")["mean_return"], return_during_training(RunDir(run))


if __name__ == "__main__":
    rows = []
    for *task, n_seeds, margin in [task for task in TASKS if task[0] in sys.argv[1:] or not sys.argv[1:]]:
        results = [np.array([scores(*task, engine, seed) for seed in range(n_seeds)]) for engine in ("compiled", "sb3")]
        for name, compiled, stock in zip(("final", "during training"), results[0].T, results[1].T, strict=True):
            gap = compiled.mean() - stock.mean()
            low, high = (gap, gap)
            if compiled.std() + stock.std() > 0:
                low, high = stats.ttest_ind(compiled, stock, equal_var=False).confidence_interval()
            difference, verdict = f"{gap:.1f} [{low:.1f}, {high:.1f}]", "yes" if abs(gap) < margin else "no"
            cells = map(mean_and_std, (compiled, stock))
            rows.append([" ".join(task), n_seeds, name, *cells, difference, margin, verdict])
    print_table(["work", "seeds", "return", "compiled", "stock", "difference [95% CI]", "margin", "within"], rows)
