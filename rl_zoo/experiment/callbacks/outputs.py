"""The callbacks that write checkpoints and videos, and show progress."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.algos.step_budget import StepBudget
from rl_zoo.core import notebook
from rl_zoo.envs.video import frame_rate, grab_frame, write_video
from rl_zoo.experiment.building.envs import temporary_env
from rl_zoo.experiment.evaluation import start_playing
from rl_zoo.experiment.live_run import LiveRun
from rl_zoo.experiment.logging.tracking import upload_video

MAX_TRAINING_VIDEO_STEPS = 2000


class Checkpointer(BaseCallback):
    def __init__(self, live: LiveRun) -> None:
        super().__init__()
        self.live = live

    def step_budget(self) -> StepBudget:
        return StepBudget(self.live.steps_until(self.live.config.save_freq))

    def _on_step(self) -> bool:
        config, run = self.live.config, self.live.run
        if self.live.is_due(config.save_freq):
            self.live.save_model(run.checkpoint(self.num_timesteps))
            self.live.wants_resume_point = True
            # A resumed run may find later checkpoints, which it is about to write again.
            so_far = [path for step, path in run.checkpoints().items() if step <= self.num_timesteps]
            for path in so_far[: -config.keep_checkpoints] if config.keep_checkpoints else ():
                run.statistics(path).unlink(missing_ok=True)
                for file in run.path.glob(run.companion(path, "*").name):
                    file.unlink()
        return True


class VideoRecorder(BaseCallback):
    """Films one episode of the present agent, in an env of its own, every so many training episodes."""

    def __init__(self, live: LiveRun, every: int) -> None:
        super().__init__()
        self.live = live
        self.every = every

    def _on_training_start(self) -> None:
        self.filmed = self.live.episodes.count // self.every

    def step_budget(self) -> StepBudget:
        return StepBudget(episodes=self.every - self.live.episodes.count % self.every)

    def _on_step(self) -> bool:
        live, config = self.live, self.live.config
        if live.episodes.count // self.every > self.filmed:
            self.filmed = live.episodes.count // self.every
            opened = temporary_env(config, live.env, 1, config.seed, live.addons, render_mode="rgb_array")
            with live.control.stopwatch.timing("evaluation"), opened as env:
                path = live.run.videos / f"episode-{self.filmed * self.every}.mp4"
                write_video(path, self._frames(env), frame_rate(env))
                if config.track:
                    upload_video(path, self.num_timesteps)
        return True

    def _frames(self, env: Any) -> Iterator[np.ndarray]:
        steps = start_playing(self.model, env, self.live.config)
        yield grab_frame(env)
        for step in itertools.islice(steps, MAX_TRAINING_VIDEO_STEPS):
            if "episode" in step.infos[0]:
                return
            self.live.stopper.poll()
            yield grab_frame(env)


class ProgressBar(BaseCallback):
    """Steps, speed, training return and time left."""

    def __init__(self, live: LiveRun) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self.live = live
        self.bar = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,}/{task.total:,}  {task.description}", markup=False),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=Console(stderr=True),
            auto_refresh=False,
            redirect_stdout=False,
        )
        self.inline = notebook.InlineBar() if notebook.is_notebook() else None
        self.next_refresh = 0.0

    def _on_training_start(self) -> None:
        self.task = self.bar.add_task("", total=self.live.config.n_timesteps, completed=self.num_timesteps)
        self.start = (time.monotonic(), self.num_timesteps)
        if self.inline is None:
            self.bar.start()

    def step_budget(self) -> StepBudget:
        return StepBudget()

    def _refresh(self) -> None:
        now, step, score = time.monotonic(), self.model.num_timesteps, self.live.episodes.mean_return()
        speed = (step - self.start[1]) / max(now - self.start[0], 1e-9)
        text = f"{speed:,.0f} steps/s  return {'-' if score is None else f'{score:.1f}'} "
        if self.inline is None:
            self.bar.update(self.task, completed=step, description=text, refresh=True)
        else:
            self.inline.show(step / self.live.config.n_timesteps, f"{step:,}/{self.live.config.n_timesteps:,}  {text}")
        self.next_refresh = now + 0.25

    def _on_step(self) -> bool:
        if time.monotonic() > self.next_refresh:
            self._refresh()
        return True

    def close(self) -> None:
        if self.bar.tasks:
            self._refresh()
        if self.bar.live.is_started:
            self.bar.stop()
