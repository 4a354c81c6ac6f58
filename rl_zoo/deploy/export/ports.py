"""The inputs and outputs of an export: plain arrays that stand for the parts of an observation or an action."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_zoo.core.spaces import Path, name_of, paths_of, value_at


class Port(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    # The keys that lead to it in the observation or the action. A graph's fields are 0, 1 and 2.
    path: Path = ()
    # For whole numbers that are choices: the first value of each entry, and how many values it has.
    choices: tuple[np.ndarray, np.ndarray] | None = None
    # For a set's items, which fill the first rows: the port that says how many there are, and the keys within an item.
    counter: str | None = None
    within: Path = ()

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def zeros(self) -> np.ndarray:
        """A valid batch of one."""
        return np.zeros((1, *self.shape), self.dtype) + np.asarray(self.choices[0] if self.choices else 0, self.dtype)


def port_name(stem: str, path: Path) -> str:
    return f"{stem}.{name_of(path)}" if path else stem


def _plain(name: str, space: Any, path: Path, rows: tuple[int, ...] = (), **more: Any) -> Port:
    choices = None
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        choices = np.asarray(space.start), np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    return Port(name, np.dtype(space.dtype), (*rows, *space.shape), path, choices, **more)


def _set_ports(path: Path, space: Any, sizes: dict[str, int]) -> list[Port]:
    ports = []

    def add(table: Path, key: str, fields: dict[Path, tuple[Any, Path, Path]]) -> None:
        count = port_name("count", table)
        for field, (part, where, within) in fields.items():
            name = port_name("observation", (*table, *field))
            ports.append(_plain(name, part, where, (sizes[key],), counter=count, within=within))
        ports.append(Port(count, np.dtype(np.int64), (), choices=(np.array(0), np.array(sizes[key] + 1))))

    if isinstance(space, spaces.Sequence):
        fields = {
            inner: (part, (*path, *inner), ()) if space.stack else (part, path, inner)
            for inner, part in paths_of(space.feature_space).items()
        }
        add(path, name_of(path) or "items", fields)
    else:
        add(nodes := (*path, "nodes"), name_of(nodes), {(): (space.node_space, (*path, 0), ())})
        links = {("links",): (spaces.MultiDiscrete([sizes[name_of(nodes)]] * 2), (*path, 2), ())}
        features = {} if space.edge_space is None else {(): (space.edge_space, (*path, 1), ())}
        add(edges := (*path, "edges"), name_of(edges), links | features)
    return ports


def ports_of(stem: str, space: spaces.Space[Any], sizes: dict[str, int]) -> list[Port]:
    """A part that holds no numbers, which a wrapper drops, has none.

    :param sizes: the most items of each set
    """
    ports = []
    for path, part in paths_of(space).items():
        if isinstance(part, spaces.Sequence | spaces.Graph):
            ports += _set_ports(path, part, sizes)
        elif part.shape is not None:
            ports.append(_plain(port_name(stem, path), part, path))
    return ports


def arrays_of(ports: list[Port], value: Any) -> dict[str, np.ndarray]:
    """One observation or action, as a batch of one for each port."""
    arrays = {port.name: port.zeros() for port in ports}
    for port in [port for port in ports if not port.name.startswith("count")]:
        part = value_at(port.path, value)
        if port.counter is None:
            arrays[port.name][0] = np.reshape(part, port.shape)
        elif part is not None and len(part):
            rows = [value_at(port.within, item) for item in part]
            arrays[port.name][0, : len(rows)], arrays[port.counter][0] = (
                np.reshape(rows, (-1, *port.shape[1:])),
                len(rows),
            )
    return arrays
