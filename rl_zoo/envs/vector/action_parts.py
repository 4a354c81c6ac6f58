"""A Dict, a Tuple or a Box of integers as one row: all its choices, counted from 0, then its continuous values."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import ConfigError, ZooError
from rl_zoo.core.spaces import (
    AS_CONTINUOUS,
    Parts,
    Path,
    children_of,
    is_nested,
    leaves_of,
    mixed_box,
    name_of,
    paths_of,
    value_at,
)

# Each value of a Box of integers costs the policy an output.
_MAX_WHOLE_VALUES = 1024


class Part(NamedTuple):
    space: Any
    columns: slice
    # For a discrete part, the env's value of each choice 0. None for a continuous one.
    start: np.ndarray | None


def _choices(name: str | None, space: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The first value and the number of values of each entry of a discrete part. None for a continuous one."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.array(space.start, np.int64), np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, np.int64), np.full(math.prod(space.shape), 2)
    if not isinstance(space, spaces.Box):
        fix = "Make it a Box, Discrete, MultiDiscrete or MultiBinary."
    elif space.dtype.kind == "f":
        if np.abs([space.low, space.high], dtype=float).max() <= np.finfo(np.float32).max:
            return None
        fix = "Give it finite bounds."
    elif (counts := space.high.astype(float) - space.low + 1).max() <= _MAX_WHOLE_VALUES:
        return space.low.astype(np.int64), np.ravel(counts).astype(np.int64)
    else:
        fix = f"Integers are discrete actions. Give it at most {_MAX_WHOLE_VALUES:,} values, or a float dtype."
        fix += "" if name else f" {AS_CONTINUOUS}"
    subject = f"the part '{name}' of the env's action" if name else "the env's action"
    raise ConfigError(f"An agent can't choose {subject}, which is {space}. {fix}")


def _key(path: Path) -> str | None:
    return name_of(path) if path else None


def assembled(space: Any, values: Parts, path: Path = ()) -> Any:
    if not is_nested(space):
        return values[_key(path)]
    parts = {key: assembled(part, values, (*path, key)) for key, part in children_of(space).items()}
    return parts if isinstance(space, spaces.Dict) else tuple(parts.values())


class ActionParts:
    """Called with the agent's row, it gives the env's action."""

    def __init__(self, declared: spaces.Space[Any]) -> None:
        self.declared, leaves = declared, leaves_of(declared)
        # By key, so that an agent does not depend on the order in which the env lists its keys.
        paths = sorted(
            paths_of(declared), key=lambda path: [(0, key) if type(key) is int else (1, str(key)) for key in path]
        )
        choices = {name: _choices(name, leaves[name]) for name in map(_key, paths)}
        self.is_in_declared_order = list(choices) == list(leaves)
        self.n_choices = [int(count) for found in choices.values() if found for count in found[1]]
        self.parts: dict[str | None, Part] = {}
        column = 0
        for name, found in sorted(choices.items(), key=lambda item: item[1] is None):
            size = math.prod(leaves[name].shape)
            self.parts[name] = Part(leaves[name], slice(column, column + size), found[0] if found else None)
            column += size

    def agent_space(self) -> spaces.Space[Any]:
        boxes = [part.space for part in self.parts.values() if part.start is None]
        if not boxes:
            counts = self.n_choices
            return spaces.Discrete(counts[0]) if len(counts) == 1 else spaces.MultiDiscrete(counts)
        low = np.concatenate([box.low.ravel() for box in boxes]).astype(np.float32)
        high = np.concatenate([box.high.ravel() for box in boxes]).astype(np.float32)
        return mixed_box(self.n_choices, low, high) if self.n_choices else spaces.Box(low, high)

    def split(self, action: Any) -> Parts:
        """The value of each part, in the part's own shape, type and range."""
        row, values = np.ravel(action), {}
        for name, (space, columns, start) in self.parts.items():
            value = row[columns].reshape(space.shape)
            if start is None:
                # A bound of another precision may have been rounded outwards.
                values[name] = np.asarray(np.minimum(np.maximum(value, space.low), space.high), space.dtype)
                continue
            if row.dtype.kind == "f" and (value != np.rint(value)).any():
                subject = f"The discrete part '{name}' of an action" if name else "A discrete action"
                raise ZooError(
                    f"{subject} is {value}. A vec wrapper or an add-on has changed it "
                    "as if it were continuous. Remove that, or let it change only the continuous parts."
                )
            value = np.asarray(value.astype(np.int64) + start, space.dtype)
            values[name] = value[()] if isinstance(space, spaces.Discrete) else value
        return values

    def join(self, action: Any) -> np.ndarray:
        """The agent's row for an action of the env's."""
        values = {_key(path): value_at(path, action) for path in paths_of(self.declared)}
        parts = [
            np.asarray(values[name], float) - (0 if x.start is None else x.start) for name, x in self.parts.items()
        ]
        return np.concatenate([part.ravel() for part in parts])

    def __call__(self, action: Any) -> Any:
        return assembled(self.declared, self.split(action))
