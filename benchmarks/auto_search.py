"""The search behind `--algo auto`: each trial gets the same seconds of one core, and is scored by its return.

Usage: python benchmarks/auto_search.py TRIALS [ALGO ...]. Run it again with more trials to go on.
"""

import csv
import os
import subprocess
import sys
from pathlib import Path

import yaml
from common import ONE_THREAD, WORK, ZOO, print_table

# Walker2d is set aside.
ENVS, SECONDS = ("HalfCheetah-v5", "Hopper-v5"), 25
SEARCHES = yaml.safe_load(Path(__file__).with_name("auto_search.yml").read_text())


def search(algo: str, env: str, trials: int) -> list[list[object]]:
    (folder := WORK / "auto-search" / f"{algo}-{env}").mkdir(parents=True, exist_ok=True)
    (folder / "start.yml").write_text(
        yaml.safe_dump({env: {"algo": algo.partition("-")[0], **SEARCHES[algo]["start"]}})
    )
    (folder / "space.yml").write_text(yaml.safe_dump(SEARCHES[algo]["space"]))
    flags = f"-conf start.yml --search-space space.yml --study-name s -n 5M --max-time {SECONDS} --n-trials {trials}"
    flags += " --seed 100 --pruner none --n-evaluations 1 --n-startup-trials 4 --n-finalists 0 --no-optim-plots"
    flags += " --eval-episodes 1 --final-episodes 5 --verbose 0"
    flags += f" --sampler {SEARCHES[algo].get('sampler', 'tpe')}"
    subprocess.run([*ZOO, "tune", *flags.split()], cwd=folder, env=os.environ | ONE_THREAD, check=True)
    with (folder / "logs" / "studies" / "s" / "trials.csv").open(newline="") as file:
        return [[algo, env, *row.values()] for row in csv.DictReader(file)]


if __name__ == "__main__":
    rows = [row for algo in sys.argv[2:] or SEARCHES for env in ENVS for row in search(algo, env, int(sys.argv[1]))]
    print_table(["algorithm", "env", "its row of trials.csv"], rows)
