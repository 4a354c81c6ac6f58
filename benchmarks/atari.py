"""Breakout on two cores, beside RL Baselines3 Zoo with its own YAML: steps a second, and the memory of a transition.

Usage: PEER_PYTHON=... python benchmarks/atari.py [speed] [memory]
"""

import sys
from statistics import median

from common import ZOO, fresh_folder, measure, peer_python, print_table, saved_data, timed_training

from rl_zoo.runs.run_dir import RunDir

ENV = "BreakoutNoFrameskip-v4"
TASKS = {"a2c": (8000, ""), "ppo": (4096, ""), "dqn": (2100, "-params learning_starts:100")}
SEEDS = range(3)
# Two runs of random play that differ only in how much of the buffer they fill.
FILLS = (2000, 22_000)


def seconds_of_training(run: RunDir) -> float:
    """From the start of SB3's `learn` to the writing of the final model, which both sides leave on record."""
    return run.final_model.stat().st_mtime - saved_data(run)["start_time"] / 1e9


def speed(ours: list[str], peer: list[str]) -> None:
    rows = []
    for algo, (steps, changes) in TASKS.items():
        measure([*ours, "--algo", algo, "--env", ENV, "--dry-run"], fresh_folder("speed/run") / "output.txt")
        sides = {"peer": peer, "ours": ours} | ({} if algo == "dqn" else {"workers": [*ours, "--n-workers", "2"]})
        whole, looped, work = {name: [] for name in sides}, {name: [] for name in sides}, set()
        for seed in SEEDS:
            for name, start in sides.items():
                usage, run, counts = timed_training(
                    start, algo, ENV, f"-n {steps} --seed {seed} --eval-freq -1 {changes}", 2
                )
                whole[name].append(steps / usage.seconds)
                looped[name].append(steps / seconds_of_training(run))
                work.add(counts)
        if len(work) != 1:
            sys.exit(f"{algo}: the numbers of updates differ: {work}")
        for name in list(sides)[1:]:
            rates = [[median(found[side]) for side in (name, "peer")] for found in (looped, whole)]
            cells = [f"{rates[0][0]:.0f}", f"{rates[0][1]:.0f}", *(f"{a / b:.2f}" for a, b in rates)]
            rows.append([f"{algo} {name}", steps, next(iter(work))[0], *cells])
            print(rows[-1], file=sys.stderr)
    print_table(["work", "steps", "updates", "steps/s", "peer's", "times as fast", "as a whole command"], rows)


def memory(ours: list[str], peer: list[str]) -> None:
    rows = []
    for name, start in (("ours", ours), ("peer", peer)):
        peaks = [
            timed_training(start, "dqn", ENV, f"-n {n} --seed 0 --eval-freq -1", 2)[0].peak_megabytes for n in FILLS
        ]
        rows.append([name, f"{1024 * (peaks[1] - peaks[0]) / (FILLS[1] - FILLS[0]):.2f}"])
    print_table(["buffer", "kB of peak memory for each further transition"], rows)


if __name__ == "__main__":
    for part in (speed, memory):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part([*ZOO, "train"], [peer_python(), "-m", "rl_zoo3.train"])
