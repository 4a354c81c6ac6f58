"""How soon `--algo auto` reaches a return on two cores, beside RL Baselines3 Zoo's PPO and SAC.

The peer's time is its measured rate times the steps that its settings need. For PPO, those steps come from our runs
with its settings. For SAC, they are a lower bound from published curves.

Usage: PEER_PYTHON=... python benchmarks/time_to_score.py [ours] [peer] [ENV ...]
"""

import math
import subprocess
import sys
from statistics import median

import numpy as np
from common import WORK, ZOO, before_retuning, fresh_folder, measure, peer_python, print_table, timed_training
from speed import PEER, training_seconds

from rl_zoo.runs.run_dir import RunDir, find_runs

GOALS = {"HalfCheetah": 5000, "Hopper": 2000, "Walker2d": 2500, "Ant": 2500}
# After this many steps, SAC's mean is still below the goal in the result files of SimbaV2 and XQC.
SAC_STEPS = {"HalfCheetah": 50_000, "Hopper": 100_000, "Walker2d": 100_000, "Ant": 100_000}
SEEDS = range(3)


def our_seconds(name: str, seed: int) -> float:
    """The whole command, with its evaluations and its final score. Infinite if it never gets there."""
    folder = fresh_folder(f"time-to-score/{name}-{seed}")
    flags = f"--algo auto --env {name}-v5 --stop-reward {GOALS[name]} --seed {seed}"
    usage = measure([*ZOO, "train", *flags.split()], folder / "output.txt", 2)
    record = RunDir(next(folder.glob("logs/*/*"))).record()
    print(name, seed, usage.seconds, record["steps"], record["time_split"], file=sys.stderr)
    return usage.seconds if record["reason"] else math.inf


def ppo_steps(name: str) -> float:
    """The median of the last evaluations before the goal was reached."""
    env, folder, steps = f"{name}-v5", WORK / "peer-settings" / name, []
    flags = f"--algo ppo --env {env} --seeds 0-{SEEDS[-1]} --eval-freq 50000 --final-episodes 0 --n-jobs -1"
    subprocess.run([*ZOO, "sweep", *flags.split(), "-conf", before_retuning("ppo", env), "-f", folder], check=True)
    for run in find_runs(folder):
        curve = np.load(run.evaluations)
        is_before = np.maximum.accumulate(curve["results"].mean(axis=1)) < GOALS[name]
        steps.append(max(curve["timesteps"][is_before], default=0))
    return float(median(steps))


def peer_rate(algo: str, name: str) -> float:
    """Steps a second in training, with no evaluations and no warm-up."""
    steps, changes = {"ppo": (6144, None), "sac": (500, {"learning_starts": 0})}[algo]
    command = [peer_python(), "-c", PEER.format("")]
    _, run, _ = timed_training(command, algo, f"{name}-v4", f"-n {steps} --seed 0", 2, changes)
    return steps / training_seconds(run)


if __name__ == "__main__":
    names = [name for name in GOALS if name in sys.argv] or list(GOALS)
    sides, rows = [side for side in ("ours", "peer") if side in sys.argv] or ["ours", "peer"], []
    for name in names:
        if "ours" in sides:
            times = [our_seconds(name, seed) for seed in SEEDS]
            rows.append([name, "auto", f"{median(times):.0f}", ", ".join(f"{time:.0f}" for time in times)])
        for algo, steps in (("ppo", ppo_steps(name)), ("sac", SAC_STEPS[name])) if "peer" in sides else ():
            rate = peer_rate(algo, name)
            rows.append(
                [name, f"peer's {algo}", f"over {steps / rate:.0f}", f"{steps:,.0f} steps at {rate:.0f} a second"]
            )
    print_table(["task", "player", "seconds", "from"], rows)
