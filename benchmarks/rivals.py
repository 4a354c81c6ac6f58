"""The results in the guides to adversaries, self-play and populations, from the folders of their sweeps.

python benchmarks/rivals.py adversary|self-play|populations FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from common import print_table

from rl_zoo.deploy.robustness import evaluate_grid
from rl_zoo.experiment.agent import Agent
from rl_zoo.report import statistics
from rl_zoo.report.groups import read_groups
from rl_zoo.runs.run_dir import find_runs

# Episodes that no training saw.
SEED = 987654
MASSES = [0.1, 0.25, 1, 4, 8, 16, 32]


def over_masses(run: Path) -> dict[str, float]:
    cells = evaluate_grid(Agent(run), {"mass": MASSES}, 10, seed=SEED, n_envs=10)
    returns = {f"mass x{point['mass']:g}": result.mean_return for point, result in cells}
    return {**returns, "whole grid": float(np.mean(list(returns.values())))}


def against_players(run: Path) -> dict[str, float]:
    shares = {}
    for opponent, games, outcomes in (("random", 1000, ("won", "lost")), ("perfect", 400, ("lost",))):
        returns = np.array(Agent(run, env_kwargs={"opponent": opponent}).evaluate(games, seed=SEED, n_envs=20).returns)
        shares |= {f"% {word}, {opponent}": 100 * np.mean(returns == (1 if word == "won" else -1)) for word in outcomes}
    return shares


def on_new_episodes(run: Path) -> dict[str, float]:
    return {"return": Agent(run).evaluate(20, seed=SEED, n_envs=20).mean_return}


MEASURES: dict[str, Callable[[Path], dict[str, float]]] = {
    "adversary": over_masses,
    "self-play": against_players,
    "populations": on_new_episodes,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    measure, rows = MEASURES[sys.argv[1]], []
    for group in read_groups(find_runs(Path(sys.argv[2])))[0]:
        results = [measure(summary.run.path) for summary in group.runs]
        for name in results[0]:
            values = np.array([result[name] for result in results])
            rows.append([group.method, name, statistics.mean(values), ", ".join(f"{value:.4g}" for value in values)])
    print_table(["method", "measure", "mean [95% interval]", "seeds"], rows)
