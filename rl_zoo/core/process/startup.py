"""Speed-ups that change the whole process. Only our commands and jobs get them, never a program that imports rl_zoo."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

_WHILE_IMPORTING = 3_000_000
_is_our_process = False


def lighten_imports() -> None:
    global _is_our_process
    _is_our_process = True
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default, torch's idle threads spin for milliseconds, on the very cores that the env's workers need.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Importing torch makes a million objects that are never garbage, and the collector would walk them many times.
    gc.set_threshold(_WHILE_IMPORTING, 20, 100)


def is_our_process() -> bool:
    return _is_our_process


def imports_done() -> None:
    """Collect at a usual pace again, but never walk what has been imported."""
    if _is_our_process and gc.get_threshold()[0] == _WHILE_IMPORTING:
        gc.freeze()
        gc.set_threshold(20_000)


def _unmark_optimizer() -> dict[str, Any]:
    """Making an optimiser imports torch's compiler, only to mark four methods as not to be compiled.

    torch has no setting against that, and the import takes 1.7 CPU seconds. Returns the marked methods.
    """
    from torch.optim import Optimizer

    names = () if "torch._dynamo" in sys.modules else ("add_param_group", "state_dict", "load_state_dict", "zero_grad")
    marked = {name: method for name in names if hasattr(method := getattr(Optimizer, name), "__wrapped__")}
    for name, method in marked.items():
        setattr(Optimizer, name, method.__wrapped__)
    return marked


def skip_torch_compiler() -> None:
    if _is_our_process:
        _unmark_optimizer()


@contextlib.contextmanager
def torch_compiler_skipped() -> Iterator[None]:
    """The same for one call in a user's program, which leaves torch as it was."""
    marked = _unmark_optimizer()
    try:
        yield
    finally:
        for name, method in marked.items():
            setattr(sys.modules["torch"].optim.Optimizer, name, method)


def exit_quickly(code: int) -> NoReturn:
    # The last collection would walk those objects again. Without it, ale-py's bindings list pages of "leaks".
    gc.unfreeze() if "ale_py" in sys.modules else gc.freeze()
    sys.exit(code)
