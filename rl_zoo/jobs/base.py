"""What all pools do: keep jobs running side by side, restart those that were killed, and stop on a signal."""

import contextlib
import itertools
import os
import signal
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from rl_zoo.core.console import note
from rl_zoo.core.errors import Interrupted
from rl_zoo.jobs.job import Job, Outcome

POLL_SECONDS = 0.5
# How often a job that was stopped from outside is started again, as when a cluster takes a node back.
MAX_RESTARTS = 5
# A job, with the caller's own name for it.
Task = tuple[Any, Job]


def _pass_on_notices(job: Job) -> None:
    with contextlib.suppress(OSError):
        if text := job.notices.read_text(encoding="utf-8").strip():
            job.notices.unlink()
            note(f"{job.log.parent}: {text}")


class Pool(ABC):
    signal_number: int | None = None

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
