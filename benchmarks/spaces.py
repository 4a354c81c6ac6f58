"""PPO on actions that mix a choice and continuous values, over three seeds, beside random actions.

Usage: python benchmarks/spaces.py
"""

import runpy
from pathlib import Path

import numpy as np
from common import ONE_THREAD, ZOO, evaluate, fresh_folder, measure, print_table

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "golf.py"
SEEDS, EPISODES = (0, 1, 2), 500


def random_play() -> dict[str, float]:
    env, episodes = runpy.run_path(str(EXAMPLE))["Golf"](), []
    env.action_space.seed(0)
    for seed in range(EPISODES):
        env.reset(seed=seed)
        rewards, is_holed, is_cut = [], False, False
        while not (is_holed or is_cut):
            _, reward, is_holed, is_cut, _ = env.step(env.action_space.sample())
            rewards.append(reward)
        episodes.append((sum(rewards), len(rewards), is_holed))
    return dict(zip(("mean_return", "mean_length", "success_rate"), np.mean(episodes, axis=0), strict=True))


def trained_play(seed: int) -> dict[str, float]:
    folder = fresh_folder(f"spaces/{seed}")
    command = [*ZOO, "train", "--env", f"{EXAMPLE}:Golf", "-conf", EXAMPLE.with_suffix(".yml"), "--seed", seed]
    measure(command, folder / "output.txt", **ONE_THREAD)
    return evaluate(folder / "logs" / "ppo" / "Golf_1", EPISODES)


if __name__ == "__main__":
    scores = {"Random actions": random_play(), **{f"PPO, seed {seed}": trained_play(seed) for seed in SEEDS}}
    rows = [
        [name, f"{score['mean_return']:.1f}", f"{score['mean_length']:.1f}", f"{score['success_rate']:.1%}"]
        for name, score in scores.items()
    ]
    print_table(["Player", "Return", "Strokes", "Holed"], rows)
