"""What a second thread gives the wide critics, and that it changes no weight.

Usage: python benchmarks/threads.py
"""

import itertools
from statistics import median

import torch
from common import ZOO, fresh_folder, measure, print_table

from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.runs.run_dir import find_runs

FLAGS = "--env Pendulum-v1 -n 1100 --seed 0 --eval-freq -1 -params learning_starts:100"


def compare(algo: str) -> list[object]:
    seconds, weights = {1: [], 2: []}, []
    for _, threads in itertools.product(range(3), seconds):
        folder = fresh_folder("threads")
        measure([*ZOO, "train", "--algo", algo, "--num-threads", threads, *FLAGS.split()], folder / "output.txt", 2)
        (run,) = find_runs(folder)
        seconds[threads].append(run.record()["seconds"])
        weights.append(torch.cat([part.ravel() for part in Archive(run.final_model).tensors("policy", False).values()]))
    one, two = map(median, seconds.values())
    return [algo, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}", all(map(weights[0].equal, weights))]


if __name__ == "__main__":
    print_table(["work", "seconds, one thread", "two", "times as fast", "same weights"], map(compare, ("sac", "td3")))
