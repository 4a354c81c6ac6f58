"""Noticing an env that does not return, by looking at the run's stack. It adds no work to a step."""

import contextlib
import dataclasses
import gc
import json
import multiprocessing.process
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from rl_zoo.core.process import guard
from rl_zoo.core.process.startup import is_our_process

STALL_SECONDS = 60.0
# After a signal, a run that is stuck where it can't be interrupted is killed. The docs promise an end within 15 s.
KILL_SECONDS = 12.0
# Every call to an env, its constructor included, passes through these.
_ENV_PACKAGES = ("rl_zoo.envs.", "stable_baselines3.common.vec_env.", "gymnasium.")
_notice_file: str | None = None


def leave_notices_in(path: Path) -> None:
    """For a job, whose stderr nobody is watching."""
    global _notice_file
    _notice_file = str(path.absolute())


def _stack(frame: FrameType | None) -> list[FrameType]:
    """Innermost first."""
    return [] if frame is None else [caller for caller, _ in traceback.walk_stack(frame)]


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _outermost_env_call(stack: list[FrameType]) -> FrameType | None:
    return next((frame for frame in reversed(stack) if _module(frame).startswith(_ENV_PACKAGES)), None)


def is_in_env(frame: FrameType | None) -> bool:
    return _outermost_env_call(_stack(frame)) is not None


def _stack_of(thread: int) -> list[FrameType]:
    # In Python 3.11, a collection that starts while another thread's frames are being read can deadlock.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _stack(sys._current_frames().get(thread))
    finally:
        if was_collecting:
            gc.enable()


def _place(stack: list[FrameType]) -> str:
    inner = next(frame for frame in stack if _module(frame).partition(".")[0] not in sys.stdlib_module_names)
    if _module(inner) == "rl_zoo.envs.vector.workers":
        return "in a worker process"
    return f"in {inner.f_code.co_name}, {inner.f_code.co_filename}:{inner.f_lineno}"


def child_processes() -> set[Any]:
    """`active_children` would reap them, under the feet of a thread that waits for one."""
    return set(multiprocessing.process._children)  # type: ignore[attr-defined]


@contextlib.contextmanager
def _signal_pipe() -> Iterator[int | None]:
    """A pipe that gets each signal's number even while no Python code can run. A host program keeps its signals."""
    if os.name != "posix" or not is_our_process() or threading.current_thread() is not threading.main_thread():
        yield None
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    previous = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    try:
        yield reader
    finally:
        signal.set_wakeup_fd(previous)
        os.close(reader)
        os.close(writer)


@contextlib.contextmanager
def watching(name: str, on_wait: Callable[[float], None]) -> Iterator[None]:
    """Say so on stderr when the calling thread stalls.

    :param on_wait: called from another thread, with the seconds that one call to an env has lasted so far
    """
    watched, is_over = threading.get_ident(), threading.Event()

    def report(pipe: Any) -> None:
        earlier, seconds = None, 0.0
        while not is_over.wait(guard.TICK_SECONDS):
            stack = _stack_of(watched)
            call = _outermost_env_call(stack)
            seconds = seconds + guard.TICK_SECONDS if call is not None and call is earlier else 0
            earlier = call
            workers = [child.pid for child in child_processes() if child.daemon]
            with contextlib.suppress(OSError):
                pipe.write(f"{json.dumps([_place(stack) if seconds else '', workers])}\n".encode())
            on_wait(seconds)

    with _signal_pipe() as signals:
        settings = dataclasses.asdict(
            guard.Guard(name, os.getpid(), STALL_SECONDS, KILL_SECONDS, _notice_file, signals)
        )
        with subprocess.Popen(
            [sys.executable, "-I", "-S", guard.__file__, json.dumps(settings)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=() if signals is None else (signals,),
        ) as process:
            thread = threading.Thread(target=report, args=(process.stdin,), daemon=True)
            thread.start()
            try:
                yield
            finally:
                is_over.set()
                process.kill()
                thread.join()
