"""What resume points cost a run with a large replay buffer, beside SB3's `save_replay_buffer`.

Usage: python benchmarks/resume_cost.py

The buffer is filled first, as it would be late in a run, and saved once. Then the run trains with the default spacing
of resume points, and each is timed. Vector rows are random numbers, which do not compress. Atari rows are real play.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
from common import fresh_folder, print_table
from stable_baselines3.common.callbacks import BaseCallback

import rl_zoo
from rl_zoo.experiment.checkpoint.points import ResumePoints
from rl_zoo.replay.store import row_arrays

TASKS = (
    ("sac", "HopperBulletEnv-v0", 1_000_000),
    ("sac", "HopperBulletEnv-v0", 10_000_000),
    ("dqn", "BreakoutNoFrameskip-v4", 100_000),
)
POINTS = 2


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


class Probe(BaseCallback):
    """Fills the buffer, times the resume points, and stops the run after the last."""

    def __init__(self) -> None:
        super().__init__()
        self.saves: list[tuple[float, float]] = []

    def _on_training_start(self) -> None:
        model: Any = self.model
        buffer, rng = model.replay_buffer, np.random.default_rng(0)
        if buffer.observations.dtype == np.uint8:
            while not buffer.full:
                actions = rng.integers(model.action_space.n, size=1)
                observations, rewards, dones, infos = model.env.step(actions)
                buffer.add(model._last_obs, observations, actions, rewards, dones, infos)
                model._last_obs = observations
        else:
            for name in ("observations", "next_observations", "actions", "rewards"):
                rng.random(dtype=np.float32, out=row_arrays(vars(buffer))[name])
            buffer.full = True

    def time_save(self, points: ResumePoints, *args: Any, **kwargs: Any) -> None:
        started = time.perf_counter()
        SAVE(points, *args, **kwargs)
        if len(self.saves) <= POINTS:
            self.saves.append((started, time.perf_counter()))
            self.disk = megabytes(points.folder)

    def _on_step(self) -> bool:
        if len(self.saves) <= POINTS:
            return True
        model: Any = self.model
        started = time.perf_counter()
        model.save_replay_buffer(Path(model.logger.dir) / "whole.pkl")
        self.stock = time.perf_counter() - started, (Path(model.logger.dir) / "whole.pkl").stat().st_size / 1e6
        (Path(model.logger.dir) / "whole.pkl").unlink()
        return False


SAVE = ResumePoints.save

if __name__ == "__main__":
    rows = []
    for algo, env, size in TASKS:
        probe, folder = Probe(), fresh_folder("resume-cost")
        ResumePoints.save = lambda *args, probe=probe, **kwargs: probe.time_save(*args, **kwargs)
        settings = {"buffer_size": size, "learning_starts": 0}
        options = {"eval_freq": -1, "verbose": 0, "seed": 0, "log_folder": str(folder), "num_threads": 1}
        # The first save, of all the rows, comes at once.
        ResumePoints.is_due = lambda points, probe=probe: not probe.saves or time.monotonic() >= points._due
        rl_zoo.train(algo, env, n_timesteps=10**8, hyperparams=settings, callbacks=[probe], **options)
        (first, start), *later = probe.saves
        cost, span = sum(end - begin for begin, end in later), later[-1][1] - start
        figures = [f"{cost / POINTS:.2f}", f"{span / POINTS:.0f}", f"{cost / span:.2%}", f"{probe.disk:,.0f}"]
        rows.append(
            [env, f"{size:,}", *figures, f"{start - first:.1f}", f"{probe.stock[0]:.1f}", f"{probe.stock[1]:,.0f}"]
        )
    header = ["env", "transitions", "s a point", "s apart", "of run time", "MB on disk", "s for all rows"]
    print_table([*header, "SB3's s", "SB3's MB"], rows)
