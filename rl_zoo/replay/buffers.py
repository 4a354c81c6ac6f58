"""Operations on SB3's replay buffers: sizing, cutting an episode short, and filling from a saved one."""

import math
import mmap
import warnings
from pathlib import Path

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.her import HerReplayBuffer

from rl_zoo.core.errors import ZooError
from rl_zoo.core.safe_pickle import read_attributes
from rl_zoo.replay.store import row_arrays

# Python names it only from 3.13.
_MAP_NORESERVE = 0x4000


def _bytes_of(space: Space) -> int:
    if isinstance(space, spaces.Dict):
        return sum(map(_bytes_of, space.values()))
    return math.prod(space.shape or ()) * np.dtype(space.dtype).itemsize


def transition_bytes(observations: Space, actions: Space, observation_copies: int) -> int:
    # Then three floats: the reward, the done flag and the time-limit flag.
    return observation_copies * _bytes_of(observations) + _bytes_of(actions) + 12


def grow_unreserved(buffer: ReplayBuffer, transitions: int) -> None:
    """Make an empty buffer larger than Linux would agree to reserve. Its pages are found as they are written."""
    rows = transitions // buffer.n_envs
    for name, array in row_arrays(vars(buffer)).items():
        memory = mmap.mmap(-1, rows * array[0].nbytes, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        attribute, _, key = name.partition("/")
        owner = vars(buffer)[attribute] if key else vars(buffer)
        owner[key or attribute] = np.frombuffer(memory, array.dtype).reshape(rows, *array.shape[1:])
    buffer.buffer_size = rows


def end_open_episodes(buffer: ReplayBuffer) -> None:
    """Mark the last transitions as cut by a time limit, so that no return or goal reaches into the next episode."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            buffer.truncate_last_trajectory()
    elif buffer.size() and buffer.handle_timeout_termination:
        is_open = buffer.dones[buffer.pos - 1] == 0
        buffer.dones[buffer.pos - 1, is_open] = buffer.timeouts[buffer.pos - 1, is_open] = 1


def fill_from_pickle(buffer: ReplayBuffer, path: Path) -> None:
    """Copy the newest transitions of a `replay_buffer.pkl` that fit, without running the pickle."""
    saved = read_attributes(path)
    sources, targets = row_arrays(saved), row_arrays(vars(buffer))
    sources.pop("infos", None)
    for name, target in targets.items():
        if name not in ("infos", "timeouts") and (name not in sources or sources[name].shape[1:] != target.shape[1:]):
            raise ZooError(
                f"{path} does not fit this run: its '{name}' are missing or of another shape (it has n_envs: "
                f"{saved['n_envs']}). "
                "Keep n_envs and the buffer's settings as they were, "
                "or move the file away to start with an empty buffer."
            )
    if saved["buffer_size"] == buffer.buffer_size:
        rows = np.arange(buffer.buffer_size if saved["full"] else saved["pos"] + 1)
        buffer.pos, buffer.full = saved["pos"], saved["full"]
    else:
        count = min(saved["buffer_size"] if saved["full"] else saved["pos"], buffer.buffer_size - 1)
        rows = np.arange(saved["pos"] - count, saved["pos"]) % saved["buffer_size"]
        buffer.pos = count
        if isinstance(buffer, HerReplayBuffer) and count != saved["pos"]:
            raise ZooError(
                f"{path} is a HER buffer that can't be resized. Keep buffer_size as it was, or move the file away."
            )
    for name in sources.keys() & targets.keys():
        for start in range(0, len(rows), 1024):
            block = rows[start : start + 1024]
            targets[name][start : start + len(block)] = sources[name][block]
    if isinstance(buffer, HerReplayBuffer):
        buffer._current_ep_start = saved["_current_ep_start"].copy()
