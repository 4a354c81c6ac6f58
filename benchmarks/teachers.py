"""Starting from a mediocre rule, beside starting from scratch. The method was set on all but the first three tasks.

Usage: python benchmarks/teachers.py [--seeds N] [--no-scratch] [TASK ...]
"""

import argparse
from pathlib import Path

import numpy as np
from common import final_mean, print_table, train_all

from rl_zoo.runs.run_dir import RunDir

HERE = Path(__file__).resolve().parent
OWN, BATTERY = HERE / "decision_tasks.py", HERE.parent / "examples" / "battery"
SMALL_SAC = {"algo": "sac", "policy_kwargs": {"net_arch": [64, 64]}, "learning_rate": 1e-3, "batch_size": 128}
SCALED = {"normalize": True, "rescale_actions": True}
TASKS = {
    "acrobot-ppo": (
        {
            "env": "Acrobot-v1",
            "algo": "ppo",
            "n_timesteps": 80_000,
            "n_steps": 128,
            "n_envs": 8,
            "batch_size": 128,
            "normalize": True,
        },
        f"{OWN}:pump",
    ),
    "lander-sac": ({"env": "LunarLanderContinuous-v3", "n_timesteps": 50_000, **SMALL_SAC}, f"{OWN}:hover_gently"),
    "mountain-car": ({"env": "MountainCar-v0", "algo": "dqn", "n_timesteps": 80_000}, f"{OWN}:rock"),
    "lander": (
        {
            "env": "LunarLander-v3",
            "algo": "ppo",
            "n_timesteps": 300_000,
            "n_steps": 128,
            "n_envs": 8,
            "batch_size": 128,
            "gamma": 0.995,
            **SCALED,
        },
        f"{OWN}:hover",
    ),
    "battery": (
        {"env": f"{BATTERY}/battery.py:Battery", "n_timesteps": 40_000, **SMALL_SAC, **SCALED},
        f"{BATTERY}/battery.py:rule",
    ),
    "acrobot": ({"env": "Acrobot-v1", "algo": "dqn", "n_timesteps": 60_000}, f"{OWN}:pump"),
    "pendulum-ppo": (
        {
            "env": "Pendulum-v1",
            "algo": "ppo",
            "n_timesteps": 100_000,
            "gamma": 0.95,
            "batch_size": 128,
            "learning_rate": 1e-3,
            **SCALED,
        },
        f"{OWN}:swing",
    ),
    "pendulum-sac": ({"env": "Pendulum-v1", "n_timesteps": 15_000, **SMALL_SAC}, f"{OWN}:swing"),
    "cartpole": ({"env": "CartPole-v1", "algo": "dqn", "n_timesteps": 40_000}, f"{OWN}:lean"),
}
# Our defaults for DQN on an unknown env.
DQN = {"normalize": True, "batch_size": 128, "exploration_fraction": 0.2, "learning_rate": "lin_1e-3", "n_steps": 5}
DQN |= {"learning_starts": 1000, "target_update_interval": 500}
EVALUATIONS, EPISODES = 25, 10


def curve(run: RunDir) -> tuple[np.ndarray, np.ndarray]:
    logged = np.load(run.evaluations)
    return logged["timesteps"], logged["results"].mean(axis=1)


def steps_to_pass(run: RunDir, level: float) -> float:
    """To the first of three evaluations in a row above the rule, as one alone may be luck."""
    steps, returns = curve(run)
    return next((steps[k] for k in range(len(steps)) if (returns[k : k + 3] > level).all()), np.inf)


def compare(name: str) -> list[object]:
    config, rule = TASKS[name]
    config = config | (DQN if config["algo"] == "dqn" else {})
    config |= {"baselines": {"rule": rule}, "eval_freq": config["n_timesteps"] // EVALUATIONS, "final_episodes": 100}
    config |= {"eval_episodes": EPISODES, "n_eval_envs": 10}
    sections = {"taught": config | {"teacher": rule}, **({} if ARGUMENTS.no_scratch else {"scratch": config})}
    runs = train_all(f"teachers/{name}", sections, range(ARGUMENTS.seeds), BATTERY)
    level, random = (final_mean(runs["taught"][0], player=player) for player in ("rule", "random"))
    falls = [max(level - curve(run)[1].min(), 0) / (level - random) for run in runs["taught"]]
    finals = [", ".join(f"{final_mean(run):.0f}" for run in part) for part in runs.values()]
    steps = [f"{np.median([steps_to_pass(run, level) for run in part]):,.0f}" for part in runs.values()]
    return [
        name,
        f"{random:.0f}",
        f"{level:.0f}",
        ", ".join(f"{fall:.0%}" for fall in falls),
        "; ".join(finals),
        "; ".join(steps),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=list(TASKS)[:3])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--no-scratch", action="store_true")
    ARGUMENTS = parser.parse_args()
    header = [
        "task",
        "random",
        "rule",
        "deepest fall",
        "final returns: taught; scratch",
        "median steps to pass the rule",
    ]
    print_table(header, map(compare, ARGUMENTS.tasks))
