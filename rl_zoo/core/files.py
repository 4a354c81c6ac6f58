"""Writes that a kill or a power cut can't leave half done."""

import contextlib
import itertools
import json
import os
import re
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PARTIAL_PREFIX = ".partial-"
# Windows refuses to replace a file while a reader, such as a report or a virus scanner, has it open.
_READER_SECONDS = 10 if os.name == "nt" else 0


def sync(path: Path) -> None:
    """Flush a file or a folder's entries to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replace(source: Path, target: Path) -> None:
    deadline = time.monotonic() + _READER_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.05)
    os.replace(source, target)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield scratch
        sync(scratch)
        _replace(scratch, path)
        sync(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))


def write_json(path: Path, data: Any) -> None:
    write_text(path, json.dumps(data, indent=2) + "\n")


def raised_by_our_writer(error: OSError) -> bool:
    return any(frame.f_globals is globals() for frame, _ in traceback.walk_tb(error.__traceback__))


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed writer left. Only the holder of the folder's lock may call this."""
    for path in folder.rglob(f"{PARTIAL_PREFIX}*"):
        path.unlink(missing_ok=True)


def claim_numbered_folder(parent: Path, stem: str, suffix: str = "") -> Path:
    """Make `<stem>_<N><suffix>` with the next free N. `mkdir` settles races between processes."""
    parent.mkdir(parents=True, exist_ok=True)
    matches = (re.match(rf"{re.escape(stem)}_(\d+)(_|$)", path.name) for path in parent.iterdir())
    numbers = itertools.count(max((int(match[1]) for match in matches if match), default=0) + 1)
    while True:
        path = parent / f"{stem}_{next(numbers)}{suffix}"
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            return path
