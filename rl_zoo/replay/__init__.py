"""Replay buffers and their storage."""

import importlib
from typing import Any

from rl_zoo.core.errors import ZooError

# Of a pickled buffer of ours. Format 1 named the buffer's class by its module, and format 2 had no idle rows.
BUFFER_FORMAT = 3
_MODULES = {"ExtendedReplayBuffer": "extended", "FrameReplayBuffer": "frames", "HerBufferWithIdleRows": "idle"}


def new_buffer(kind: str, version: int) -> Any:
    """A buffer without attributes, for a pickle to fill. Saved buffers name this function, so it must stay here."""
    if version > BUFFER_FORMAT:
        raise ZooError(f"This replay buffer has format {version}, which is newer than this rl_zoo. Upgrade rl_zoo.")
    return object.__new__(getattr(importlib.import_module(f"{__name__}.{_MODULES[kind]}"), kind))
