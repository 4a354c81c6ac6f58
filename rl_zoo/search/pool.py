"""Running jobs side by side, and stopping them in good order on a signal."""

import contextlib
import os
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from rl_zoo.core.console import note
from rl_zoo.core.errors import Interrupted
from rl_zoo.core.processes import how_it_ended, process_context
from rl_zoo.search.jobs import Job, Outcome

POLL_SECONDS = 0.5
# A job, with the caller's own name for it.
Task = tuple[Any, Job]


class Pool(ABC):
    def __init__(self) -> None:
        self.signal_number: int | None = None

    @abstractmethod
    def capacity(self) -> int: ...

    @abstractmethod
    def running(self) -> list[Any]:
        """The names of the jobs that have not ended."""

    @abstractmethod
    def submit(self, name: Any, job: Job) -> None: ...

    @abstractmethod
    def collect(self) -> list[tuple[Any, Outcome]]:
        """The jobs that have ended, after waiting a moment for one."""

    @abstractmethod
    def close(self) -> None:
        """Ask the jobs that still run to save and stop."""

    def run(
        self, next_task: Callable[[], Task | None], on_tick: Callable[[list[Any]], None] = lambda _: None
    ) -> Iterator[tuple[Any, Outcome]]:
        """Keep the pool full until `next_task` has no more, and yield each job as it ends."""
        while self.signal_number is None:
            while len(self.running()) < self.capacity() and (task := next_task()):
                self.submit(*task)
            if not self.running():
                return
            for name, outcome in self.collect():
                # A job that the same signal stopped has not failed.
                if outcome.error is None or self.signal_number is None:
                    yield name, outcome
            on_tick(self.running())
        name = signal.Signals(self.signal_number).name
        raise Interrupted(f"Stopped by {name}. Run the same command again to go on.", self.signal_number)

    def on_signal(self, number: int, frame: object) -> None:
        if self.signal_number == number == signal.SIGINT:
            os._exit(128 + number)
        self.signal_number = self.signal_number or number


def _serve(job: Job, reply: Connection, parent_pid: int) -> None:
    reply.send(job.perform(parent_pid))


class LocalPool(Pool):
    """A new process for each job, so that none inherits another's state or its crash."""

    def __init__(self, n_jobs: int) -> None:
        super().__init__()
        self.n_jobs = n_jobs
        self.context = process_context(None, preload="rl_zoo.search.preload")
        self.jobs: dict[Any, tuple[Any, Any]] = {}

    def capacity(self) -> int:
        return self.n_jobs

    def running(self) -> list[Any]:
        return [name for name, _ in self.jobs.values()]

    def submit(self, name: Any, job: Job) -> None:
        reader, writer = self.context.Pipe(duplex=False)
        process = self.context.Process(target=_serve, args=(job, writer, os.getpid()))
        try:
            process.start()
        except (EOFError, ConnectionError):
            # A signal to the whole group also ends the server that jobs fork from.
            if self.signal_number is None:
                raise
        writer.close()
        self.jobs[reader] = name, process

    def collect(self) -> list[tuple[Any, Outcome]]:
        ended = []
        readers: list[Any] = wait(list(self.jobs), POLL_SECONDS)
        for reader in readers:
            name, process = self.jobs.pop(reader)
            outcome = None
            with reader, contextlib.suppress(EOFError):
                outcome = reader.recv()
            if process.pid is not None:
                process.join()
            ended.append((name, outcome or Outcome(error=f"Its process died ({how_it_ended(process.exitcode)}).")))
        return ended

    def close(self) -> None:
        if self.jobs:
            note("Waiting for the runs to save. Press Ctrl-C again to exit at once.")
        for _, process in self.jobs.values():
            if process.pid is not None:
                process.terminate()
        while self.jobs:
            self.collect()


@contextlib.contextmanager
def open_pool(n_jobs: int | None, scheduler: str | None, log_folder: Path) -> Iterator[Pool]:
    """Local processes, or the workers of a Dask scheduler."""
    from rl_zoo.search.cluster import DaskPool

    pool = LocalPool(n_jobs or 1) if scheduler is None else DaskPool(scheduler, n_jobs, log_folder)
    with contextlib.ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                cleanup.callback(signal.signal, number, signal.signal(number, pool.on_signal))
        cleanup.callback(pool.close)
        yield pool
