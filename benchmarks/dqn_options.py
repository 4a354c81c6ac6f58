"""What each DQN option does on two small envs, over five seeds. Finished runs are kept, and stopped ones go on.

Usage: python benchmarks/dqn_options.py
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from common import WORK, ZOO, before_retuning, mean_and_std, measure, print_table, return_during_training

from rl_zoo.runs.run_dir import find_runs

# The peer's settings are the base, as our retuned ones have n-step returns already.
ENVS = {
    "CartPole-v1": ["-conf", before_retuning("dqn", "CartPole-v1")],
    "Acrobot-v1": ["-n", "30000", "-params", "gradient_steps:2"],
}

if __name__ == "__main__":
    folder = WORK / "dqn_options"
    for env, changes in ENVS.items():
        grid = Path(__file__).resolve().with_suffix(".yml")
        measure([*ZOO, "sweep", grid, "--env", env, "--n-jobs", 2, *changes], folder / "output.txt")
    scores = defaultdict(lambda: defaultdict(list))
    for run in find_runs(folder):
        pair = (run.record()["evaluation"]["mean_return"], return_during_training(run))
        scores[run.config().label][run.config().env].append(pair)
    rows = [
        [label, *(mean_and_std(column) for env in ENVS for column in np.transpose(by_env[env]))]
        for label, by_env in scores.items()
    ]
    print_table(["option", *(f"{env} {name}" for env in ENVS for name in ("final", "during training"))], rows)
