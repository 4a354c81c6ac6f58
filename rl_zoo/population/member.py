"""One member of population-based training: an ordinary run that pauses, and goes on with other settings."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.utils import set_random_seed

from rl_zoo.config.run_config import RunConfig
from rl_zoo.experiment.checkpoint.points import State
from rl_zoo.experiment.manager import ExperimentManager
from rl_zoo.experiment.resolution.population import derived_seed
from rl_zoo.experiment.training import Training
from rl_zoo.jobs.runs import JOB_LOG, LOCK_SECONDS
from rl_zoo.population.mutation import changeable_keys
from rl_zoo.runs.run_dir import RunDir


class _RoundOver(BaseException):
    """Leaves the manager, which would record any ordinary exception as a failure."""


class _Member(Training):
    def __init__(self, pause_at: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model.control.pause_at = pause_at

    @contextlib.contextmanager
    def _own_settings_kept(self) -> Iterator[None]:
        """The resume point may be a parent's. Its settings give way to those that this model was built with."""
        model, keys = self.model, changeable_keys(self.config)
        parts = (model, getattr(model, "replay_buffer", None), model.get_vec_normalize_env())
        own = [
            (part, {name: value for name, value in vars(part).items() if name in keys or name.endswith("_schedule")})
            for part in parts
            if part is not None
        ]
        yield
        for part, settings in own:
            vars(part).update(settings)
        if "noise_std" in keys:
            noise: Any = model.action_noise
            for part in getattr(noise, "noises", [noise]):
                part._sigma = np.full_like(part._sigma, self.config.hyperparams["noise_std"])

    def keeps_buffer(self) -> bool:
        """A larger budget may give the population more rounds."""
        return True

    def restore(self) -> None:
        with self._own_settings_kept():
            super().restore()

    def finish_restore(self, point: State) -> None:
        with self._own_settings_kept():
            super().finish_restore(point)
        if point.get("ends_round"):
            # A copy must not draw the same numbers as its parent.
            seed = derived_seed(self.config.seed, self.model.num_timesteps)
            set_random_seed(seed)
            self.model.action_space.seed(seed)

    def pause(self) -> None:
        live, steps = self.live, self.model.num_timesteps
        if steps < live.control.pause_at:
            return super().pause()
        self.evaluator.finish()
        live.save_model(live.run.final_model)
        self.save_point(is_last=True, ends_round=True)
        live.run.update(
            status="interrupted", reason="it waits for the next round", resume_steps=steps, **live.progress()
        )
        if live.stopper.signal_number:
            raise live.stopper.interruption()
        raise _RoundOver


def train_member(config: RunConfig, run: RunDir, until: int) -> float:
    """Train to the first update at or after step `until`, and return the score there. A second call changes nothing."""
    run.path.mkdir(parents=True, exist_ok=True)
    with run.lock(wait=LOCK_SECONDS):
        pass
    with contextlib.suppress(_RoundOver):
        ExperimentManager(config, run, make_training=partial(_Member, until)).train()
    return float(run.record()["evaluation"]["mean_return"])


def inherit(parent: RunDir, child: RunDir) -> None:
    """Make `child` a copy of `parent`, logs and all, so that a member's logs are those of its line of descent."""

    def copy(source: str, target: str) -> None:
        # These are never changed in place, and a replay buffer may be large.
        if parent.resume_folder in Path(source).parents:
            with contextlib.suppress(OSError):
                return os.link(source, target)
        shutil.copy2(source, target)

    if child.path.exists():
        shutil.rmtree(child.path)
    shutil.copytree(parent.path, child.path, copy_function=copy, ignore=shutil.ignore_patterns(".lock", JOB_LOG))
