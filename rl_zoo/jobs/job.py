"""A job: work that runs in a process of its own, here or on a cluster."""

import contextlib
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_zoo.core import signing
from rl_zoo.core.errors import Interrupted, ZooError, describe
from rl_zoo.core.machine import limit_cores, out_of_memory
from rl_zoo.core.process.children import exit_with, how_it_ended
from rl_zoo.core.process.startup import lighten_imports
from rl_zoo.core.process.watchdog import leave_notices_in

# SIGKILL, SIGTERM, and multiprocessing's code for a process whose fork server has gone too.
_KILLED = (-9, -15, 255)


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    error: str | None = None
    # Whether it was stopped from outside, so that another try may finish it.
    interrupted: bool = False

    @classmethod
    def of_dead_process(cls, exit_code: int | None) -> "Outcome":
        return cls(error=f"Its process died ({how_it_ended(exit_code)}).", interrupted=exit_code in _KILLED)


@dataclass(frozen=True)
class Job:
    """:param log: the file that gets the job's output, and the traceback if it fails"""

    work: Callable[[], Any]
    log: Path
    directory: str = field(default_factory=os.getcwd)
    command: list[str] = field(default_factory=lambda: sys.orig_argv)
    # A cluster's worker may have another home, and must still sign as the user.
    key: bytes = field(default_factory=signing.key, repr=False)

    @property
    def notices(self) -> Path:
        """The file in which the job says that it has stalled. Unlike a pipe, it reaches the pool from a cluster too."""
        return self.log.with_name(".stalled")

    def perform_here(self) -> Any:
        """Work in the caller's process, where errors and signals are the caller's own."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a", encoding="utf-8", errors="backslashreplace") as log, contextlib.redirect_stderr(log):
            return self.work()

    def perform(self, parent_pid: int, cores: int = 1) -> Outcome:
        """Call this in the job's own process."""
        exit_with(parent_pid)
        limit_cores(cores)
        lighten_imports()
        leave_notices_in(self.notices)
        sys.orig_argv = self.command
        signing.use_key(self.key)
        try:
            if os.path.isdir(self.directory):
                os.chdir(self.directory)
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open("ab") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            return Outcome(self.work())
        except (Interrupted, KeyboardInterrupt):
            return Outcome(error="It was stopped by a signal.", interrupted=True)
        except ZooError as error:
            return Outcome(error=describe(error))
        except Exception as error:
            traceback.print_exc()
            return Outcome(error=f"{out_of_memory(error) or describe(error)[-300:]} (traceback in {self.log})")


if __name__ == "__main__":
    # Started by a Dask worker: the job comes on stdin, and its outcome leaves on stdout.
    with os.fdopen(os.dup(1), "wb") as reply:
        os.dup2(2, 1)
        pickle.dump(pickle.load(sys.stdin.buffer).perform(os.getppid()), reply)
