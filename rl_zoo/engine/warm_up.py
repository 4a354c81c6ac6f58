"""Compiling the kernels that a run needs before it starts, on two cores.

As a script, this is the second process. It takes the kernels from the other end of the list, and leaves their code in
the cache.
"""

import contextlib
import os
import pkgutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from rl_zoo.core.machine import usable_cores
from rl_zoo.engine.jit import Kernel

Kernels = Iterable[Kernel[..., Any]]

# For fewer, the second process would still be starting when the first is done.
_WORTH_SHARING = 8


def _with_callees(kernels: Kernels) -> list[Kernel[..., Any]]:
    return list(dict.fromkeys(part for whole in kernels for part in whole.with_callees()))


@contextlib.contextmanager
def _helper_for(kernels: list[Kernel[..., Any]]) -> Iterator[None]:
    if len(kernels) < _WORTH_SHARING or usable_cores() < 2:
        yield
        return
    command = [sys.executable, "-m", __name__, str(os.getpid()), *(part.name for part in reversed(kernels))]
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    # From this folder, it imports the same copy of the package.
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **quiet) as helper:
        try:
            yield
        finally:
            helper.kill()


def load_cached(kernels: Kernels) -> None:
    for part in _with_callees(kernels):
        part.build(may_compile=False)


def warm_up(needed: Kernels, say: Callable[[str], None]) -> None:
    needed = _with_callees(needed)
    load_cached(needed)
    if not (missing := [part for part in needed if not part.is_built]):
        return
    say(f"Compiling {len(missing)} kernels for this processor. Later runs reuse them.")
    started = time.monotonic()
    with _helper_for(missing):
        for part in missing:
            part.build()
    say(f"Compiled in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    import gc

    from rl_zoo.core.process.children import exit_with

    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    exit_with(int(sys.argv[1]))
    for name in sys.argv[2:]:
        pkgutil.resolve_name(name).build()
