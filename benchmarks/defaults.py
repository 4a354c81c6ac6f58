"""Our defaults beside SB3's, at equal steps, on tasks that played no part in choosing them.

Usage: python benchmarks/defaults.py [ALGO ...]. Finished runs are kept, and stopped ones go on.

A score is 0 at random play, and 1 at the best run of either side on that task.
"""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import WORK, ZOO, print_table

from rl_zoo.report import statistics
from rl_zoo.report.tables import Estimate, number_text
from rl_zoo.runs.run_dir import find_runs
from rl_zoo.runs.scores import Scores

TASKS = Path(__file__).with_name("unknown_envs.py").resolve()
CONTINUOUS = ["battery", "Tanks", "double_pendulum", "lander_continuous"]
DISCRETE = ["battery_steps", "tanks_steps", "lander", "blackjack"]
WORK_OF = {"ppo": (CONTINUOUS + DISCRETE, 100_000), "sac": (CONTINUOUS, 10_000), "dqn": (DISCRETE, 100_000)}
SIDES = {"ours": [], "sb3": ["--sb3-defaults"]}


def returns_of(algo):
    """By task and side, the mean return of each run; and by task, that of random play."""
    (tasks, steps), returns, random = WORK_OF[algo], defaultdict(lambda: defaultdict(list)), {}
    for side, flags in SIDES.items():
        folder = WORK / "defaults" / algo / side
        task = ["--algo", algo, "--env", *(f"{TASKS}:{name}" for name in tasks), "-n", steps, "--seeds", "0-4"]
        options = ["--eval-freq", 0, "--final-episodes", 100, "--n-jobs", -1, "--verbose", 0, "-f", folder]
        subprocess.run([*ZOO, "sweep", *map(str, task + options), *flags], check=True, capture_output=True)
        for run in find_runs(folder):
            scores = Scores.read(run)
            returns[run.env_name][side].append(scores.values("", "return").mean())
            random[run.env_name] = scores.values("", "return", "random").mean()
    return returns, random


def difference(first, second):
    """Of two independent estimates, with their margins added in squares."""
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    value = first.value - second.value
    return Estimate(value, value - below, value + above)


if __name__ == "__main__":
    by_task, by_algo = [], []
    for algo in sys.argv[1:] or WORK_OF:
        (returns, random), strata = returns_of(algo), defaultdict(list)
        for task, sides in returns.items():
            best = max(map(max, sides.values()))
            for side, values in sides.items():
                strata[side].append((np.array(values) - random[task]) / (best - random[task]))
            gain = difference(*(statistics.mean(strata[side][-1]) for side in SIDES))
            means = [number_text(value) for value in (random[task], *(np.mean(sides[side]) for side in SIDES))]
            by_task.append([algo, task, *means, gain])
        ours, theirs = (statistics.interquartile_mean(strata[side])._replace(caution="") for side in SIDES)
        by_algo.append([algo, f"{WORK_OF[algo][1]:,}", len(returns), ours, theirs, difference(ours, theirs)])
    print_table(["Algorithm", "Steps", "Tasks", "Our IQM", "SB3's", "Gain"], by_algo)
    print_table(["Algorithm", "Task", "Random play", "Ours", "SB3's", "Normalised gain"], by_task)
