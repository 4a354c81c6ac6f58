"""Does a search beat the defaults on an env that has no tuned entry?

Usage: python benchmarks/search_gain.py

The default space is searched.
Then the winner, our defaults and SB3's train on ten seeds that the search never used.
"""

import csv

from common import ZOO, fresh_folder, measure, print_table

TASK = ["--algo", "ppo", "--env", "FrozenLake-v1", "-n", 30_000, "--eval-episodes", 100, "--n-jobs", 2]
SIDES = {"sb3": ["--sb3-defaults"], "defaults": [], "winner": ["-conf", "logs/studies/gain/best.yml"]}

if __name__ == "__main__":
    folder = fresh_folder("search-gain")
    measure([*ZOO, "tune", *TASK, "--seed", 0, "--n-trials", 40, "--study-name", "gain"], folder / "tune.txt")
    for label, settings in SIDES.items():
        flags = [*settings, "--label", label, "--seeds", "1000-1009", "--eval-freq", 0]
        measure([*ZOO, "sweep", *TASK, *flags], folder / f"{label}.txt")
    measure([*ZOO, "report", "logs"], folder / "report.txt")
    for name in ("final_scores", "improvement"):
        header, *rows = csv.reader((folder / "report" / f"{name}.csv").read_text().splitlines())
        print_table(header, rows)
