"""Child processes that leave Ctrl-C to their parent, and never outlive it."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from rl_zoo.core.errors import ConfigError


def exit_with(parent_pid: int) -> None:
    """End this process soon after `parent_pid` ends, even if that one is killed outright."""

    def watch() -> None:
        with contextlib.suppress(psutil.Error):
            while psutil.Process(parent_pid).status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def become_helper(parent_pid: int) -> None:
    """Terminals and job schedulers signal the whole process group, but the parent still needs its helpers to save."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    exit_with(parent_pid)


@contextlib.contextmanager
def handling_stop_signals(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Send SIGINT and SIGTERM to `handler`. Outside the main thread, where Python allows no handler, do nothing."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def interrupt_main_thread() -> None:
    """Run the SIGTERM handler, even if the main thread is asleep. Windows can't wake it."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def process_context(start_method: str | None, preload: str) -> Any:
    """A multiprocessing context. On Linux, children fork from a server that has imported `preload` once."""
    # Windows has no fork, and on macOS system libraries may crash after one.
    start_method = start_method or ("forkserver" if sys.platform == "linux" else "spawn")
    if start_method not in multiprocessing.get_all_start_methods():
        raise ConfigError(f"vec_env_kwargs: this system has no start_method '{start_method}'. Use spawn.")
    if start_method == "forkserver":
        multiprocessing.set_forkserver_preload([preload])
    return multiprocessing.get_context(start_method)


def _run_in(variables: dict[str, str], target: Callable[..., None], *arguments: Any) -> None:
    os.environ.clear()
    os.environ.update(variables)
    target(*arguments)


def child_process(context: Any, target: Callable[..., None], *arguments: Any, daemon: bool | None = None) -> Any:
    """It gets our present environment variables, and not those that the fork server started with."""
    return context.Process(target=_run_in, args=(dict(os.environ), target, *arguments), daemon=daemon)


def how_it_ended(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"exit code {exit_code}"
    name = signal.Signals(-exit_code).name
    return f"{name}, which is often the system running out of memory" if name == "SIGKILL" else name
