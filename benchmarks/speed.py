"""Whole training commands on one core, beside RL Baselines3 Zoo and SBX, with that zoo's own YAML on every side.

Usage: PEER_PYTHON=... SBX_PYTHON=... python benchmarks/speed.py [ALGO:ENV ...]
"""

import os
import sys
import time
from itertools import pairwise
from statistics import median

import torch
from common import ONE_THREAD, ZOO, fresh_folder, measure, peer_python, print_table, timed_training

from rl_zoo.core.run_dir import RunDir
from rl_zoo.experiment.archive import Archive

# What differs from the YAML. The shortened rows take at least 4,000 gradient steps.
TASKS = {
    "ppo:CartPole-v1": "",
    "dqn:CartPole-v1": "-n 20000",
    "sac:MountainCarContinuous-v0": "-n 4096",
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
    """The best rate, in operations a second, at which torch multiplies two 256 by 256 matrices on one core."""
    torch.set_num_threads(1)
    a, b, out = torch.rand(3, 256, 256)
    times = [time.perf_counter() for _ in range(1000) if torch.mm(a, b, out=out) is out]
    return 2 * 256**3 / median(later - earlier for earlier, later in pairwise(times))


def learning_rate_reached(algo: str, run: RunDir) -> float:
    """The operations of matrix products that the run's learning phase did each second."""
    archive = Archive(run.final_model)
    matrices = {name: tensor.numel() for name, tensor in archive.tensors("policy", False).items() if tensor.ndim == 2}
    prefixes = (("actor.", "q_net."), "critic.qf0.")
    sizes = [sum(size for name, size in matrices.items() if name.startswith(start)) for start in prefixes]
    per_step = 2 * archive.data["batch_size"] * sum(map(float.__mul__, map(float, PASSES[algo]), sizes))
    return per_step * archive.data["_n_updates"] / run.record()["time_split"]["learning"]


if __name__ == "__main__":
    sides = {"ours": [*ZOO, "train"], "peer": [peer_python(), "-m", "rl_zoo3.train"]}
    sides["SBX"] = [os.path.abspath(os.environ["SBX_PYTHON"]), "-c", SBX]
    variables = {"NUMBA_CACHE_DIR": str(fresh_folder("speed/cache")), **ONE_THREAD}
    for start in sides.values():
        # Every side starts with its files read once and its bytecode cached.
        measure([*start, "--help"], fresh_folder("speed/run") / "output.txt", PYTHONDONTWRITEBYTECODE="")
    rows = []
    for task in sys.argv[1:] or TASKS:
        algo, env = task.split(":")
        dry_run = [*sides["ours"], "--algo", algo, "--env", env, "--dry-run"]
        cold = measure(dry_run, fresh_folder("speed/run") / "output.txt", 1, **variables)
        results = {name: [] for name in sides if name != "SBX" or algo != "a2c"}
        shares = []
        for seed in SEEDS:
            for name, found in results.items():
                usage, run, work = timed_training(
                    sides[name], algo, env, f"--seed {seed} {TASKS[task]}", 1, **variables
                )
                found.append((usage.seconds, usage.peak_megabytes, work))
                if name == "ours" and algo in PASSES:
                    shares.append((learning_rate_reached(algo, run), gemm_rate()))
        work = {counts for found in results.values() for *_, counts in found}
        if len(work) != 1:
            sys.exit(f"{task}: the numbers of updates and evaluations differ: {results}")
        seconds, memory = ({name: median(one[i] for one in found) for name, found in results.items()} for i in (0, 1))
        ratios = [f"{seconds[name] / seconds['ours']:.1f}" if name in seconds else "" for name in ("peer", "SBX")]
        gemm = f"{median(a / b for a, b in shares):.0%} of {median(b for _, b in shares) / 1e9:.0f}" if shares else ""
        times = [f"{seconds[name]:.1f}" if name in seconds else "" for name in sides]
        rows.append(
            [task, *work.pop(), *times, *ratios, f"{memory['ours'] / memory['peer']:.2f}", gemm, f"{cold.seconds:.0f}"]
        )
        print(rows[-1], file=sys.stderr)
    header = ["work", "updates", "evaluations", "seconds", "peer's", "SBX's", "times the peer", "times SBX"]
    print_table([*header, "memory, of the peer's", "GFLOPS, of GEMM's", "first dry run, seconds"], rows)
