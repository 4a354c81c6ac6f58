"""Where the time goes on real simulators: the physics' share of the env, and evaluation's share of a command.

Usage: python benchmarks/simulators.py [physics] [evaluation]
"""

import sys
import time
from statistics import median

import gymnasium as gym
import mujoco
import numpy as np
from common import ZOO, fresh_folder, measure, print_table
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

from rl_zoo.engine.programs.copying import copy
from rl_zoo.engine.programs.program import Program, advance, call
from rl_zoo.envs.builder import build_env
from rl_zoo.envs.runners.choice import make_runner
from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.runs.run_dir import find_runs

STEPS = 1000
# A budget that is shorter than the default raises evaluation's share.
COMMANDS = {
    "PPO, HalfCheetah": "--algo ppo --env HalfCheetah-v5 -n 100000",
    "PPO, Hopper": "--algo ppo --env Hopper-v5",
    "PPO, Walker2d": "--algo ppo --env Walker2d-v5 -n 150000",
    "PPO, Ant": "--algo ppo --env Ant-v5",
    "PPO, a subclass of Hopper": f"--algo ppo --env {__file__}:Stiffer --env-kwargs max_episode_steps:1000",
    "auto, HalfCheetah": "--algo auto --env HalfCheetah-v5 -n 150000",
}


class Stiffer(HopperEnv):
    """A user's subclass, which is stepped in Python."""

    def step(self, action):
        return super().step(0.9 * action)


def physics(name: str) -> list[object]:
    """The same steps and resets three ways: by our runner, by Gymnasium, and by MuJoCo's own calls."""
    config = resolve(Request({"algo": "ppo", "env": name}), lambda _: None).with_hyperparams(normalize=False)
    env, stock, row = build_env(config, "train", n_envs=1, seed=0), gym.make(name), np.zeros(1, np.int64)
    actions = np.random.default_rng(0).normal(0, 0.2, (STEPS, *env.action_space.shape)).astype(np.float32)
    runner, bare, found = make_runner(env, may_compile=True), gym.make(name).unwrapped, []
    runner.prepare(Program(copy(actions, runner.actions, rows=row), call(advance, row, STEPS)), Program())
    for seed in range(7):
        env.seed(seed), env.reset(), stock.reset(seed=seed), bare.reset(seed=seed)
        left, ends, pure, started = STEPS, [], 0.0, time.perf_counter()
        while left:
            runner.run(left, STEPS, None)
            left -= runner.steps_done
        ours = time.perf_counter() - started
        for action in actions:
            ends.append(any(stock.step(action)[2:4]) and stock.reset())
        theirs = time.perf_counter() - started - ours
        for action, has_ended in zip(actions, ends, strict=True):
            bare.data.ctrl[:], started = action, time.perf_counter()
            mujoco.mj_step(bare.model, bare.data, bare.frame_skip)
            mujoco.mj_rnePostConstraint(bare.model, bare.data)
            pure += time.perf_counter() - started
            if has_ended:
                bare.reset()
        found.append((pure, ours, theirs))
        assert np.array_equal(bare.data.qpos, env.envs[0].unwrapped.data.qpos)
    microseconds = [f"{1e6 * median(column) / STEPS:.0f}" for column in zip(*found, strict=True)]
    return [name, *microseconds, f"{median(pure / ours for pure, ours, _ in found):.0%}"]


def evaluation(name: str) -> list[object]:
    folder = fresh_folder("simulators")
    usage = measure([*ZOO, "train", "--seed", 0, *COMMANDS[name].split()], folder / "output.txt", 2)
    record = find_runs(folder)[0].record()
    seconds = record["time_split"]["evaluation"]
    return [name, record["steps"], f"{usage.seconds:.1f}", f"{seconds:.1f}", f"{seconds / usage.seconds:.0%}"]


if __name__ == "__main__":
    if "evaluation" not in sys.argv or "physics" in sys.argv:
        header = ["env", "µs of physics", "our step", "Gymnasium's", "the physics' share of ours"]
        print_table(header, map(physics, ("Hopper-v5", "Ant-v5")))
    if "physics" not in sys.argv or "evaluation" in sys.argv:
        print_table(["work", "steps", "seconds", "evaluating and scoring", "share"], map(evaluation, COMMANDS))
