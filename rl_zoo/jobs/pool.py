"""Running jobs side by side, and stopping them in good order on a signal."""

import contextlib
import itertools
import os
import signal
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from rl_zoo.core.console import note
from rl_zoo.core.errors import Interrupted
from rl_zoo.core.process.children import handling_stop_signals, process_context
from rl_zoo.jobs.job import Job, Outcome

POLL_SECONDS = 0.5
# How often a job that was stopped from outside is started again, as when a cluster takes a node back.
MAX_RESTARTS = 5
# On Windows, `terminate` gives a process no chance to save, so a job is asked to signal itself.
_TERMINATE_KILLS = os.name == "nt"
# A job, with the caller's own name for it.
Task = tuple[Any, Job]


def _pass_on_notices(job: Job) -> None:
    with contextlib.suppress(OSError):
        if text := job.notices.read_text(encoding="utf-8").strip():
            job.notices.unlink()
            note(f"{job.log.parent}: {text}")


class Pool(ABC):
    def __init__(self) -> None:
        self.signal_number: int | None = None

    @abstractmethod
    def capacity(self) -> int: ...

    @abstractmethod
    def submit(self, number: int, job: Job) -> None: ...

    @abstractmethod
    def collect(self) -> list[tuple[int, Outcome]]:
        """The jobs that have ended, after waiting a moment for one."""

    @abstractmethod
    def close(self) -> None:
        """Ask the jobs that still run to save and stop."""

    def run(
        self, next_task: Callable[[], Task | None], on_tick: Callable[[list[Any]], None]
    ) -> Iterator[tuple[Any, Outcome]]:
        """Keep the pool full until `next_task` has no more, and yield each job as it ends."""
        jobs: dict[int, Task] = {}
        numbers, restarts = itertools.count(), Counter[int]()
        while self.signal_number is None:
            while len(jobs) < self.capacity() and (task := next_task()):
                number = next(numbers)
                jobs[number] = task
                task[1].notices.unlink(missing_ok=True)
                self.submit(number, task[1])
            if not jobs:
                return
            for number, outcome in self.collect():
                _pass_on_notices(jobs[number][1])
                if outcome.error is not None and self.signal_number is not None:
                    continue  # The same signal stopped this job, which has not failed.
                if outcome.interrupted and restarts[number] < MAX_RESTARTS:
                    restarts[number] += 1
                    self.submit(number, jobs[number][1])
                else:
                    yield jobs.pop(number)[0], outcome
            for _, job in jobs.values():
                _pass_on_notices(job)
            on_tick([name for name, _ in jobs.values()])
        name = signal.Signals(self.signal_number).name
        raise Interrupted(f"Stopped by {name}. Run the same command again to go on.", self.signal_number)

    def on_signal(self, number: int, frame: object) -> None:
        if self.signal_number == number == signal.SIGINT:
            os._exit(128 + number)
        self.signal_number = self.signal_number or number


def _stop_when_asked(requests: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        requests.recv()
        signal.raise_signal(signal.SIGTERM)


def _serve(job: Job, reply: Connection, requests: Connection, parent_pid: int) -> None:
    threading.Thread(target=_stop_when_asked, args=(requests,), daemon=True).start()
    reply.send(job.perform(parent_pid))


class LocalPool(Pool):
    """A new process for each job, so that none inherits another's state or its crash."""

    def __init__(self, n_jobs: int) -> None:
        super().__init__()
        self.n_jobs = n_jobs
        self.context = process_context(None, preload="rl_zoo.jobs.preload")
        self.jobs: dict[Any, tuple[int, Any, Connection]] = {}

    def capacity(self) -> int:
        return self.n_jobs

    def submit(self, number: int, job: Job) -> None:
        reader, writer = self.context.Pipe(duplex=False)
        requests, stopper = self.context.Pipe(duplex=False)
        process = self.context.Process(target=_serve, args=(job, writer, requests, os.getpid()))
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
    pool: Pool
    if scheduler is None:
        pool = LocalPool(n_jobs or 1)
    else:
        from rl_zoo.jobs.cluster import DaskPool

        pool = DaskPool(scheduler, n_jobs, log_folder)
    with handling_stop_signals(pool.on_signal), contextlib.closing(pool):
        yield pool
