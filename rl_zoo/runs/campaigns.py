"""How far each sweep and search in a log folder has come. Each keeps a small file there while it runs."""

import contextlib
import json
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from rl_zoo.core import files

_FOLDER = ".running"
# A file that is older is that of a command which was killed.
_STALE_SECONDS = 60


class Campaign(NamedTuple):
    title: str
    total: int
    done: int
    # With the shares of the jobs that are running.
    completed: float
    seconds_left: float | None


class CampaignFile:
    def __init__(self, log_folder: Path, title: str, total: int, done: int) -> None:
        self.path, self.title, self.total = log_folder / _FOLDER / f"{uuid.uuid4().hex}.json", title, total
        self._first, self._started = done, time.monotonic()

    def write(self, done: int, completed: float) -> None:
        gained, seconds = completed - self._first, time.monotonic() - self._started
        left = (self.total - completed) * seconds / gained if gained > 0 else None
        with contextlib.suppress(OSError):
            files.write_json(self.path, Campaign(self.title, self.total, done, completed, left)._asdict())

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink(missing_ok=True)
            self.path.parent.rmdir()


def campaigns(log_folder: Path) -> list[Campaign]:
    found = []
    for path in sorted(log_folder.glob(f"{_FOLDER}/*.json")):
        with contextlib.suppress(OSError, ValueError, TypeError):
            if time.time() - path.stat().st_mtime < _STALE_SECONDS:
                found.append(Campaign(**json.loads(path.read_bytes())))
    return found
