"""A2C on Breakout beside random play. It goes on from where it was if stopped.

Usage: python benchmarks/breakout.py
"""

import gymnasium as gym
import numpy as np
from common import WORK, ZOO, evaluate, measure, print_table
from stable_baselines3.common.atari_wrappers import AtariWrapper

from rl_zoo.envs.registry import find_spec

ENV, STEPS, GAMES = "BreakoutNoFrameskip-v4", 400_000, 30
# The shipped RMSprop is tuned for ten million steps, and starts slowly.
ADAM = ["policy_kwargs.optimizer_class:torch.optim.Adam", "learning_rate:5e-4"]


def random_scores() -> list[float]:
    env = AtariWrapper(gym.wrappers.RecordEpisodeStatistics(gym.make(find_spec(ENV))))
    env.reset(seed=0)
    env.action_space.seed(0)
    scores = env.get_wrapper_attr("return_queue")
    while len(scores) < GAMES:
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    return list(scores)


if __name__ == "__main__":
    folder = WORK / "breakout"
    flags = ["--algo", "a2c", "--env", ENV, "-n", STEPS, "--seed", 0, "--eval-freq", -1, "--num-threads", 1]
    measure([*ZOO, "train", *flags, "-params", *ADAM, "--resume", "auto"], folder / "output.txt")
    run = folder / "logs" / "a2c" / f"{ENV}_1"
    trained, random = evaluate(run, GAMES), random_scores()
    rows = [
        ["A2C", f"{trained['mean_return']:.1f}", f"{trained['std_return']:.1f}"],
        ["random", f"{np.mean(random):.1f}", f"{np.std(random):.1f}"],
    ]
    print_table(["player", f"mean score of {GAMES} games", "standard deviation"], rows)
    print(f"The curve: {run / 'learning_curve.png'}")
