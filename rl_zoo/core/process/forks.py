"""Work that a copy of this process does on another core. The copy sees everything as it was when it began."""

import contextlib
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from multiprocessing import Pipe
from typing import Generic, TypeVar

from rl_zoo.core.errors import ZooError
from rl_zoo.core.libraries import format_traceback
from rl_zoo.core.machine import allowed_cores
from rl_zoo.core.process.children import become_helper, how_it_ended

Result = TypeVar("Result")


def spare_cores() -> int:
    """None where a fork is not safe: on another system than Linux, or once CUDA has started."""
    torch = sys.modules.get("torch")
    return allowed_cores() - 1 if sys.platform == "linux" and not (torch and torch.cuda.is_initialized()) else 0


def _outcome(work: Callable[[], object]) -> bytes:
    # The parent's other threads are gone, and may have held the lock of a progress bar or of OpenMP's team.
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    try:
        return pickle.dumps((work(), None))
    except ZooError as error:
        return pickle.dumps((None, error))
    except Exception as error:
        return pickle.dumps((None, RuntimeError(f"In a helper process:\n\n{format_traceback(error)}")))


class Fork(Generic[Result]):
    def __init__(self, work: Callable[[], Result]) -> None:
        (self._pipe, far_end), parent = Pipe(duplex=False), os.getpid()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()
        if not self._pid:
            try:
                become_helper(parent)
                far_end.send_bytes(_outcome(work))
            finally:
                os._exit(0)
        far_end.close()

    def is_done(self) -> bool:
        return self._pipe.poll()

    def result(self, poll: Callable[[], object]) -> Result:
        """Wait for it. An error in the work is raised here.

        :param poll: is called while waiting, and may raise
        """
        try:
            while not self._pipe.poll(0.1):
                poll()
            result, error = pickle.loads(self._pipe.recv_bytes())
        except EOFError:
            raise ZooError(f"A helper process died ({how_it_ended(self.close())}).") from None
        finally:
            self.close()
        if error is not None:
            raise error
        return result

    def close(self) -> int | None:
        """End it, if it is still there. Returns its exit code."""
        if not self._pipe.closed:
            self._pipe.close()
            with contextlib.suppress(OSError):
                os.kill(self._pid, signal.SIGKILL)
                return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return None
