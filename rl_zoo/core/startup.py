"""Seconds saved at the start and the end of a process that is ours. A program that imports rl_zoo gets none of this."""

import gc
import os
import sys
from typing import NoReturn

_WHILE_IMPORTING = 1_000_000
_is_our_process = False


def lighten_imports() -> None:
    global _is_our_process
    _is_our_process = True
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    # Importing torch makes a million objects that are never garbage, and the collector would walk them many times.
    gc.set_threshold(_WHILE_IMPORTING, 20, 100)


def imports_done() -> None:
    """Collect at a usual pace again, but never walk what has been imported."""
    if _is_our_process and gc.get_threshold()[0] == _WHILE_IMPORTING:
        gc.freeze()
        gc.set_threshold(20_000)


def skip_torch_compiler() -> None:
    """Making an optimiser imports torch's compiler, only to mark four methods as not to be compiled."""
    if not _is_our_process or "torch._dynamo" in sys.modules:
        return
    from torch.optim import Optimizer

    for name in ("add_param_group", "state_dict", "load_state_dict", "zero_grad"):
        if (method := getattr(getattr(Optimizer, name), "__wrapped__", None)) is not None:
            setattr(Optimizer, name, method)


def leave(code: int) -> NoReturn:
    # The last collection would walk those objects again.
    gc.freeze()
    sys.exit(code)
