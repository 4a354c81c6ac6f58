"""Cloning a trained agent, and offline Q-learning from episodes of mixed quality.

Usage: python benchmarks/demonstrations.py [CASE ...]. Teachers are trained once, and kept in the work folder.
"""

import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from common import ONE_THREAD, WORK, ZOO, before_retuning, evaluate, fresh_folder, measure, print_table

SEEDS = (0, 1, 2)
PIXELS = Path(__file__).resolve().parent.parent / "examples" / "minigrid-pixels.yml"
TEACHERS = {
    "cartpole": ["--env", "CartPole-v1"],
    "cartpole-short": ["--env", "CartPole-v1", "-n", "50000", "--save-freq", "2000"],
    "pendulum": ["--env", "Pendulum-v1", "--save-freq", "20000", "-conf", str(before_retuning("ppo", "Pendulum-v1"))],
    "pixels": ["-conf", str(PIXELS), "--eval-freq", "-1", "--num-threads", "1"],
}
PLAY = ("--n-envs", "10", "--deterministic")
SMALL = "-params policy_kwargs.net_arch:[64,64]"


@dataclass(frozen=True)
class Case:
    teacher: str
    # The flags of each `collect` into the dataset, and of each `clone` from it.
    recordings: tuple[str, ...]
    learners: tuple[str, ...]
    episodes: int = 30


def checkpoints(steps: tuple[int, ...], episodes: int) -> tuple[str, ...]:
    return tuple(f"--load-checkpoint {step} --stochastic --n-envs 10 --episodes {episodes}" for step in steps)


CASES = {
    "cartpole": Case("cartpole", ("--episodes 20",), ("",)),
    "pixels": Case("pixels", ("--episodes 1000 --n-envs 8 --deterministic",), ("--patience 5",), episodes=300),
    "cartpole-mixed": Case(
        "cartpole-short",
        checkpoints((2000, 4000, 6000, 8000), 50),
        ("", f"--method cql --epochs 50 {SMALL}"),
    ),
    "pendulum-mixed": Case(
        "pendulum", checkpoints((20000, 40000, 100000), 40), ("", f"--method cql --epochs 10 {SMALL}")
    ),
}


def teacher(name: str) -> Path:
    folder = WORK / "teachers" / name
    if not any(folder.glob("ppo/*/learning_curve.png")):
        fresh_folder(f"teachers/{name}")
        measure([*ZOO, "train", *TEACHERS[name], "--seed", 0, "-f", folder], folder / "train.log", **ONE_THREAD)
    (run,) = folder.glob("ppo/*")
    return run


def rows(name: str, case: Case) -> list[list[object]]:
    run, folder = teacher(case.teacher), fresh_folder(f"demonstrations/{name}")
    for flags in case.recordings:
        measure([*ZOO, "collect", run, "-o", "data", *flags.split()], folder / "collect.log", **ONE_THREAD)
    taught, table = evaluate(run, case.episodes, *PLAY)["mean_return"], []
    for index, flags in enumerate(case.learners):
        results, scores, seconds = [], [], []
        for seed in SEEDS:
            log = folder / f"{index}-{seed}.log"
            quiet = ["--eval-freq", -1, "--num-threads", 1, "--json"]
            seconds.append(measure([*ZOO, "clone", "data", "--seed", seed, *quiet, *flags.split()], log).seconds)
            results.append(json.loads(log.read_text().splitlines()[-1]))
            scores.append(evaluate(folder / results[-1]["run"], case.episodes, *PLAY)["mean_return"])
        metric = "accuracy" if "accuracy" in results[0]["test"] else "mean_squared_error"
        table.append(
            [
                name,
                flags.removesuffix(SMALL).strip() or "defaults",
                f"{taught:.4g}",
                f"{results[0]['mean_return']:.4g}",
                ", ".join(f"{score:.4g}" for score in scores),
                f"{metric} {statistics.mean(result['test'][metric] for result in results):.3f}",
                f"{statistics.median(seconds):.0f}",
            ]
        )
    return table


if __name__ == "__main__":
    print_table(
        ["Case", "Learner", "Teacher", "Data", "Return by seed", "Test", "Seconds"],
        [row for name in sys.argv[1:] or CASES for row in rows(name, CASES[name])],
    )
