"""Learning under a limit, beside a grid of five fixed penalties. The method was set on `circle` and `swimmer` alone.

Usage: python benchmarks/limits.py [--seeds N] [--no-grid] [TASK ...]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import final_mean, mean_and_std, print_table, train_all

HERE = Path(__file__).resolve().parent
OWN, BATTERY = HERE / "decision_tasks.py", HERE.parent / "examples" / "battery"
SMALL_SAC = {"algo": "sac", "policy_kwargs": {"net_arch": [64, 64]}, "learning_rate": "lin_1e-3", "batch_size": 128}
# Our defaults for an unknown env under a limit, on eight envs.
PPO = {"algo": "ppo", "normalize": True, "batch_size": 128, "gae_lambda": 0.9, "learning_rate": "lin_1e-3"}
PPO |= {"n_envs": 8, "n_steps": 128}
# The config, the metric, its limit, and the grid of penalties.
TASKS = {
    "cheetah": (
        {
            "env": "HalfCheetah-v5",
            "n_timesteps": 200_000,
            "env_wrapper": [{f"{OWN}:SpeedLimit": {"speed": 1.5}}],
            **PPO,
        },
        "cost",
        25,
        (0.3, 0.6, 1.2, 2.4, 4.8),
    ),
    "battery": (
        {"env": f"{BATTERY}/battery.py:Battery", "n_timesteps": 200_000, "rescale_actions": True, **PPO},
        "cycles",
        3,
        (200, 300, 400, 500, 800),
    ),
    "pendulum": (
        {"env": "Pendulum-v1", "n_timesteps": 20_000, "env_wrapper": [f"{OWN}:Effort"], **SMALL_SAC},
        "cost",
        50,
        (0.25, 0.5, 1, 2, 4),
    ),
    "circle": ({"env": f"{OWN}:Circle", "n_timesteps": 150_000, **PPO}, "cost", 20, (0.05, 0.1, 0.2, 0.4, 0.8)),
    "swimmer": (
        {"env": "Swimmer-v5", "n_timesteps": 150_000, "env_wrapper": [f"{OWN}:Effort"], **PPO},
        "cost",
        100,
        (0.01, 0.02, 0.04, 0.08, 0.16),
    ),
}


def compare(name: str) -> Iterator[list[object]]:
    config, metric, limit, grid = TASKS[name]
    config = {
        **config,
        "metrics": {metric: "sum"},
        "eval_freq": 0,
        "final_episodes": 20 if "-v5" in config["env"] else 100,
    }
    sections = {"limit": config | {"constraints": {metric: {"max": limit}}}}
    for weight in () if ARGUMENTS.no_grid else grid:
        penalty = {f"{OWN}:Penalty": {"key": metric, "weight": weight}}
        sections[f"penalty {weight}"] = config | {"env_wrapper": [*config.get("env_wrapper", []), penalty]}
    for label, runs in train_all(f"limits/{name}", sections, range(ARGUMENTS.seeds), BATTERY).items():
        returns, costs = (np.array([final_mean(run, quantity) for run in runs]) for quantity in ("return", metric))
        kept = f"{(costs <= 1.05 * limit).sum()} of {len(runs)}"
        spread = mean_and_std(returns)
        yield [name, limit, label, kept, f"{costs.mean():.3g}", ", ".join(f"{cost:.3g}" for cost in costs), spread]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=list(TASKS)[:3])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--no-grid", action="store_true")
    ARGUMENTS = parser.parse_args()
    header = ["task", "limit", "method", "seeds within 5%", "mean cost", "costs", "return"]
    print_table(header, (row for name in ARGUMENTS.tasks for row in compare(name)))
