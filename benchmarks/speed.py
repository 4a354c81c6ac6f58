"""Whole training commands on one core, beside RL Baselines3 Zoo, with that zoo's own YAML on both sides.

Usage: PEER_PYTHON=... python benchmarks/speed.py
"""

import subprocess
import sys
from pathlib import Path
from statistics import median

import numpy as np
from common import ONE_THREAD, ZOO, Usage, fresh_folder, measure, peer_python, print_table

from rl_zoo.experiment.archive import Archive

TASKS = (("ppo", "CartPole-v1"), ("ppo", "Pendulum-v1"), ("a2c", "CartPole-v1"))
SEEDS = range(3)


def peer_settings(algo: str) -> Path:
    find = "import importlib.util; print(importlib.util.find_spec('rl_zoo3').origin)"
    origin = subprocess.run([peer_python(), "-c", find], check=True, capture_output=True, text=True).stdout
    return Path(origin.strip()).parent / "hyperparams" / f"{algo}.yml"


def train(start: list[str], algo: str, env: str, seed: int, cache: Path) -> tuple[Usage, tuple[int, int]]:
    """What the command used, and its numbers of updates and evaluations."""
    folder = fresh_folder("speed/run")
    flags = ["--algo", algo, "--env", env, "--seed", seed, "-conf", peer_settings(algo)]
    usage = measure([*start, *flags], folder / "output.txt", cores=1, NUMBA_CACHE_DIR=str(cache), **ONE_THREAD)
    run = folder / "logs" / algo / f"{env}_1"
    return usage, (Archive(run / f"{env}.zip").data["_n_updates"], len(np.load(run / "evaluations.npz")["timesteps"]))


if __name__ == "__main__":
    ours, peer, cache = [*ZOO, "train"], [peer_python(), "-m", "rl_zoo3.train"], fresh_folder("speed/cache")
    for start in (ours, peer):
        # Both sides start with their files read once and their bytecode cached.
        measure([*start, "-n", 256], fresh_folder("speed/run") / "output.txt", PYTHONDONTWRITEBYTECODE="")
    cold, _ = train(ours, *TASKS[0], SEEDS[0], cache)
    rows, warm = [], []
    for algo, env in TASKS:
        pairs = [[train(start, algo, env, seed, cache) for start in (ours, peer)] for seed in SEEDS]
        work = {counts for pair in pairs for _, counts in pair}
        if len(work) != 1:
            sys.exit(f"{algo} on {env}: the numbers of updates and evaluations differ: {work}")
        seconds = [median(pair[side][0].seconds for pair in pairs) for side in (0, 1)]
        memory = [median(pair[side][0].peak_megabytes for pair in pairs) for side in (0, 1)]
        warm.append(seconds[0])
        times = [f"{seconds[0]:.1f}", f"{seconds[1]:.1f}", f"{seconds[1] / seconds[0]:.1f}"]
        rows.append([f"{algo} {env}", *work.pop(), *times, f"{memory[0]:.0f}", f"{memory[0] / memory[1]:.2f}"])
    print_table(["work", "updates", "evaluations", "seconds", "peer's", "times faster", "peak MB", "of peer's"], rows)
    print(f"The first run's compiling added {cold.seconds - warm[0]:.1f} s.")
