"""How well and how fast games are read.

Usage: python benchmarks/game_reading.py [score] [speed]. `score` compares Ms. Pac-Man's digits with the emulator's own
count, on every frame. `speed` times the capture and reading of the example game, and needs Xvfb.
"""

import contextlib
import subprocess
import sys
import time

import numpy as np
from common import print_table
from game_learning import EXAMPLE, running_game

from rl_zoo.games.env import GameEnv
from rl_zoo.games.game import make_source
from rl_zoo.games.game_file import read_game_file
from rl_zoo.games.vision.reading import FrameReader, observe

ATARI = EXAMPLE.parent / "atari"
FRAMES, SEEDS, STEPS = 10_000, 3, 300
FRAMES_PER_MOVE = 16


def score_agreement(seed: int) -> list[object]:
    file, random = read_game_file(ATARI / "ms_pacman.yml"), np.random.default_rng(seed)
    reader, read, true = FrameReader(file), [], []
    with contextlib.closing(make_source(file)) as source:
        source.open()
        source.restart(seed)
        for index in range(FRAMES):
            if source.look().ends:
                source.restart(int(random.integers(2**31)))
            if index % FRAMES_PER_MOVE == 0:
                source.press(file.actions[random.integers(len(file.actions))])
            source.tick()
            read.append((reader.read(source.look()).values or {})["score"])
            true.append(source.look().numbers["score"])
    right = sum(ours == theirs for ours, theirs in zip(read, true, strict=True))
    digits = set("".join(map(str, true)))
    return [seed, f"{right:,} of {FRAMES:,}", read.count(None), np.count_nonzero(np.diff(true)), len(digits), max(true)]


def score() -> None:
    with subprocess.Popen([sys.executable, ATARI / "server.py"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None and server.stdout.readline()
            rows = [score_agreement(seed) for seed in range(SEEDS)]
        finally:
            server.terminate()
    print_table(["seed", "frames that agree", "unreadable", "score changes", "digits shown", "top score"], rows)


def speed() -> None:
    times: dict[str, list[float]] = {"as in a run": [], "every value read anew": []}
    with running_game(0), contextlib.closing(GameEnv(EXAMPLE / "catch.yml")) as env:
        env.reset(seed=0)
        for _ in range(STEPS):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
            # A new reader has no earlier frame to compare with.
            for name, reader in zip(times, (env.game.reader, FrameReader(env.file)), strict=True):
                started = time.perf_counter()
                frame = env.game.source.look()
                reader.read(frame)
                observe(frame.pixels, env.file.observation)
                times[name].append(1000 * (time.perf_counter() - started))
    rows = [[name, *(f"{np.percentile(ms, share):.2f}" for share in (50, 99, 100))] for name, ms in times.items()]
    print_table(["capture and reading, in ms", "median", "99th percentile", "slowest"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("score", "speed"):
        {"score": score, "speed": speed}[part]()
