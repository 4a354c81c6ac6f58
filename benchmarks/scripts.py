"""A plain SB3 script as a whole command on one core, with SB3's import and with ours.

Usage: python benchmarks/scripts.py [SEEDS]

Both sides use SB3's default settings. SAC is also timed as `rl-zoo train` with those settings.
"""

import sys
from statistics import median

from common import ONE_THREAD, ZOO, fresh_folder, measure, print_table

SCRIPT = "from {} import {algo}; {algo}('MlpPolicy', '{env}', seed={seed}).learn({steps}).save('agent')"
TASKS = (
    ("PPO", "CartPole-v1", 100_000, ("rl_zoo.sb3", "stable_baselines3")),
    ("SAC", "Pendulum-v1", 4100, ("rl_zoo.sb3", "rl-zoo train")),
)


def seconds(side: str, algo: str, env: str, steps: int, seed: int) -> float:
    folder = fresh_folder("scripts")
    (folder / "defaults.yml").write_text(f"n_timesteps: {steps}")
    command = [sys.executable, "-c", SCRIPT.format(side, algo=algo, env=env, seed=seed, steps=steps)]
    if side == "rl-zoo train":
        command = [*ZOO, "train", *f"--algo {algo} --env {env} --seed {seed} -conf defaults.yml --eval-freq -1".split()]
    return measure(command, folder / "output.txt", 1, PYTHONDONTWRITEBYTECODE="", **ONE_THREAD).seconds


def row(algo: str, env: str, steps: int, sides: tuple[str, str]) -> list[object]:
    for side in sides:
        seconds(side, algo, env, 1, 0)  # Warms the caches.
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 3)
    ours, theirs = map(
        median, zip(*([seconds(side, algo, env, steps, seed) for side in sides] for seed in seeds), strict=True)
    )
    return [f"{algo} {env}", steps, f"{ours:.1f}", sides[1], f"{theirs:.1f}", f"{theirs / ours:.2f}"]


if __name__ == "__main__":
    print_table(["work", "steps", "seconds", "beside", "its seconds", "ratio"], (row(*task) for task in TASKS))
