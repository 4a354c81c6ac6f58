"""The one way in which the compiler refuses a function."""

import sys
import threading
from pathlib import Path
from types import CodeType, FrameType

from rl_zoo.core import libraries


def is_library(module: str) -> bool:
    """Python gives the code of a named tuple a module of its own."""
    return libraries.is_library(module) or module.startswith(("namedtuple_", "typing_extensions"))


def name_line(code: CodeType, line: int) -> str:
    return f"{Path(code.co_filename).name}, line {line},"


def is_users(frame: FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__") or "")


def place_of(frame: FrameType | None = None) -> str:
    """The innermost line of the user's that is running, or else that of a library's network."""
    frame, fallback = frame or sys._getframe(), None
    while frame is not None and frame.f_code.co_name != "_call_recorded" and not is_users(frame):
        is_plumbing = frame.f_globals.get("__name__", "").startswith((__package__, "torch._", "torch.overrides"))
        frame, fallback = frame.f_back, fallback or (None if is_plumbing else frame)
    frame = frame if frame is not None and is_users(frame) else fallback
    return name_line(frame.f_code, frame.f_lineno) if frame else "it"


class Unsupported(Exception):
    """Why the engine can't do some work, which torch or Python then does. Its message is for the user."""


# This thread's first refusal of a recording is kept, since the recorded function might catch it.
raised = threading.local()


def refusal(what: str, frame: FrameType | None = None) -> Unsupported:
    """:param what: what the running line does"""
    return vars(raised).setdefault("first", Unsupported(f"{place_of(frame)} {what}"))
