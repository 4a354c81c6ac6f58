"""Resume point files: atomic, checksummed, and the last two kept."""

import io
import json
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xxhash

from rl_zoo.core import files, signing
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.core.renames import RenamingUnpickler
from rl_zoo.replay.store import DamagedFile, Manifest, ReplayStore
from rl_zoo.runs.run_dir import RunDir, check_format

POINT_FORMAT = 3
REPLAY_FOLDER = "replay"
KEPT = 2
# By default points are a minute apart. Costly ones are spaced out to keep their share of the time, up to a limit.
MIN_SECONDS, MAX_SECONDS, TIME_SHARE = 60, 240, 0.015

State = dict[str, Any]


def has_plain_buffer(state: State | None) -> bool:
    """Whether a resume point holds whole observations, so that its run must go on with a buffer that does."""
    return state is not None and state["replay"] is not None and "frames" not in state["replay"]["chunks"]


def _read(path: Path) -> State:
    header_line, _, content = path.read_bytes().partition(b"\n")
    try:
        header = json.loads(header_line)
        check_format(path, header["format"], POINT_FORMAT)
        if header["xxh3_128"] != xxhash.xxh3_128_hexdigest(content):
            raise DamagedFile("its checksum is wrong")
    except (ValueError, KeyError, TypeError):
        raise DamagedFile("its header can't be read") from None
    state: State = RenamingUnpickler(io.BytesIO(content)).load()
    # Up to format 2, a raised budget bent the schedules at the step where it was raised.
    state["had_bent_schedules"] = state.pop("schedule", (0, 0, 1))[1] > 0
    return state


class ResumePoints:
    """The resume points of one run. Only the holder of the run's lock may make this."""

    def __init__(self, run: RunDir, interval: float | None = None) -> None:
        files.remove_partial_files(run.path)
        self.run, self.folder = run, run.resume_folder
        self.replay = ReplayStore(self.folder / REPLAY_FOLDER)
        self.interval = interval
        self._kept: list[tuple[Path, Manifest | None]] = []
        self._due = time.monotonic() + (MIN_SECONDS if interval is None else interval)

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob("point-*.bin"))

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def newest(self) -> State | None:
        """The latest whole point. If all are whole but for their replay buffer, the latest without it."""
        if not self.run.is_ours:
            return None
        without_buffer = None
        for path in reversed(self._paths()):
            try:
                state = _read(path)
                without_buffer = without_buffer or (path, {**state, "replay": None})
                if not any(self.replay.folder.glob("*")):
                    # The user may delete it, to free the space.
                    state["replay"] = None
                if state["replay"] is not None:
                    self.replay.verify(state["replay"])
            except DamagedFile as error:
                note(f"The resume point {path} is damaged: {error}. Trying the one before.")
                continue
            self._kept = [(path, state["replay"])]
            return state
        if without_buffer is not None:
            self._kept = [(without_buffer[0], None)]
            return without_buffer[1]
        if self._paths():
            raise ZooError(
                f"Every resume point in {self.folder} is damaged. Fine-tune from one of the run's models with -i, "
                "or remove that folder to train again from step 0."
            )
        return None

    def save(self, capture: Callable[[], State], is_last: bool = False) -> None:
        """:param is_last: whether the run ends here, so that no earlier point is kept"""
        started = time.monotonic()
        state = capture()
        content = pickle.dumps(state, pickle.HIGHEST_PROTOCOL)
        header = {"format": POINT_FORMAT, "steps": state["steps"], "xxh3_128": xxhash.xxh3_128_hexdigest(content)}
        header["signature"] = signing.sign(content)
        number = max((int(path.stem.partition("-")[2]) for path in self._paths()), default=0) + 1
        path = self.folder / f"point-{number:08d}.bin"
        files.write_bytes(path, json.dumps(header).encode() + b"\n" + content)

        self._kept = [*self._kept, (path, state["replay"])][-1 if is_last else -KEPT :]
        for old in set(self._paths()) - {kept for kept, _ in self._kept}:
            old.unlink()
        self.replay.keep_only(replay for _, replay in self._kept if replay is not None)
        now = time.monotonic()
        spacing = min(max(MIN_SECONDS, (now - started) / TIME_SHARE), MAX_SECONDS)
        self._due = now + (spacing if self.interval is None else self.interval)
