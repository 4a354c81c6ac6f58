"""Whole training commands on one core, beside RL Baselines3 Zoo and SBX, with that zoo's own YAML on every side.

Set PEER_PYTHON and SBX_PYTHON first.
Usage: python benchmarks/speed.py [--seeds N] [--earlier CHECKOUT] [--no-rivals] [TASK ...]
"""

import argparse
import itertools
import os
import sys
import timeit
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from common import ONE_THREAD, ZOO, Usage, fresh_folder, measure, peer_python, print_table, timed_training

from rl_zoo.core.machine import usable_cores
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.runs.run_dir import RunDir


class Task(NamedTuple):
    """:param changes: to the peer's YAML"""

    algo: str
    env: str
    changes: dict | None = None
    rivals: tuple[str, ...] = ("peer",)
    # On all cores, and with an empty kernel cache.
    is_first_run: bool = False


BOTH = ("peer", "SBX")
OTHERS = (*BOTH, "earlier")
DROQ = {"gradient_steps": 20, "policy_delay": 20, "policy_kwargs": "dict(dropout_rate=0.01, layer_norm=True)"}
TASKS = {
    "ppo": Task("ppo", "CartPole-v1", rivals=BOTH),
    "dqn": Task("dqn", "CartPole-v1", {"n_timesteps": 30_000}, BOTH),
    "sac-small": Task("sac", "MountainCarContinuous-v0", {"n_timesteps": 6144}, BOTH),
    "sac": Task("sac", "Pendulum-v1", {"n_timesteps": 4100}, BOTH),
    "td3": Task("td3", "Pendulum-v1", {"n_timesteps": 4100, "learning_starts": 100}, BOTH),
    "ppo-elu": Task("ppo", "CartPole-v1", {"policy_kwargs": "dict(activation_fn=nn.ELU)"}),
    "ppo-residual": Task("ppo", "CartPole-v1", {"policy": "residual_policy.ResidualPolicy"}),
    # The engine has no Softplus, so torch runs every second layer.
    "ppo-partly-torch": Task("ppo", "CartPole-v1", {"policy_kwargs": "dict(activation_fn=nn.Softplus)"}),
    "ppo-first-run": Task("ppo", "CartPole-v1", is_first_run=True),
    "ppo_lstm": Task("ppo_lstm", "CartPoleNoVel-v1", {"n_timesteps": 15_360}),
    "crossq": Task("crossq", "Pendulum-v1", {"n_timesteps": 2100}),
    "droq": Task("sac", "Pendulum-v1", {"n_timesteps": 350, **DROQ}, ("SBX",)),
    "ppo-pendulum": Task("ppo", "Pendulum-v1", rivals=BOTH),
    "a2c": Task("a2c", "CartPole-v1"),
}
# How SBX's manual runs it in that zoo.
SBX = (
    "import rl_zoo3, rl_zoo3.train, sbx; "
    "rl_zoo3.ALGOS.update(ppo=sbx.PPO, dqn=sbx.DQN, sac=sbx.SAC, td3=sbx.TD3); rl_zoo3.train.train()"
)
# Matrix products per gradient step, as multiples of one pass through the actor (or Q-network) and through one critic.
# Each way back costs a pass for the weights and a pass for the inputs. The actors of TD3 and CrossQ learn at every
# second step, and DroQ's at every twentieth. CrossQ's critics take a batch of twice the size.
PASSES = {
    "dqn": (4, 0),
    "sac-small": (4, 12),
    "sac": (4, 12),
    "td3": (2.5, 9),
    "crossq": (2.5, 14),
    "droq": (1.15, 8.2),
}


def gemm_rate() -> float:
    """The operations a second at which torch multiplies two 256 by 256 matrices on one core."""
    torch.set_num_threads(1)
    a, b, out = torch.rand(3, 256, 256)
    return 2 * 256**3 / median(timeit.repeat(lambda: torch.mm(a, b, out=out), number=1, repeat=1000))


def operations(name: str, run: RunDir) -> float:
    """Those of the matrix products in all the run's updates."""
    archive = Archive(run.final_model)
    matrices = {key: tensor.numel() for key, tensor in archive.tensors("policy", False).items() if tensor.ndim == 2}
    prefixes = (("actor.", "q_net."), "critic.qf0.")
    sizes = [sum(size for key, size in matrices.items() if key.startswith(start)) for start in prefixes]
    return 2 * archive.data["batch_size"] * archive.data["_n_updates"] * float(np.dot(PASSES[name], sizes))


def time_side(name: str, side: str, command: list[str], seed: int) -> tuple[Usage, RunDir, tuple[int, int]]:
    task, folder = TASKS[name], fresh_folder("speed/run")
    path = [str(Path(__file__).parent), *([ARGUMENTS.earlier] if side == "earlier" else [])]
    variables = {"PYTHONPATH": os.pathsep.join(path), "PYTHONDONTWRITEBYTECODE": ""}
    # A virtual machine may drop one side's files from memory while the others run, so each is read in again.
    warm_up = ["--help"] if side in BOTH else ["--algo", task.algo, "--env", task.env, "--dry-run"]
    measure([*command, *warm_up], folder / "output.txt", **variables)
    variables |= {"NUMBA_CACHE_DIR": str(fresh_folder("speed/cache"))} if task.is_first_run else ONE_THREAD
    cores = usable_cores() if task.is_first_run else 1
    return timed_training(command, task.algo, task.env, f"--seed {seed}", cores, task.changes, **variables)


def compare(name: str) -> list[object]:
    rivals = () if ARGUMENTS.no_rivals else TASKS[name].rivals
    sides = {side: [] for side in ("ours", *(["earlier"] if ARGUMENTS.earlier else []), *rivals)}
    commands = {"peer": [peer_python(), "-m", "rl_zoo3.train"]}
    commands["SBX"] = [os.path.abspath(os.environ["SBX_PYTHON"]), "-c", SBX] if "SBX" in sides else []
    work, limits = set(), []
    for seed, side in itertools.product(range(ARGUMENTS.seeds), sides):
        usage, run, counts = time_side(name, side, commands.get(side, [*ZOO, "train"]), seed)
        sides[side].append(usage)
        work.add(counts)
        if side == "ours" and name in PASSES:
            rate = gemm_rate()
            floor = operations(name, run) / rate
            limits.append((rate, floor / run.record()["time_split"]["learning"], floor / usage.seconds))
        print(name, side, seed, usage, counts, file=sys.stderr)
    if len(work) != 1:
        sys.exit(f"{name}: the numbers of updates and evaluations differ: {work}")
    seconds = {side: median(usage.seconds for usage in found) for side, found in sides.items()}
    memory = {side: median(usage.peak_megabytes for usage in found) for side, found in sides.items()}
    others = [
        f"{seconds[side]:.1f} ({seconds[side] / seconds['ours']:.2f})" if side in sides else "" for side in OTHERS
    ]
    rate, learning, whole = np.median(limits, axis=0) if limits else (0, 0, 0)
    gemm = f"{learning:.0%}, {whole:.0%} of {rate / 1e9:.0f}" if limits else ""
    share = f"{memory['ours'] / memory['peer']:.2f}" if "peer" in sides else ""
    return [name, *work.pop(), f"{seconds['ours']:.1f}", *others, share, gemm]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--earlier", help="a checkout of another commit of rl_zoo, to time as well")
    parser.add_argument("--no-rivals", action="store_true", help="leave out the peer and SBX")
    ARGUMENTS = parser.parse_args()
    header = ["work", "updates", "evaluations", "seconds", *(f"{side}: seconds (times ours)" for side in OTHERS)]
    header += ["memory, of the peer's", "share of GEMM's GFLOPS: learning, whole"]
    print_table(header, map(compare, ARGUMENTS.tasks))
