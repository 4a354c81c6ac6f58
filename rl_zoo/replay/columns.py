"""Extra columns of a rollout buffer or a replay buffer, which may be of any class, and their fields in its batches."""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch


def columns_of(buffer: object) -> dict[str, np.ndarray]:
    """By name, an array with a row for each step and env."""
    return vars(buffer).get("extra_columns", {})


def add_columns(buffer: Any, shapes: Mapping[str, tuple[int, ...]]) -> None:
    if shapes:
        new = {name: np.zeros((buffer.buffer_size, buffer.n_envs, *size), np.float32) for name, size in shapes.items()}
        buffer.extra_columns = columns_of(buffer) | new


def store_columns(buffer: Any, infos: Sequence[Mapping[str, Any]]) -> None:
    """For the step that the buffer is about to get."""
    for name, column in columns_of(buffer).items():
        for env, info in enumerate(infos):
            column[buffer.pos, env] = info.get(name, 0)


@cache
def _batch_class(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields)


def with_fields(batch: Any, fields: Mapping[str, Any]) -> Any:
    """A named tuple like `batch`, with more fields."""
    if not fields:
        return batch
    return _batch_class(type(batch).__name__, (*batch._fields, *fields))(*batch, *fields.values())


class _Watched(np.ndarray):
    """An array that notes how it is indexed, as do its reshaped forms."""

    def __array_finalize__(self, source: object) -> None:
        self.indices: list[Any] = getattr(source, "indices", [])

    def __getitem__(self, index: Any) -> Any:
        self.indices.append(index)
        return self.view(np.ndarray)[index]


def draw_with_columns(buffer: Any, draw: Callable[[], Any]) -> Any:
    """The batch that `draw` takes from the buffer, if any, with its columns.

    No buffer of SB3's tells which steps it has drawn, but each reads the actions of just those.
    """
    if not (columns := columns_of(buffer)):
        return draw()
    actions = buffer.actions
    buffer.actions = watched = actions.view(_Watched)
    try:
        if (batch := draw()) is None:
            return None
    finally:
        buffer.actions = actions if buffer.actions is watched else buffer.actions.view(np.ndarray)
    indices = {id(index): index for index in watched.indices}.values()
    # A rollout buffer has laid each env's steps end to end.
    pairs = [x[:2] if isinstance(x, tuple) else np.divmod(x, buffer.buffer_size)[::-1] for x in indices]
    steps, envs = np.hstack([np.zeros((2, 0), int), *(np.broadcast_arrays(*pair) for pair in pairs)])
    # A recurrent buffer pads its sequences.
    is_real = batch.mask.cpu().numpy() > 0 if hasattr(batch, "mask") else np.ones(len(batch.actions), bool)
    if len(steps) != is_real.sum():
        raise TypeError(f"An add-on needs to know which steps {type(buffer).__name__} draws, and it can't tell.")
    fields = {name: np.zeros((len(is_real), *column.shape[2:]), np.float32) for name, column in columns.items()}
    for name, field in fields.items():
        field[is_real] = columns[name][steps, envs]
    return with_fields(batch, {name: torch.from_numpy(x).to(batch.actions.device) for name, x in fields.items()})
