"""Train the reference tasks with their tuned settings, and score each beside a random policy.

Usage: python benchmarks/scores.py [--seeds N] [ENV ...]. Finished runs are kept, and stopped ones go on.
"""

import argparse
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from common import WORK, ZOO, evaluate, measure, print_table

from rl_zoo.envs.registry import find_spec


@dataclass(frozen=True)
class Task:
    algo: str
    steps: int
    metric: str
    bar: float
    episodes: int


TASKS = {
    "HopperBulletEnv-v0": Task("ppo", 1_000_000, "mean_return", 1000, 20),
    "MountainCarContinuous-v0": Task("sac", 50_000, "mean_return", 90, 50),
    "PandaReach-v3": Task("tqc", 10_000, "success_rate", 0.9, 100),
}


def random_score(env_id: str, task: Task) -> float:
    env, scores = gym.make(find_spec(env_id)), []
    env.action_space.seed(0)
    for episode in range(task.episodes):
        env.reset(seed=episode)
        total, is_over = 0.0, False
        while not is_over:
            _, reward, terminated, truncated, info = env.step(env.action_space.sample())
            total, is_over = total + float(reward), terminated or truncated
        scores.append(total if task.metric == "mean_return" else float(info["is_success"]))
    env.close()
    return float(np.mean(scores))


def trained_score(env_id: str, task: Task, seed: int) -> float:
    folder = WORK / "scores" / f"{env_id}-{seed}"
    flags = ["--algo", task.algo, "--env", env_id, "-n", task.steps, "--seed", seed, "--eval-freq", 0]
    measure([*ZOO, "train", *flags, "--num-threads", 1, "--resume", "auto"], folder / "output.txt")
    return float(evaluate(folder / "logs" / task.algo / f"{env_id}_1", task.episodes)[task.metric])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    rows = []
    for name in args.envs:
        task = TASKS[name]
        scores = ", ".join(f"{trained_score(name, task, seed):.2f}" for seed in range(args.seeds))
        rows.append(
            [task.algo, name, f"{task.steps:,}", task.metric, scores, task.bar, f"{random_score(name, task):.2f}"]
        )
    print_table(["algorithm", "env", "steps", "metric", "each seed", "bar", "random policy"], rows)
