"""Incremental storage of a replay buffer.

Each array is cut into chunks of rows, and each chunk is a compressed file named by the hash of its content. A save
writes only the chunks that changed, and the name of a file is also its checksum.
"""

import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import xxhash
import zstandard
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.her import HerReplayBuffer

from rl_zoo.core import files
from rl_zoo.core.errors import ZooError
from rl_zoo.core.state.snapshot import Snapshot, capture, restore
from rl_zoo.replay.extended import ExtendedReplayBuffer
from rl_zoo.replay.frames import FrameReplayBuffer
from rl_zoo.replay.idle import HerBufferWithIdleRows

CHUNK_BYTES = 4 * 2**20

_SB3_BUFFERS = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer, HerReplayBuffer)
_KNOWN_BUFFERS = (*_SB3_BUFFERS, ExtendedReplayBuffer, FrameReplayBuffer, HerBufferWithIdleRows)
# They write these only at their cursor, so chunks far from it need not even be hashed.
_SB3_AT_CURSOR = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts", "ep_start", "infos")
_WRITTEN_AT_CURSOR = (*_SB3_AT_CURSOR, "next_masks", "frames", "ages", "whole_before", "whole_after")
_NOT_STATE = ("env", "device", "buffer_size")


class DamagedFile(ZooError):
    """A resume point, or one of its replay chunks, is not as it was written."""


class Manifest(TypedDict):
    """One saved buffer: its small attributes, and the chunk names of each array."""

    attributes: Snapshot
    chunks: dict[str, list[str]]
    rows_added: int
    rows_per_chunk: dict[str, int]


def files_of(manifest: Manifest) -> set[str]:
    return {name for names in manifest["chunks"].values() for name in names}


def row_arrays(attributes: dict[str, Any]) -> dict[str, np.ndarray]:
    """A buffer's arrays that have a row per step. Those of a Dict observation are named `observations/<key>`."""
    arrays = {}
    for name, value in attributes.items():
        parts = {f"{name}/{key}": part for key, part in value.items()} if isinstance(value, dict) else {name: value}
        if all(
            isinstance(part, np.ndarray) and part.shape[:2] == (attributes["buffer_size"], attributes["n_envs"])
            for part in parts.values()
        ):
            arrays.update(parts)
    return arrays


def _to_bytes(rows: np.ndarray) -> Any:
    return pickle.dumps(rows) if rows.dtype == object else np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data


def _from_bytes(content: bytes, like: np.ndarray) -> np.ndarray:
    if like.dtype == object:
        return pickle.loads(content)
    return np.frombuffer(content, like.dtype).reshape(-1, *like.shape[1:])


class ReplayStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._last: Manifest | None = None

    def _write(self, rows: np.ndarray) -> str:
        content = _to_bytes(rows)
        name = xxhash.xxh3_128_hexdigest(content)
        if not (self.folder / name).exists():
            # Screens shrink many times over. Floats hardly do, so they get the quickest setting.
            compressor = zstandard.ZstdCompressor(level=-1 if rows.dtype == np.uint8 else -50)
            files.write_bytes(self.folder / name, compressor.compress(content))
        return name

    def _read(self, name: str) -> bytes:
        path = self.folder / name
        try:
            content = zstandard.decompress(path.read_bytes())
            if xxhash.xxh3_128_hexdigest(content) == name:
                return content
        except (FileNotFoundError, zstandard.ZstdError, MemoryError):
            pass
        # Out of the way, so that a later save of the same rows writes them again.
        path.unlink(missing_ok=True)
        raise DamagedFile(f"its replay chunk {path} is missing or damaged")

    def _chunk_names(
        self, buffer: ReplayBuffer, name: str, array: np.ndarray, size: int, rows_added: int
    ) -> Iterator[str]:
        is_familiar = type(buffer) in _KNOWN_BUFFERS
        used = min(buffer.pos + 1, len(array)) if is_familiar and not buffer.full else len(array)
        is_at_cursor = is_familiar and name.partition("/")[0] in _WRITTEN_AT_CURSOR
        known = self._last["chunks"][name] if self._last and is_at_cursor else []
        # One row either side: the last transition may have been marked as cut, and the next holds its observation.
        changed = rows_added - self._last["rows_added"] + 2 if self._last else 0
        if isinstance(buffer, HerBufferWithIdleRows) or getattr(buffer, "idle", None) is not None:
            # A row may have added as little as one step to the count.
            changed *= buffer.n_envs
        touched = set(np.unique((buffer.pos - np.arange(min(changed, len(array)))) % len(array) // size))
        for index, start in enumerate(range(0, used, size)):
            is_known = index < len(known) and index not in touched
            yield known[index] if is_known else self._write(array[start : min(start + size, used)])

    def save(self, buffer: ReplayBuffer, rows_added: int) -> Manifest:
        """:param rows_added: the steps so far, divided by the number of envs"""
        arrays = row_arrays(vars(buffer))
        skip = (*_NOT_STATE, *(name.partition("/")[0] for name in arrays))
        if not getattr(buffer, "copy_info_dict", True):
            del arrays["infos"]
        sizes = {
            name: max(CHUNK_BYTES // (array[0].nbytes * (64 if array.dtype == object else 1)), 1)
            for name, array in arrays.items()
        }
        chunks = {
            name: list(self._chunk_names(buffer, name, array, sizes[name], rows_added))
            for name, array in arrays.items()
        }
        attributes = capture({"buffer": buffer}, {}, skip)
        self._last = Manifest(attributes=attributes, chunks=chunks, rows_added=rows_added, rows_per_chunk=sizes)
        return self._last

    def verify(self, manifest: Manifest) -> None:
        for name in files_of(manifest):
            self._read(name)

    def load(self, buffer: ReplayBuffer, manifest: Manifest) -> None:
        arrays = row_arrays(vars(buffer))
        for name, chunk_names in manifest["chunks"].items():
            array = arrays[name]
            for index, chunk_name in enumerate(chunk_names):
                rows = _from_bytes(self._read(chunk_name), array)
                start = index * manifest["rows_per_chunk"][name]
                array[start : start + len(rows)] = rows
        restore(manifest["attributes"], {"buffer": buffer}, {})
        self._last = manifest

    def keep_only(self, manifests: Iterable[Manifest]) -> None:
        wanted = {name for manifest in manifests for name in files_of(manifest)}
        for path in self.folder.glob("*"):
            if path.name not in wanted:
                path.unlink()
