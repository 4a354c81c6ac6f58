"""The env steps that SAC, DroQ, SimBa and CrossQ need to reach one score on Pendulum-v1, with the shipped settings.

Usage: python benchmarks/sample_efficiency.py [FIRST_SEED [SEEDS]]
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from common import ONE_THREAD, ZOO, fresh_folder, measure, print_table

from rl_zoo.core.machine import usable_cores
from rl_zoo.runs.run_dir import RunDir

EXAMPLES = Path(__file__).parent.parent / "examples"
METHODS = {
    "SAC": ["--algo", "sac"],
    "DroQ": ["-conf", EXAMPLES / "droq.yml"],
    "SimBa": ["-conf", EXAMPLES / "simba.yml"],
    "CrossQ": ["--algo", "crossq"],
}
# Random play scores about -1,200, and a trained agent about -150.
GOAL, BUDGET = -250, 10_000


def steps_to_goal(method: str, seed: int) -> float:
    folder = fresh_folder(f"sample-efficiency/{method}-{seed}")
    flags = ["--env", "Pendulum-v1", "-n", BUDGET, "--seed", seed, "--stop-reward", GOAL, "--engine", "compiled"]
    evaluation = ["--eval-freq", 200, "--eval-episodes", 20, "--n-eval-envs", 20]
    measure([*ZOO, "train", *METHODS[method], *flags, *evaluation], folder / "output.txt", **ONE_THREAD)
    record = RunDir(next(folder.glob("logs/*/*"))).record()
    return record["steps"] if record["reason"] else float("inf")


if __name__ == "__main__":
    first, count = (*map(int, sys.argv[1:]), *(0, 5)[len(sys.argv) - 1 :])
    seeds = range(first, first + count)
    with ThreadPoolExecutor(usable_cores()) as pool:
        runs = {method: [pool.submit(steps_to_goal, method, seed) for seed in seeds] for method in METHODS}
        steps = {method: [run.result() for run in started] for method, started in runs.items()}
    rows = [[method, *(f"{value:,}" for value in (*found, median(found)))] for method, found in steps.items()]
    print_table(["method", *(f"seed {seed}" for seed in seeds), "median"], rows)
