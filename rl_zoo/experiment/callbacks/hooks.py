"""The callbacks that the harness adds to a run, and the building of the user's own."""

import contextlib
import inspect
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from rl_zoo.algos.table import uses_masks
from rl_zoo.config.arguments import arguments_for
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.errors import BadValue
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import as_config_error
from rl_zoo.envs.registry import plays_deterministically
from rl_zoo.envs.vector.normalization import get_statistics, set_statistics
from rl_zoo.envs.video import frame_rate, grab_frame, write_video
from rl_zoo.experiment.evaluation import make_env, start_playing
from rl_zoo.experiment.live_run import Training
from rl_zoo.experiment.logging.tracking import upload_video

MAX_TRAINING_VIDEO_STEPS = 2000


def make_user_callbacks(config: RunConfig) -> list[BaseCallback]:
    callbacks = []
    for path, arguments in components(config.hyperparams, "callback"):
        with as_config_error(config, "callback", f"callback: {path}"):
            target = import_object(path)
            if inspect.isfunction(target) or (inspect.isclass(target) and issubclass(target, BaseCallback)):
                target = target(**arguments_for(target, arguments))
            if not isinstance(target, BaseCallback):
                raise BadValue("not an SB3 callback. Subclass stable_baselines3.common.callbacks.BaseCallback.")
            callbacks.append(target)
    return callbacks


class UserCallbacks(CallbackList):
    """Remembers that one of them asked to stop, which ARS would otherwise ignore."""

    def __init__(self, training: Training, callbacks: list[BaseCallback]) -> None:
        super().__init__(callbacks)
        self.training = training
        self.asked_to_stop = False

    def _on_step(self) -> bool:
        self.training.stopper.poll()
        if super()._on_step():
            return True
        self.asked_to_stop = True
        self.training.stop("a callback asked to stop")
        return False


class RunCallbacks(CallbackList):
    """All the callbacks of a run, with less work at each step than a plain list."""

    def __init__(self, users: UserCallbacks, own: list[BaseCallback]) -> None:
        super().__init__([users, *own])
        self.users = users

    @property
    def reads_tensors(self) -> bool:
        """Whether a compiled rollout must put SB3's tensors among its locals."""
        return bool(self.users.callbacks)

    def update_child_locals(self, locals_: dict[str, Any]) -> None:
        # SB3 has given this list and its members the same dict, which is already up to date.
        self.users.update_child_locals(locals_)


class Checkpointer(BaseCallback):
    def __init__(self, training: Training) -> None:
        super().__init__()
        self.training = training

    def _on_step(self) -> bool:
        config, run = self.training.config, self.training.run
        if self.training.is_due(config.save_freq):
            self.training.save_model(run.checkpoint(self.num_timesteps))
            self.training.wants_resume_point = True
            # A resumed run may find later checkpoints, which it is about to write again.
            so_far = [path for step, path in run.checkpoints().items() if step <= self.num_timesteps]
            for path in so_far[: -config.keep_checkpoints] if config.keep_checkpoints else ():
                run.statistics(path).unlink(missing_ok=True)
                for file in run.path.glob(run.companion(path, "*").name):
                    file.unlink()
        return True


class VideoRecorder(BaseCallback):
    """Films one episode of the present agent, in an env of its own, every so many training episodes."""

    def __init__(self, training: Training, every: int) -> None:
        super().__init__()
        self.training = training
        self.every = every

    def _on_training_start(self) -> None:
        self.filmed = self.training.episodes.count // self.every

    def _on_step(self) -> bool:
        training, config = self.training, self.training.config
        if training.episodes.count // self.every > self.filmed:
            self.filmed = training.episodes.count // self.every
            with (
                random_state_kept(),
                training.control.stopwatch.timing("evaluation"),
                contextlib.closing(
                    make_env(config, "evaluate", 1, config.seed, "rgb_array", addons=training.addons)
                ) as env,
            ):
                set_statistics(env, get_statistics(training.env))
                path = training.run.videos / f"episode-{self.filmed * self.every}.mp4"
                write_video(path, self._frames(env), frame_rate(env))
                if config.track:
                    upload_video(path, self.num_timesteps)
        return True

    def _frames(self, env: Any) -> Iterator[np.ndarray]:
        config = self.training.config
        steps = start_playing(
            self.model, env, deterministic=plays_deterministically(config.env), masks=uses_masks(config)
        )
        yield grab_frame(env)
        for step in itertools.islice(steps, MAX_TRAINING_VIDEO_STEPS):
            if "episode" in step.infos[0]:
                return
            self.training.stopper.poll()
            yield grab_frame(env)


class ProgressBar(BaseCallback):
    """Steps, speed, training return and time left."""

    def __init__(self, training: Training) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self.training = training
        self.bar = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,}/{task.total:,}  {task.description}", markup=False),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=Console(stderr=True),
            auto_refresh=False,
            redirect_stdout=False,
        )
        self.next_refresh = 0.0

    def _on_training_start(self) -> None:
        self.task = self.bar.add_task("", total=self.training.config.n_timesteps, completed=self.num_timesteps)
        self.start = (time.monotonic(), self.num_timesteps)
        self.bar.start()

    def _refresh(self) -> None:
        now, step, score = time.monotonic(), self.model.num_timesteps, self.training.episodes.mean_return()
        speed = (step - self.start[1]) / max(now - self.start[0], 1e-9)
        text = f"{speed:,.0f} steps/s  return {'-' if score is None else f'{score:.1f}'} "
        self.bar.update(self.task, completed=step, description=text, refresh=True)
        self.next_refresh = now + 0.25

    def _on_step(self) -> bool:
        if time.monotonic() > self.next_refresh:
            self._refresh()
        return True

    def close(self) -> None:
        if self.bar.live.is_started:
            self._refresh()
            self.bar.stop()
