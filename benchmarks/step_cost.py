"""What one step of a Python env costs in a rollout, beside the bare `env.step`, on one core.

Usage: python benchmarks/step_cost.py

The rollouts are those of RLtools' PPO settings: four envs, with normalisation. Each is timed whole, with its resets,
its episode log and its advantages. After each, the same envs' class takes as many bare steps.
"""

import os
import time
from pathlib import Path
from statistics import median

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


class Idle(BaseCallback):
    def _on_step(self) -> bool:
        return True


CASES = {
    "nothing": {},
    "a vec wrapper": {"hyperparams": {"vec_env_wrapper": CHECKER}},
    "a callback": {"callbacks": [Idle()]},
    "--engine sb3": {"engine": "sb3"},
}


def bare_seconds() -> float:
    env, actions = gym.make("Pendulum-v1").unwrapped, list(np.random.default_rng(0).normal(size=(STEPS, 1)).astype("f"))
    env.reset(seed=0)
    started = time.perf_counter()
    for action in actions:
        env.step(action)
    return time.perf_counter() - started


def row(name: str) -> list[str]:
    times, collect, options = [], Managed.collect_rollouts, dict(CASES[name])

    def timed(*arguments, **keywords):
        started, result = time.perf_counter(), collect(*arguments, **keywords)
        times.append((time.perf_counter() - started, bare_seconds()))
        return result

    Managed.collect_rollouts = timed
    settings = {**SETTINGS, "use_sde": False, "n_timesteps": 15 * STEPS, **options.pop("hyperparams", {})}
    quiet = {"eval_freq": -1, "verbose": 0, "log_folder": str(fresh_folder("step-cost"))}
    rl_zoo.train("ppo", "Pendulum-v1", hyperparams=settings, compiled_env=False, **quiet, **options)
    Managed.collect_rollouts = collect
    ours, bare = np.median(times, axis=0) / STEPS * 1e6
    return [name, f"{ours:.1f}", f"{bare:.1f}", f"{median(ours / bare for ours, bare in times):.2f}"]


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print_table(["the run has", "µs a step", "bare step", "ratio"], map(row, CASES))
