"""One run as a job, and the progress of many."""

import contextlib
import dataclasses
import math
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import notebook
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.experiment.callbacks.evaluator import EvaluationHook
from rl_zoo.experiment.launch import manager_for
from rl_zoo.experiment.resolution.resolve import Request
from rl_zoo.experiment.resolution.resume import config_to_resume
from rl_zoo.runs.campaigns import CampaignFile
from rl_zoo.runs.run_dir import RunDir

JOB_LOG = "output.txt"
# An earlier try at the same job may still be saving.
LOCK_SECONDS = 60


def finish_run(config: RunConfig, run: RunDir, hook: EvaluationHook | None = None) -> dict[str, Any]:
    """Start the run, or go on with it, or find it finished. Returns its record."""
    run.path.mkdir(parents=True, exist_ok=True)
    with run.lock(wait=LOCK_SECONDS):
        if run.is_ours and run.record()["request"] != config.identity():
            raise ZooError(f"{run.path} holds a run with other settings. Move it away.")
    # torch's rounding can depend on its threads, and a job's results must not depend on how many run at once.
    fresh = dataclasses.replace(config, num_threads=max(config.num_threads, 1), progress=False)
    if todo := config_to_resume(run, Request({"trust": config.trust}), named=config) if run.is_ours else fresh:
        manager_for(todo, run, on_evaluation=hook).train()
    return run.record()


class Progress:
    """A line for each job that ends and, on a terminal, a bar that also counts the steps of those that run."""

    def __init__(self, total: int, done: int, config: RunConfig, title: str) -> None:
        from rich import progress
        from rich.console import Console

        self.total, self.done, self.verbose = total, done, (verbose := config.verbose)
        self.file, self.written_at = CampaignFile(Path(config.log_folder).expanduser(), title, total, done), -math.inf
        self.bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            disable=not (verbose and sys.stderr.isatty()) or notebook.is_notebook(),
        )
        self.task = self.bar.add_task("", total=total, completed=done)
        self.inline = notebook.InlineBar() if verbose and notebook.is_notebook() else None

    @contextlib.contextmanager
    def shown(self) -> Iterator["Progress"]:
        with contextlib.ExitStack() as cleanup, contextlib.nullcontext() if self.bar.disable else self.bar:
            cleanup.callback(self.file.remove)
            self.file.write(self.done, self.done)
            yield self

    def tick(self, runs: Iterable[RunDir]) -> None:
        is_due = time.monotonic() - self.written_at > 1
        if self.bar.disable and self.inline is None and not is_due:
            return
        records = [run.record() for run in runs if run.is_ours]
        shares = [min(part.get("steps", 0) / part["config"]["hyperparams"]["n_timesteps"], 1) for part in records]
        if is_due:
            self.file.write(self.done, self.done + sum(shares))
            self.written_at = time.monotonic()
        if self.inline is None:
            self.bar.update(self.task, completed=self.done + sum(shares), refresh=True)
        else:
            self.inline.show((self.done + sum(shares)) / max(self.total, 1), f"{self.done} of {self.total}")

    def ended(self, text: str, has_failed: bool) -> None:
        self.done += 1
        if self.inline is not None:
            self.tick(())
        if self.verbose or has_failed:
            note(f"[{self.done}/{self.total}] {text}")
