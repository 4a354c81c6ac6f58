"""What one step of a Python env costs in a rollout, beside the bare `env.step`, on one core.

Usage: python benchmarks/step_cost.py

The rollouts are those of RLtools' PPO settings: four envs, with normalisation. Each is timed whole, with its resets,
its episode log and its advantages. After each, an env from `gym.make` takes as many bare steps, with no reset,
and then that env without its wrappers.
"""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import yaml
from common import fresh_folder, print_table
from stable_baselines3.common.callbacks import BaseCallback

import rl_zoo
from rl_zoo.algos.managed import Managed

SETTINGS = yaml.safe_load(Path(__file__).with_name("rltools.yml").read_text())["ppo"]
STEPS = SETTINGS["n_envs"] * SETTINGS["n_steps"]
CHECKER = "stable_baselines3.common.vec_env.VecCheckNan"


class ReadsLocals(BaseCallback):
    def _on_step(self) -> bool:
        return self.locals["rewards"] is not None


CASES = {
    "nothing": {},
    "a vec wrapper": {"hyperparams": {"vec_env_wrapper": CHECKER}},
    "a callback": {"callbacks": [ReadsLocals()]},
    "--engine sb3": {"engine": "sb3"},
}


def bare_seconds(env: gym.Env) -> float:
    actions = list(np.random.default_rng(0).normal(size=(STEPS, 1)).astype(np.float32))
    env.reset(seed=0)
    started = time.perf_counter()
    for action in actions:
        env.step(action)
    return time.perf_counter() - started


def row(name: str) -> list[str]:
    times, collect, options = [], Managed.collect_rollouts, dict(CASES[name])
    made = gym.make("Pendulum-v1")

    def timed(*arguments, **keywords):
        started, result = time.perf_counter(), collect(*arguments, **keywords)
        times.append((time.perf_counter() - started, bare_seconds(made), bare_seconds(made.unwrapped)))
        return result

    Managed.collect_rollouts = timed
    settings = {**SETTINGS, "use_sde": False, "n_timesteps": 15 * STEPS, **options.pop("hyperparams", {})}
    quiet = {"eval_freq": -1, "verbose": 0, "log_folder": str(fresh_folder("step-cost"))}
    rl_zoo.train("ppo", "Pendulum-v1", hyperparams=settings, compiled_env=False, **quiet, **options)
    Managed.collect_rollouts = collect
    costs, ratios = (
        np.median(times, axis=0) / STEPS * 1e6,
        np.median([row[0] / row[1:] for row in np.array(times)], axis=0),
    )
    return [
        name,
        f"{costs[0]:.1f}",
        *(f"{cost:.1f} ({ratio:.2f})" for cost, ratio in zip(costs[1:], ratios, strict=True)),
    ]


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print_table(["the run has", "µs a step", "gym.make's step (ratio)", "unwrapped step (ratio)"], map(row, CASES))
