"""The pool of local processes, and the choice between it and a Dask cluster."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from rl_zoo.core.console import note
from rl_zoo.core.machine import usable_cores
from rl_zoo.core.process.children import child_process, handling_stop_signals, process_context
from rl_zoo.jobs.base import POLL_SECONDS, Pool
from rl_zoo.jobs.cluster import DaskPool
from rl_zoo.jobs.job import Job, Outcome

# On Windows, `terminate` gives a process no chance to save, so a job is asked to signal itself.
_TERMINATE_KILLS = os.name == "nt"


def _stop_when_asked(requests: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        requests.recv()
        signal.raise_signal(signal.SIGTERM)


def _serve(job: Job, reply: Connection, requests: Connection, parent_pid: int, cores: int) -> None:
    threading.Thread(target=_stop_when_asked, args=(requests,), daemon=True).start()
    reply.send(job.perform(parent_pid, cores))


class LocalPool(Pool):
    """A new process for each job, so that none inherits another's state or its crash."""

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs
        self.context = process_context(None, preload="rl_zoo.jobs.preload")
        self.jobs: dict[Any, tuple[int, Any, Connection]] = {}

    def capacity(self) -> int:
        return self.n_jobs

    def submit(self, number: int, job: Job) -> None:
        reader, writer = self.context.Pipe(duplex=False)
        requests, stopper = self.context.Pipe(duplex=False)
        cores = max(usable_cores() // self.n_jobs, 1)
        process = child_process(self.context, _serve, job, writer, requests, os.getpid(), cores)
        try:
            process.start()
        except (EOFError, ConnectionError):
            # A signal to the whole group also ends the server that jobs fork from.
            if self.signal_number is None:
                raise
        writer.close()
        requests.close()
        self.jobs[reader] = number, process, stopper

    def collect(self) -> list[tuple[int, Outcome]]:
        ended = []
        readers: list[Any] = wait(list(self.jobs), POLL_SECONDS)
        for reader in readers:
            number, process, stopper = self.jobs.pop(reader)
            outcome = None
            with reader, stopper, contextlib.suppress(EOFError):
                outcome = reader.recv()
            if process.pid is not None:
                process.join()
            ended.append((number, outcome or Outcome.of_dead_process(process.exitcode)))
        return ended

    def close(self) -> None:
        if self.jobs:
            note("Waiting for the runs to save. Press Ctrl-C again to exit at once.")
        for _, process, stopper in self.jobs.values():
            if _TERMINATE_KILLS:
                with contextlib.suppress(OSError):
                    stopper.send(None)
            elif process.pid is not None:
                process.terminate()
        while self.jobs:
            self.collect()


@contextlib.contextmanager
def open_pool(n_jobs: int | None, scheduler: str | None, log_folder: Path) -> Iterator[Pool]:
    """Local processes, or the workers of a Dask scheduler."""
    pool: Pool = LocalPool(n_jobs or 1) if scheduler is None else DaskPool(scheduler, n_jobs, log_folder)
    with handling_stop_signals(pool.on_signal), contextlib.closing(pool):
        yield pool
