"""The scores of the shipped settings for classic control, LunarLander and some robots.

    python benchmarks/shipped_scores.py train [ALGO:ENV ...]   trains what is missing, into hyperparams/scores.csv
    python benchmarks/shipped_scores.py table                  writes the manual's table from that file

published_scores.csv holds the figures of RL Baselines3 Zoo's benchmark.md (Antonin Raffin and contributors, MIT).
"""

import argparse
import csv
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import WORK, ZOO

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.return_ranges import known_return_range
from rl_zoo.config.run_config import RunConfig, without_version
from rl_zoo.config.sections import load_config, shipped_config
from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.experiment.scoring.expected import SCORES_FILE, settings_digest
from rl_zoo.report import statistics
from rl_zoo.report.tables import csv_text
from rl_zoo.runs.run_dir import find_runs
from rl_zoo.runs.scores import Scores

FOLDER, EPISODES = WORK / "shipped", 100
PAGE = Path(__file__).parent.parent / "docs" / "how-it-works" / "scores.md"
BLOCK = re.compile(r"(?<=<!-- scores -->\n).*(?=<!-- end of scores -->)", re.DOTALL)
COLUMNS = ["algo", "env", "settings", "steps", "seed", "episodes", "return"]
# These take seconds, and get ten seeds.
QUICK = re.compile(r"(ppo|a2c|ars|dqn):CartPole-v1|(ppo|a2c):MountainCarContinuous-v0|ppo:Pendulum-v1")
# These take minutes, and get three seeds and fewer episodes.
ROBOTS = [f"ppo:{env}" for env in ("Ant-v5", "HalfCheetah-v5", "Hopper-v5", "HopperBulletEnv-v0", "Walker2d-v5")]


def tasks():
    return ROBOTS + [
        f"{algo}:{env}"
        for algo in sorted(ALGORITHMS)
        for env in sorted(load_config(shipped_config(algo)).data)
        if env.startswith(("Acrobot", "CartPole", "MountainCar", "Pendulum"))
        or (env == "LunarLander-v3" and algo in ("ppo", "a2c", "dqn"))
    ]


def digest_of(task):
    algo, env = task.split(":")
    return settings_digest(resolve(Request({"algo": algo, "env": env}), lambda _: None))


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def train(task):
    algo, env = task.split(":")
    seeds, episodes = ("0-2", 20) if task in ROBOTS else ("0-9" if QUICK.fullmatch(task) else "0-4", EPISODES)
    flags = ["--algo", algo, "--env", env, "--seeds", seeds, "--eval-freq", 0, "--final-episodes", episodes]
    # In its old folder, a sweep would keep the settings that it began with.
    subprocess.run([*ZOO, "sweep", *map(str, flags), "--n-jobs", "-1", "-f", FOLDER / digest_of(task)], check=True)


def collect():
    """Rows for settings that are no longer shipped are dropped."""
    shipped, diagnosed = set(map(digest_of, tasks())), []
    rows = {(row["settings"], int(row["seed"])): list(row.values()) for row in read_rows(SCORES_FILE)}
    for run in find_runs(FOLDER):
        config, scores = run.config(), Scores.read(run)
        if scores and (digest := settings_digest(config)) in shipped:
            returns = scores.values("", "return")
            row = [config.algo, config.env, digest, config.n_timesteps, config.seed, len(returns)]
            rows[digest, config.seed] = [*row, round(float(returns.mean()), 2)]
            diagnosed += [f"{config.title}, return {returns.mean():.1f}: {line}" for line in run.record()["diagnosis"]]
    kept = [[*row[:3], *map(int, row[3:6]), float(row[6])] for row in rows.values() if row[2] in shipped]
    SCORES_FILE.write_text(csv_text(COLUMNS, sorted(kept)).replace("\r\n", "\n"))
    print("\n".join([f"{len(kept)} runs. Their diagnoses:", *diagnosed]))


def table():
    returns, steps = defaultdict(list), {}
    for row in read_rows(SCORES_FILE):
        returns[f"{row['algo']}:{row['env']}"].append(float(row["return"]))
        steps[f"{row['algo']}:{row['env']}"] = int(row["steps"])
    listed = read_rows(Path(__file__).with_name("published_scores.csv"))
    published = {f"{row['algo']}:{without_version(row['env'])}": float(row["mean_return"]) for row in listed}
    lines = ["| Algorithm | Env | Steps | Seeds | Mean [95% interval] | Worst | Published |", "|---" * 7 + "|"]
    for task, values in returns.items():
        possible = known_return_range(RunConfig(env=task.partition(":")[2]))
        mean, theirs = statistics.mean(np.array(values)).within(*possible), published.get(without_version(task))
        shown = "" if theirs is None else f"**{theirs}**" if mean.high < theirs else theirs
        cells = [
            *task.split(":"),
            f"{steps[task] // 1000:,}k",
            len(values),
            str(mean).partition(" (")[0],
            f"{min(values):.1f}",
        ]
        lines.append("| " + " | ".join(map(str, [*cells, shown])) + " |")
    missing = [task.replace(":", " on ") for task in tasks() if task not in returns]
    return "\n".join([*lines, "", *([f"These have no score: {', '.join(missing)}.", ""] if missing else [])])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["train", "table"])
    parser.add_argument("tasks", nargs="*", metavar="ALGO:ENV")
    args = parser.parse_args()
    if args.action == "train":
        for task in args.tasks or tasks():
            train(task)
        collect()
    PAGE.write_text(BLOCK.sub(lambda _: table(), PAGE.read_text()))
