"""Train on the example game through its screen and keys alone, and score each seed beside random play.

Usage: python benchmarks/game_learning.py [--seeds N]. It needs Xvfb. Each player gets a display and a game of its own,
and all play at once, in real time.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import ONE_THREAD, ZOO, fresh_folder, measure, print_table

from rl_zoo.games.env import GameEnv

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "games" / "catch"
EPISODES, RANDOM_EPISODES = 10, 50


@contextlib.contextmanager
def running_game(seed: int) -> Iterator[None]:
    """Start a display with the game on it, and make it this process's."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x480x24", "-nolisten", "tcp", "-noreset"]
    with contextlib.ExitStack() as cleanup:
        server = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        cleanup.callback(server.terminate)
        assert server.stdout is not None
        os.environ["DISPLAY"] = f":{int(server.stdout.readline())}"
        game = [sys.executable, str(EXAMPLE / "catch.py"), "--seed", str(seed)]
        cleanup.callback(cleanup.enter_context(subprocess.Popen(game, stdout=subprocess.DEVNULL)).kill)
        yield


def summary(returns: list[float]) -> str:
    return f"{np.mean(returns):.1f} +/- {np.std(returns):.1f} ({len(returns)})"


def random_player() -> list[object]:
    returns = []
    with running_game(1000), contextlib.closing(GameEnv(EXAMPLE / "catch.yml")) as env:
        env.action_space.seed(0)
        for _ in range(RANDOM_EPISODES):
            env.reset()
            total, is_over = 0.0, False
            while not is_over:
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                total, is_over = total + reward, terminated or truncated
            returns.append(total)
    return ["random", "", summary(returns)]


def trained_player(seed: int) -> list[object]:
    folder = fresh_folder(f"game_learning/{seed}")
    with running_game(seed):
        flags = ["--env", EXAMPLE / "catch.yml", "-conf", EXAMPLE / "dqn.yml", "--seed", seed, "--eval-freq", -1]
        started = time.monotonic()
        measure([*ZOO, "train", *flags], folder / "output.txt", **ONE_THREAD)
        minutes = (time.monotonic() - started) / 60
        command = [*ZOO, "evaluate", str(folder / "logs/dqn/catch_1"), "--episodes", str(EPISODES), "--json"]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return [
        f"seed {seed}",
        f"{minutes:.1f}",
        f"{result['mean_return']:.1f} +/- {result['std_return']:.1f} ({EPISODES})",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    with ProcessPoolExecutor(len(seeds) + 1) as pool:
        jobs = [*(pool.submit(trained_player, seed) for seed in seeds), pool.submit(random_player)]
        print_table(["player", "minutes of training", "return (episodes)"], [job.result() for job in jobs])
