"""The memory of a transition in DQN's replay buffer on Breakout, beside RL Baselines3 Zoo.

Usage: PEER_PYTHON=... python benchmarks/frame_memory.py
"""

from common import ZOO, peer_python, print_table, timed_training

ENV = "BreakoutNoFrameskip-v4"
# Two runs of random play that differ only in how much of the buffer they fill.
FILLS = (2000, 22_000)

if __name__ == "__main__":
    rows = []
    for name, start in (("ours", [*ZOO, "train"]), ("peer", [peer_python(), "-m", "rl_zoo3.train"])):
        peaks = [
            timed_training(start, "dqn", ENV, f"-n {n} --seed 0 --eval-freq -1", 2)[0].peak_megabytes for n in FILLS
        ]
        rows.append([name, f"{1024 * (peaks[1] - peaks[0]) / (FILLS[1] - FILLS[0]):.2f}"])
    print_table(["buffer", "kB of peak memory for each further transition"], rows)
