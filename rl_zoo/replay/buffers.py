"""Operations on SB3's replay buffers: sizing, sampling, cutting an episode short, and filling from a saved one."""

import math
import mmap
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.her import HerReplayBuffer

from rl_zoo.core.errors import ZooError
from rl_zoo.core.info_keys import IDLE
from rl_zoo.core.spaces import map_parts, parts_of
from rl_zoo.core.state.safe_pickle import read_attributes
from rl_zoo.replay.extended import ExtendedReplayBuffer
from rl_zoo.replay.frames import FrameReplayBuffer
from rl_zoo.replay.store import row_arrays

# Python names it only from 3.13.
_MAP_NORESERVE = 0x4000


def _bytes_of(space: Space) -> int:
    return sum(math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts_of(space).values())


def transition_bytes(observations: Space, actions: Space, observation_copies: float) -> int:
    # Then three floats: the reward, the done flag and the time-limit flag.
    return int(observation_copies * _bytes_of(observations)) + _bytes_of(actions) + 12


def grow_unreserved(buffer: ReplayBuffer, transitions: int) -> None:
    """Make an empty buffer larger than Linux would agree to reserve. Its pages are found as they are written."""
    rows = transitions // buffer.n_envs
    for name, array in row_arrays(vars(buffer)).items():
        attribute, _, key = name.partition("/")
        owner = vars(buffer)[attribute] if key else vars(buffer)
        if array.dtype == object:
            owner[key or attribute] = np.full((rows, *array.shape[1:]), None)
            continue
        memory = mmap.mmap(-1, rows * array[0].nbytes, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        owner[key or attribute] = np.frombuffer(memory, array.dtype).reshape(rows, *array.shape[1:])
    buffer.buffer_size = rows


def sample_with_hindsight(buffer: HerReplayBuffer, size: int, normalizer: Any) -> Any:
    """A sample with the distribution of HER's own, which scans the whole buffer for the finished episodes each time."""
    lengths = buffer.ep_length[: buffer.size()].reshape(-1)
    drawn = np.random.randint(0, max(len(lengths), 1), 4 * size)
    drawn = drawn[lengths[drawn] > 0][:size] if len(lengths) else drawn[:0]
    if len(drawn) < size:
        return buffer.sample(size, normalizer)
    n_virtual = int(buffer.her_ratio * size)
    real = buffer._get_real_samples(*np.divmod(drawn[n_virtual:], buffer.n_envs), normalizer)
    virtual = buffer._get_virtual_samples(*np.divmod(drawn[:n_virtual], buffer.n_envs), normalizer)
    return type(real)(
        *(map_parts(lambda *pair: torch.cat(pair), *parts) for parts in zip(real[:5], virtual[:5], strict=True))
    )


def end_open_episodes(buffer: ReplayBuffer) -> None:
    """Mark the last transitions as cut by a time limit, so that no return or goal reaches into the next episode."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            buffer.truncate_last_trajectory()
    elif buffer.size() and buffer.handle_timeout_termination:
        is_open = buffer.dones[buffer.pos - 1] == 0
        buffer.dones[buffer.pos - 1, is_open] = buffer.timeouts[buffer.pos - 1, is_open] = 1


def _misfit(path: Path, name: str, saved: dict[str, Any]) -> ZooError:
    return ZooError(
        f"{path} does not fit this run: its '{name}' are missing or of another shape (it has n_envs: "
        f"{saved['n_envs']}). "
        "Keep n_envs and the buffer's settings as they were, or move the file away to start with an empty buffer."
    )


def _add_one_by_one(buffer: ReplayBuffer, saved: dict[str, Any], path: Path) -> None:
    """Between buffers that hold their transitions in different ways. Priorities start afresh."""
    source: Any = object.__new__(FrameReplayBuffer if "frames" in saved else ExtendedReplayBuffer)
    vars(source).update(saved)
    if saved.get("optimize_memory_usage"):
        source.next_observations = np.roll(source.observations, -1, axis=0)
    fits = (saved["n_envs"], saved.get("obs_shape")) == (buffer.n_envs, buffer.obs_shape)
    if not fits or isinstance(buffer, HerReplayBuffer):
        raise _misfit(path, "observations", saved)
    # With SB3's saving of memory, the oldest observation has been overwritten.
    count = min(source.size() - bool(saved["full"] and saved.get("optimize_memory_usage")), buffer.buffer_size)
    envs, columns = np.arange(buffer.n_envs), {"TimeLimit.truncated": "timeouts", "action_mask": "next_masks"}
    for row in np.arange(source.pos - count, source.pos) % source.buffer_size:
        seen = [source.observations_at(np.full_like(envs, row), envs, after=after) for after in (False, True)]
        infos = [
            {key: saved[name][row, env] for key, name in columns.items() if saved.get(name) is not None} for env in envs
        ]
        for env in () if source.idle is None else np.flatnonzero(source.idle[row]):
            infos[env][IDLE] = True
        buffer.add(seen[0], seen[1], source.actions[row], source.rewards[row], source.dones[row], infos)


def fill_from_pickle(buffer: ReplayBuffer, path: Path) -> None:
    """Copy the newest transitions of a `replay_buffer.pkl` that fit, without running the pickle."""
    saved = read_attributes(path)
    if np.any(saved.get("idle")) and getattr(buffer, "idle", None) is None:
        raise ZooError(
            f"{path} was filled by envs or agents that sat out steps, and this run's buffer can't leave those out. "
            "Keep the env, or move the file away to start with an empty buffer."
        )
    if isinstance(buffer, ExtendedReplayBuffer) or "frames" in saved:
        return _add_one_by_one(buffer, saved, path)
    sources, targets = row_arrays(saved), row_arrays(vars(buffer))
    sources.pop("infos", None)
    for name, target in targets.items():
        if name not in ("infos", "timeouts") and (name not in sources or sources[name].shape[1:] != target.shape[1:]):
            raise _misfit(path, name, saved)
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
