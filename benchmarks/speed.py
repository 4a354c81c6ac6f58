"""Whole training commands on one core, beside RL Baselines3 Zoo and SBX, with that zoo's own YAML on every side.

Usage: PEER_PYTHON=... SBX_PYTHON=... python benchmarks/speed.py [ALGO:ENV ...]
"""

import itertools
import os
import sys
import timeit
from statistics import median

import numpy as np
import torch
from common import ONE_THREAD, ZOO, fresh_folder, measure, peer_python, print_table, timed_training

from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.runs.run_dir import RunDir

# What differs from the YAML. The shortened rows take at least 4,000 gradient steps.
TASKS = {
    "ppo:CartPole-v1": "",
    "dqn:CartPole-v1": "-n 30000",
    "sac:MountainCarContinuous-v0": "-n 6144",
    "sac:Pendulum-v1": "-n 4100",
    "td3:Pendulum-v1": "-n 4100 -params learning_starts:100",
    "ppo:Pendulum-v1": "",
    "a2c:CartPole-v1": "",
}
SEEDS = range(3)
# How SBX's manual runs it in that zoo.
SBX = (
    "import rl_zoo3, rl_zoo3.train, sbx; "
    "rl_zoo3.ALGOS.update(ppo=sbx.PPO, dqn=sbx.DQN, sac=sbx.SAC, td3=sbx.TD3); rl_zoo3.train.train()"
)
# Matrix products per gradient step, as multiples of one pass through the actor (or Q-network) and through one critic.
# Each way back costs a pass for the weights and a pass for the inputs. TD3's actor learns at every second step.
PASSES = {"dqn": (4, 0), "sac": (4, 12), "td3": (2.5, 9)}


def gemm_rate() -> float:
    """The operations a second at which torch multiplies two 256 by 256 matrices on one core."""
    torch.set_num_threads(1)
    a, b, out = torch.rand(3, 256, 256)
    return 2 * 256**3 / median(timeit.repeat(lambda: torch.mm(a, b, out=out), number=1, repeat=1000))


def operations(algo: str, run: RunDir) -> float:
    """Those of the matrix products in all the run's updates."""
    archive = Archive(run.final_model)
    matrices = {name: tensor.numel() for name, tensor in archive.tensors("policy", False).items() if tensor.ndim == 2}
    prefixes = (("actor.", "q_net."), "critic.qf0.")
    sizes = [sum(size for name, size in matrices.items() if name.startswith(start)) for start in prefixes]
    return 2 * archive.data["batch_size"] * archive.data["_n_updates"] * float(np.dot(PASSES[algo], sizes))


def compare(task: str, sides: dict[str, list[str]], variables: dict[str, str]) -> list[object]:
    algo, env = task.split(":")
    dry_run = [*sides["ours"], "--algo", algo, "--env", env, "--dry-run"]
    cold = measure(dry_run, fresh_folder("speed/run") / "output.txt", 1, **variables)
    usages, work, limits = {name: [] for name in sides if name != "SBX" or algo != "a2c"}, set(), []
    for seed, name in itertools.product(SEEDS, usages):
        # A virtual machine may drop one side's files from memory while the others run, so each is read in again.
        warm_up = dry_run if name == "ours" else [*sides[name], "--help"]
        measure(warm_up, fresh_folder("speed/run") / "output.txt", PYTHONDONTWRITEBYTECODE="", **variables)
        usage, run, counts = timed_training(sides[name], algo, env, f"--seed {seed} {TASKS[task]}", 1, **variables)
        usages[name].append(usage)
        work.add(counts)
        if name == "ours" and algo in PASSES:
            rate = gemm_rate()
            floor = operations(algo, run) / rate
            limits.append((rate, floor / run.record()["time_split"]["learning"], floor / usage.seconds))
        print(task, name, seed, usage, counts, file=sys.stderr)
    if len(work) != 1:
        sys.exit(f"{task}: the numbers of updates and evaluations differ: {work}")
    seconds = {name: median(usage.seconds for usage in found) for name, found in usages.items()}
    memory = [median(usage.peak_megabytes for usage in usages[name]) for name in ("ours", "peer")]
    times = [f"{seconds[name]:.1f}" if name in seconds else "" for name in sides]
    ratios = [f"{seconds[name] / seconds['ours']:.1f}" if name in seconds else "" for name in ("peer", "SBX")]
    rate, learning, whole = np.median(limits, axis=0) if limits else (0, 0, 0)
    gemm = f"{learning:.0%}, {whole:.0%} of {rate / 1e9:.0f}" if limits else ""
    return [task, *work.pop(), *times, *ratios, f"{memory[0] / memory[1]:.2f}", gemm, f"{cold.seconds:.0f}"]


if __name__ == "__main__":
    sides = {"ours": [*ZOO, "train"], "peer": [peer_python(), "-m", "rl_zoo3.train"]}
    sides["SBX"] = [os.path.abspath(os.environ["SBX_PYTHON"]), "-c", SBX]
    variables = {"NUMBA_CACHE_DIR": str(fresh_folder("speed/cache")), **ONE_THREAD}
    header = ["work", "updates", "evaluations", "seconds", "peer's", "SBX's", "times the peer", "times SBX"]
    header += ["memory, of the peer's", "share of GEMM's GFLOPS: learning, whole", "seconds of the first dry run"]
    print_table(header, (compare(task, sides, variables) for task in sys.argv[1:] or TASKS))
