"""Whole training commands, beside RL Baselines3 Zoo and SBX, with that zoo's own YAML on every side.

Set PEER_PYTHON first, and SBX_PYTHON to time SBX too.
Usage: python benchmarks/speed.py [--seeds N] [--earlier CHECKOUT] [--python-envs] [--no-rivals] [TASK ...]
"""

import argparse
import itertools
import os
import sys
import timeit
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
import yaml
from common import (
    ONE_THREAD,
    ZOO,
    Usage,
    before_retuning,
    fresh_folder,
    measure,
    peer_python,
    print_table,
    saved_data,
    timed_training,
)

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
    cores: int = 1
    # Whether to time it on a compiled env, as well as on Gymnasium's.
    compiled_too: bool = False
    # Whether `changes` is the whole section.
    is_whole: bool = False
    # For work that the peer can't run: our own config file, flags that change it, and a subclass in `own_losses.py`.
    config: Path | None = None
    flags: str = ""
    subclass: str = ""


BOTH = ("peer", "SBX")
RLTOOLS = yaml.safe_load(Path(__file__).with_name("rltools.yml").read_text())
DROQ = {"gradient_steps": 20, "policy_delay": 20, "policy_kwargs": "dict(dropout_rate=0.01, layer_norm=True)"}
GOLF = Path(__file__).resolve().parent.parent / "examples" / "golf.py"
TRANSFORMER = {
    "policy": "own_parts.TransformerPolicy",
    "env_wrapper": [{"gymnasium.wrappers.FrameStackObservation": {"stack_size": 10}}],
}
GRID = {"policy": "own_parts.GridPolicy", "env_wrapper": "own_parts.AsGrid"}
TASKS = {
    "ppo": Task("ppo", "CartPole-v1", rivals=BOTH, compiled_too=True),
    "rltools-ppo": Task("ppo", "Pendulum-v1", RLTOOLS["ppo"], compiled_too=True, is_whole=True),
    "rltools-sac": Task("sac", "Pendulum-v1", RLTOOLS["sac"], compiled_too=True, is_whole=True),
    "dqn": Task("dqn", "CartPole-v1", {"n_timesteps": 30_000}, BOTH, compiled_too=True),
    "sac-small": Task("sac", "MountainCarContinuous-v0", {"n_timesteps": 6144}, BOTH),
    "sac": Task("sac", "Pendulum-v1", {"n_timesteps": 4100}, BOTH),
    "td3": Task("td3", "Pendulum-v1", {"n_timesteps": 4100, "learning_starts": 100}, BOTH),
    "ppo-elu": Task("ppo", "CartPole-v1", {"policy_kwargs": "dict(activation_fn=nn.ELU)"}),
    "ppo-residual": Task("ppo", "CartPole-v1", {"policy": "residual_policy.ResidualPolicy"}),
    # The compiler has no rule for Hardswish, so torch runs it within the program.
    "ppo-partly-torch": Task("ppo", "CartPole-v1", {"policy_kwargs": "dict(activation_fn=nn.Hardswish)"}),
    "ppo-first-run": Task("ppo", "CartPole-v1", is_first_run=True, compiled_too=True),
    "ppo_lstm": Task("ppo_lstm", "CartPoleNoVel-v1", {"n_timesteps": 15_360}),
    "crossq": Task("crossq", "Pendulum-v1", {"n_timesteps": 2100}),
    "droq": Task("sac", "Pendulum-v1", {"n_timesteps": 350, **DROQ}, ("SBX",)),
    "ppo-pendulum": Task("ppo", "Pendulum-v1", rivals=BOTH),
    "a2c": Task("a2c", "CartPole-v1"),
    "ppo-hopper": Task("ppo", "Hopper-v4", {"n_timesteps": 51_200}),
    "ppo-ant": Task("ppo", "Ant-v4", {"n_timesteps": 153_600}),
    "ppo-bullet": Task("ppo", "HopperBulletEnv-v0", {"n_timesteps": 57_344}, cores=2),
    "ppo-breakout": Task("ppo", "BreakoutNoFrameskip-v4", {"n_timesteps": 20_480}, cores=2),
    "a2c-breakout": Task("a2c", "BreakoutNoFrameskip-v4", {"n_timesteps": 24_000}, cores=2),
    # "stock" is our algorithm with no subclass, and "torch" is `--engine sb3`.
    "ppo-own-loss": Task(
        "ppo", "CartPole-v1", rivals=("stock",), config=before_retuning("ppo", "CartPole-v1"), subclass="Predicting"
    ),
    "sac-own-loss": Task(
        "sac",
        "Pendulum-v1",
        rivals=("stock",),
        config=before_retuning("sac", "Pendulum-v1"),
        flags="-n 10000 -params batch_size:100 policy_kwargs.net_arch:[64,64]",
        subclass="Smooth",
    ),
    "ppo-transformer": Task("ppo", "CartPole-v1", {"n_timesteps": 30_720, **TRANSFORMER}),
    "ppo-cnn": Task("ppo", "CartPole-v1", {"n_timesteps": 30_720, **GRID}),
    "ppo-mixed": Task("ppo", f"{GOLF}:Golf", rivals=("torch",), config=GOLF.with_suffix(".yml"), flags="-n 40960"),
    "ppo-callback": Task("ppo", "CartPole-v1", {"callback": "own_parts.SumRewards"}),
}
# How SBX's manual runs it in that zoo.
SBX = "import sbx; rl_zoo3.ALGOS.update(ppo=sbx.PPO, dqn=sbx.DQN, sac=sbx.SAC, td3=sbx.TD3)"
# The peer's command, which also writes down its training time: that of `learn`, less its evaluations.
PEER = """
import pathlib, time, rl_zoo3, rl_zoo3.train
from stable_baselines3.common.callbacks import EvalCallback
{}
seconds, evaluate = 0, EvalCallback._on_step

def timed(callback):
    global seconds
    started, result = time.perf_counter(), evaluate(callback)
    seconds -= time.perf_counter() - started
    return result

def start(callback):
    global seconds
    seconds -= time.perf_counter()

def end(callback):
    pathlib.Path("training-seconds").write_text(str(seconds + time.perf_counter()))

EvalCallback._on_step, EvalCallback._on_training_start, EvalCallback._on_training_end = timed, start, end
rl_zoo3.train.train()
"""
# Matrix products per gradient step, as multiples of one pass through the actor (or Q-network) and through one critic.
# Each way back costs a pass for the weights and a pass for the inputs. The actors of TD3 and CrossQ learn at every
# second step, and DroQ's at every twentieth. CrossQ's critics take a batch of twice the size.
PASSES = {
    "dqn": (4, 0),
    "sac-small": (4, 12),
    "sac": (4, 12),
    "rltools-sac": (4, 12),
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


def time_without_peer(task: Task, side: str, seed: int, **variables: str) -> tuple[Usage, RunDir, tuple[int, int]]:
    folder, losses = fresh_folder("speed/run"), Path(__file__).resolve().with_name("own_losses.py")
    algo = f"{losses}:{task.subclass}" if task.subclass and side != "stock" else task.algo
    flags = f"--seed {seed} {task.flags}" + " --engine sb3" * (side == "torch")
    command = [*ZOO, "train", "--algo", algo, "--env", task.env, "-conf", task.config, *flags.split()]
    usage = measure(command, folder / "output.txt", 1, **variables)
    run = RunDir(next(folder.glob("logs/*/*_1")))
    data, steps = saved_data(run), np.load(run.evaluations)["timesteps"]
    return usage, run, (data["_n_updates"], int(sum(steps < data["_total_timesteps"])))


def time_side(name: str, side: str, command: list[str], seed: int) -> tuple[Usage, RunDir, tuple[int, int]]:
    task, folder = TASKS[name], fresh_folder("speed/run")
    path = [str(Path(__file__).parent), *([ARGUMENTS.earlier] if side == "earlier" else [])]
    variables = {"PYTHONPATH": os.pathsep.join(path), "PYTHONDONTWRITEBYTECODE": ""}
    # A virtual machine may drop one side's files from memory while the others run, so each is read in again.
    warm_up = ["--help"] if side in BOTH else ["--algo", task.algo, "--env", task.env, "--dry-run"]
    measure([*command, *warm_up], folder / "output.txt", **variables)
    cores = usable_cores() if task.is_first_run else task.cores
    variables |= {"NUMBA_CACHE_DIR": str(fresh_folder("speed/cache"))} if task.is_first_run else {}
    variables |= ONE_THREAD if cores == 1 else {}
    if task.config:
        return time_without_peer(task, side, seed, **variables)
    flags = f"--seed {seed}" + " --compiled-env false" * (side == "Python env")
    return timed_training(command, task.algo, task.env, flags, cores, task.changes, task.is_whole, **variables)


def training_seconds(run: RunDir) -> float:
    if not run.is_ours:
        return float((run.path.parents[2] / "training-seconds").read_text())
    return sum(run.record()["time_split"][phase] for phase in ("env", "acting", "learning"))


def compare(name: str) -> Iterator[list[object]]:
    task = TASKS[name]
    own = ["Python env", "compiled env"] if task.compiled_too and ARGUMENTS.python_envs else ["default env"]
    others = [
        *["earlier"] * bool(ARGUMENTS.earlier and not task.subclass),
        *(rival for rival in task.rivals if not ARGUMENTS.no_rivals and (rival != "SBX" or "SBX_PYTHON" in os.environ)),
    ]
    commands = {"peer": [peer_python(), "-c", PEER.format("")]}
    commands["SBX"] = [os.path.abspath(os.environ["SBX_PYTHON"]), "-c", PEER.format(SBX)] if "SBX" in others else []
    found, work, limits = defaultdict(list), set(), []
    for seed, side in itertools.product(range(ARGUMENTS.seeds), own + others):
        usage, run, counts = time_side(name, side, commands.get(side, [*ZOO, "train"]), seed)
        found[side].append((usage.seconds, training_seconds(run), usage.peak_megabytes))
        work.add(counts)
        if side == own[0] and name in PASSES:
            rate = gemm_rate()
            floor = operations(name, run) / rate
            limits.append((rate, floor / run.record()["time_split"]["learning"], floor / usage.seconds))
        print(name, side, seed, found[side][-1], counts, run.record().get("time_split"), file=sys.stderr)
    if len(work) != 1:
        sys.exit(f"{name}: the numbers of updates and evaluations differ: {work}")
    medians = {side: np.median(rows, axis=0) for side, rows in found.items()}
    rate, learning, whole = np.median(limits, axis=0) if limits else (0, 0, 0)
    gemm = f"{learning:.0%}, {whole:.0%} of {rate / 1e9:.0f}" if limits else ""
    for side, other in itertools.product(own, others):
        pairs = zip(medians[side], medians[other], strict=True)
        cells = [f"{ours:.2f}, {theirs:.2f} ({theirs / ours:.2f})" for ours, theirs in pairs]
        yield [name, side, other, *min(work), *cells, gemm if side == own[0] else ""]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--earlier", help="a checkout of another commit of rl_zoo, to time as well")
    parser.add_argument("--python-envs", action="store_true", help="also time some tasks without their compiled twins")
    parser.add_argument("--no-rivals", action="store_true", help="leave out the peer and SBX")
    ARGUMENTS = parser.parse_args()
    header = ["work", "ours", "beside", "updates", "evaluations"]
    header += [f"{what}: ours, theirs (ratio)" for what in ("seconds", "training seconds", "peak MB")]
    header += ["share of GEMM's GFLOPS: learning, whole"]
    print_table(header, itertools.chain.from_iterable(map(compare, ARGUMENTS.tasks)))
