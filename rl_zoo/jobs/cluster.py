"""Jobs on the workers of a Dask scheduler. Dask hands the job of a lost worker to another, where its run resumes."""

import contextlib
import pickle
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from rl_zoo.config.sections import release_digest
from rl_zoo.core import files
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError, describe, require
from rl_zoo.jobs.base import POLL_SECONDS, Pool
from rl_zoo.jobs.job import Job, Outcome

CONNECT_SECONDS = 10


def _problem_here(token: Path, version: str) -> str | None:
    if version != release_digest():
        return "has other code in its rl_zoo than this command. Install the same version everywhere."
    if not token.exists():
        return f"can't see {token.parent}. Give -f a folder that all the workers share, at the same path."
    return None


def _is_abandoned() -> bool:
    """Whether the command that sent this task has ended."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"


def _perform(job: bytes, token: Path, version: str) -> Outcome:
    """In a child process, since a worker's threads share generators, and a worker may not start env processes."""
    if problem := _problem_here(token, version):
        return Outcome(error=f"Its worker {problem}")
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as reply:
        request.write(job)
        request.seek(0)
        process = subprocess.Popen([sys.executable, "-m", "rl_zoo.jobs.job"], stdin=request, stdout=reply)
        while process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            if _is_abandoned():
                process.terminate()
        reply.seek(0)
        return pickle.loads(content) if (content := reply.read()) else Outcome.of_dead_process(process.returncode)


class DaskPool(Pool):
    def __init__(self, address: str, n_jobs: int | None, log_folder: Path) -> None:
        self.distributed = require("distributed", "dask", "--scheduler")
        try:
            # A client that fails on the form of an address can't be closed, and hangs the exit.
            self.distributed.comm.resolve_address(address)
            self.client = self.distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ZooError(
                f"No Dask scheduler answers at {address} ({describe(error)}). Start one with `dask scheduler`."
            ) from None
        self.n_jobs = n_jobs
        self.jobs: dict[Any, int] = {}
        self.token = log_folder.resolve() / f".shared-{uuid.uuid4().hex}"
        try:
            files.write_text(self.token, "")
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def _check_workers(self) -> None:
        if not self.client.nthreads():
            note("Waiting for a worker to join the scheduler.")
            self.client.wait_for_workers(1)
        try:
            problems = self.client.run(_problem_here, self.token, release_digest())
        except ImportError as error:
            raise ZooError(f"A worker can't import rl_zoo ({error}). Install it on every worker.") from None
        for worker, problem in problems.items():
            if problem:
                raise ZooError(f"The worker {worker} {problem}")

    def capacity(self) -> int:
        # One more than there are threads, so that an adaptive cluster sees that there is more to do.
        return self.n_jobs or sum(self._threads()) + 1

    def _threads(self) -> list[int]:
        try:
            return list(self.client.nthreads().values())
        except Exception as error:  # Dask has several kinds for a lost connection.
            raise ZooError(
                f"The Dask scheduler is gone ({describe(error)}). Start it, and run the same command again to go on."
            ) from None

    def submit(self, number: int, job: Job) -> None:
        # As bytes, so that the worker itself need not import torch.
        future = self.client.submit(_perform, pickle.dumps(job), self.token, release_digest(), pure=False)
        self.jobs[future] = number

    def collect(self) -> list[tuple[int, Outcome]]:
        if not any(future.done() for future in self.jobs):
            with contextlib.suppress(TimeoutError):
                next(self.distributed.as_completed(self.jobs, loop=self.client.loop, timeout=POLL_SECONDS))
        ended = []
        for future in [future for future in self.jobs if future.done()]:
            try:
                # The result may have gone down with its worker. The job then runs again, and finds its run finished.
                outcome = future.result()
            except Exception as error:
                self._threads()
                outcome = Outcome(error=describe(error), interrupted=True)
            ended.append((self.jobs.pop(future), outcome))
        return ended

    def close(self) -> None:
        self.client.close()
        self.token.unlink(missing_ok=True)
