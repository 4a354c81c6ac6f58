"""Claiming a run's folder, and recording how the run starts and ends. Every kind of training uses this."""

import contextlib
import errno
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import machine
from rl_zoo.core.console import command, note, own_command
from rl_zoo.core.errors import Interrupted, ZooError, describe
from rl_zoo.core.libraries import is_users_file
from rl_zoo.core.spaces import describe_spaces
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.experiment.building.collection import env_engine_of
from rl_zoo.experiment.building.models import engine_of
from rl_zoo.report.plots.learning_curve import draw_learning_curve
from rl_zoo.runs.run_dir import RunDir, now
from rl_zoo.runs.sources import SourceWatch

# Raised whenever the compiled engine's rounding changes, as a resume is then no longer exact.
KERNEL_VERSION = "4"


def close_quietly(part: Any) -> None:
    """A full disk fails the closing of a log too, which must not hide the first error."""
    with contextlib.suppress(OSError):
        part.close()


@contextlib.contextmanager
def disk_errors_explained(folder: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = str(folder).removeprefix("./").rstrip("/")
        is_refused = error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            explained = ZooError(f"The disk is full ({error.strerror}): can't write to {folder}. Free some space.")
        elif is_refused and str(error.filename).startswith(folder):
            explained = ZooError(f"Can't write to {error.filename}: {error.strerror}. Choose another folder with -f.")
        else:
            raise
        explained.__notes__ = getattr(error, "__notes__", [])
        raise explained from None


class RunRecord:
    """The `run.json` of the run that this process trains. A new run has no folder until `start`."""

    def __init__(self, config: RunConfig, run: RunDir | None, sources: SourceWatch, held: contextlib.ExitStack) -> None:
        self.config, self.sources, self._run, self._held = config, sources, run, held
        self._request = config.identity()
        if run is not None:
            held.enter_context(run.lock())
        self.was_started = run is not None and run.is_ours
        # What has changed since the run's last part, of the things that exactness needs.
        self.changes: list[str] = []

    @property
    def run(self) -> RunDir:
        assert self._run is not None
        return self._run

    def start(self, config: RunConfig, setup: dict[str, Any], *, is_continued: bool, **first: Any) -> RunDir:
        """Claim a folder if there is none, and mark the run as running.

        :param config: the completed one
        :param first: what to record only if the run is new
        """
        self.config = config
        if self._run is None:
            self._run = RunDir.claim(config)
            self._held.enter_context(self._run.lock())
        run, record = self._run, self._run.record()
        setup, versions = {**setup, "cpu": machine.cpu_name()}, dict(machine.versions())
        before, after = {**record.get("setup", {}), **record.get("versions", {})}, {**setup, **versions}
        if setup["engine"] == "compiled":
            # Format 1 did not record it.
            before.setdefault("kernel_version", "1" if record else KERNEL_VERSION)
            after["kernel_version"] = versions["kernel_version"] = KERNEL_VERSION
        changed = [key for key in before if before[key] != after.get(key, before[key])]
        self.changes = [f"{key} was {before[key]} and is now {after[key]}" for key in changed]
        if setup.get("device", "cpu") != "cpu":
            self.changes.append("a GPU's results vary from run to run")
        origin = {"created": now(), "command": own_command(), "request": self._request}
        first = {} if record else {**origin, "parent": config.trained_agent or None, "steps": 0, **first}
        # They are those of a model that is about to change.
        run.scores.unlink(missing_ok=True)
        run.write_config(config, status="running", reason=None, setup=setup, versions=versions, **first)
        self.changes += self.sources.record(run, is_continued=is_continued)
        return run

    def start_training(self, config: RunConfig, model: Any, *, is_continued: bool = False) -> RunDir:
        setup = {"engine": engine_of(model), "device": model.device.type, "threads": torch.get_num_threads()}
        setup["env_engine"] = env_engine_of(model)
        facts = base_of(model.env).describe_env()
        user_files = list(facts.get("user_files", ()))
        if isinstance(xml := facts.get("mujoco_xml"), str) and is_users_file("", xml):
            user_files.append(Path(xml).resolve())
        self.sources.add_code(user_files)
        return self.start(config, setup, is_continued=is_continued, spaces=describe_spaces(model.env), resume_steps=0)

    def resumed(self, step: int, problems: list[str]) -> None:
        """:param problems: the reasons why the run won't be exact, besides the changes that `start` found"""
        note(f"Resuming {self.run.path} from step {step} of {self.config.n_timesteps}.")
        problems = self.changes + problems if step else []
        resumes = [*self.run.record().get("resumes", []), {"at": now(), "steps": step, "inexact": problems}]
        self.run.update(steps=step, resume_steps=step, resumes=resumes)
        if problems:
            note(f"This resume is not exact: {'; '.join(problems)}.")

    @contextlib.contextmanager
    def stops_recorded(self) -> Iterator[None]:
        try:
            with disk_errors_explained(self.run.path):
                yield
        except (Exception, KeyboardInterrupt) as error:
            status = "interrupted" if isinstance(error, Interrupted | KeyboardInterrupt) else "failed"
            with contextlib.suppress(OSError):
                self.run.update(status=status, reason=describe(error)[-500:])
            raise

    def draw_curve(self, subject: str = "") -> None:
        draw_learning_curve(self.run, f"{subject or self.config.algo} on {self.config.env_name}")

    def finish(self, reason: str | None, subject: str = "", **results: Any) -> None:
        """:param subject: what the learning curve shows, if not simply the algorithm"""
        self.draw_curve(subject)
        self.run.update(status="finished", reason=reason, **results)

    def say_next_steps(self, *, can_fine_tune: bool) -> None:
        config, run = self.config, self.run
        config.say(f"  Watch it:  {command('enjoy', run.path)}")
        if can_fine_tune:
            config.say(f"  Fine-tune: {command('train', '-i', run.final_model)}")


@contextlib.contextmanager
def open_run(config: RunConfig, run: RunDir | None = None, data: Iterable[Path] = ()) -> Iterator[RunRecord]:
    """Hold a run's lock while it trains. Enter this before any env is made, as the user's files are read here.

    :param data: files that the run reads, and that its config does not name
    """
    with contextlib.ExitStack() as held, disk_errors_explained(config.log_folder), SourceWatch(config, data) as sources:
        yield RunRecord(config, run, sources, held)
