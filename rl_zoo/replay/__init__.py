"""Replay buffers and their storage."""

import importlib
from typing import Any

_MODULES = {"ExtendedReplayBuffer": "extended", "FrameReplayBuffer": "frames"}


def new_buffer(kind: str) -> Any:
    """A buffer without attributes, for a pickle to fill. Saved buffers name this function, so it must stay here."""
    return object.__new__(getattr(importlib.import_module(f"{__name__}.{_MODULES[kind]}"), kind))
