"""A Sequence or a Graph as padded tables, with a row for each item and a first column that marks those present."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import ConfigError, brief, did_you_mean
from rl_zoo.core.spaces import is_set, leaves_of, paths_of, value_at
from rl_zoo.envs.vector.mistakes import EnvFault

MAX_ITEMS, EDGES_PER_NODE = 32, 4
# By the name of each table, its number of rows.
Sizes = Mapping[str, int]


def _tables(name: str | None, space: Any) -> dict[str, tuple[str, Any]]:
    """By name, the role of each of a set's tables and the space of one row."""
    if isinstance(space, spaces.Sequence):
        return {name or "items": ("items", space.feature_space)}
    roles = {"nodes": space.node_space, "edges": space.edge_space}
    return {f"{name}/{role}" if name else role: (role, row) for role, row in roles.items()}


def fields_of(row: Any) -> list[tuple[Any, Any]]:
    """In the order of their names, so that the env's own order does not matter."""
    return [] if row is None else sorted(paths_of(row).items(), key=lambda field: str(field[0]))


def _all_tables(space: spaces.Space[Any]) -> dict[str, tuple[str, Any]]:
    return {key: x for name, part in leaves_of(space).items() if is_set(part) for key, x in _tables(name, part).items()}


def table_named(name: str, space: spaces.Space[Any], key: str) -> str:
    """A graph's name stands for its nodes. `key` is the setting that gave the name."""
    tables = _all_tables(space)
    for found in (name, f"{name}/nodes"):
        if found in tables:
            return found
    known = f"{did_you_mean(name, tables)} It has: {', '.join(tables)}." if tables else " It has no Sequence or Graph."
    raise ConfigError(f"{key}: the env's observation has no set '{name}'.{known}")


def stated_sizes(space: spaces.Space[Any], stated: int | Mapping[str, int] | None) -> dict[str, int]:
    tables = _all_tables(space)
    if isinstance(stated, Mapping):
        return {table_named(name, space, "max_items"): int(size) for name, size in stated.items()}
    return {key: int(stated) for key, (role, _) in tables.items() if stated and role != "edges"}


def set_boxes(name: str | None, space: Any, sizes: Sizes) -> dict[str, spaces.Box]:
    boxes, default = dict[str, spaces.Box](), MAX_ITEMS
    for key, (role, row) in _tables(name, space).items():
        for _, field in fields_of(row):
            if field.shape is None:
                raise ConfigError(f"The items of '{key}' hold a {type(field).__name__}. Give them numbers alone.")
        # An edge also has the rows of the two nodes that it joins.
        width = 1 + 2 * (role == "edges") + sum(spaces.flatdim(field) for _, field in fields_of(row))
        boxes[key] = spaces.Box(-np.inf, np.inf, (size := sizes.get(key, default), width))
        # An attribute, unlike a subclass, puts no module of ours in a pickle.
        vars(boxes[key])["set_role"], default = role, EDGES_PER_NODE * size
    return boxes


def _columns(values: Any, field: Any) -> np.ndarray:
    if isinstance(field, spaces.Box):
        array, width = np.asarray(values, np.float32), spaces.flatdim(field)
        return array.reshape(len(array), width)
    if not all(field.contains(np.asarray(value, field.dtype)[()]) for value in values):
        raise ValueError
    return np.array([spaces.flatten(field, value) for value in values], np.float32)


def _table(key: str, box: spaces.Box, fields: list[tuple[Any, Any]]) -> np.ndarray:
    """:param fields: the values of all the items in each field, and its space"""
    table, column = np.zeros(box.shape, np.float32), 1
    if (count := len(fields[0][0])) > len(table):
        advice = f"The most is {len(table)}. Raise max_items, in the config or as an attribute of the env."
        raise EnvFault(f"{count:,} items in '{key}'", f"{advice} With action_items, each also needs an action.")
    table[:count, 0] = 1
    for values, field in fields if count else ():
        if len(values) != count:
            raise ValueError
        block = _columns(values, field)
        table[:count, column : (column := column + block.shape[1])] = block
    return table


def set_reader(name: str | None, space: Any, sizes: Sizes) -> Callable[[Any], dict[str, np.ndarray]]:
    (first, box), *others = set_boxes(name, space, sizes).items()
    fields, ends = fields_of(getattr(space, "feature_space", None)), spaces.Box(0, np.inf, (2,))

    def read_sequence(items: Any) -> dict[str, np.ndarray]:
        given = [
            (value_at(path, items) if space.stack or not path else [value_at(path, x) for x in items], field)
            for path, field in fields
        ]
        return {first: _table(first, box, given)}

    def read_graph(graph: Any) -> dict[str, np.ndarray]:
        (nodes, edges, links), ((second, edge_box),) = graph, others
        links = np.asarray([] if links is None else links).reshape(-1, 2)
        if links.size and not 0 <= links.min() <= links.max() < len(nodes):
            raise EnvFault(f"an edge of '{second}' to a node that is not there", "Count the nodes from 0.")
        features = [] if space.edge_space is None else [(edges, space.edge_space)]
        table = _table(second, edge_box, [(links, ends), *features])
        return {first: _table(first, box, [(nodes, space.node_space)]), second: table}

    def read(value: Any) -> dict[str, np.ndarray]:
        try:
            return read_graph(value) if others else read_sequence(value)
        except (TypeError, ValueError, LookupError):
            advice = f"That is not in its space, {space}. Change what the env returns, or its observation_space."
            raise EnvFault(f"an observation '{first}' of {brief(value)}", advice) from None

    return read


def mark_picked(actions: Any, key: str, sizes: dict[str, int], n_ordinary: int | None) -> None:
    """Settle how many actions pick an item, which is the size of that set, and note it in their space."""
    if not isinstance(actions, spaces.Discrete):
        raise ConfigError(f"action_items: an action that picks an item must be Discrete, and the env's is {actions}.")
    count = int(actions.n)
    size = sizes.get(key, count) if n_ordinary is None else count - n_ordinary
    if not 0 < size <= count:
        raise ConfigError(f"action_items: {count} actions can't pick from {size} items. Change max_items, or the env.")
    sizes[key] = size
    vars(actions).update(picks=key, n_ordinary=count - size)
