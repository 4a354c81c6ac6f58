"""Treating nested spaces and plain ones alike, and saying what a space is."""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import BadValue, ConfigError, did_you_mean

# The parts of an observation by their Dict key. Any other observation has the one key None.
Parts = dict[str | None, Any]
# The keys and indices that lead to a part of a nested space.
Path = tuple[Any, ...]
# Envs write a missing bound as infinity, or as the largest float.
UNBOUNDED = 1e30
AS_CONTINUOUS = (
    "To have them chosen as continuous values and rounded, add: env_wrapper: rl_zoo.wrappers.ContinuousActions"
)
BOUND_ACTIONS = (
    "SB3's algorithms need finite bounds. Declare them in the env's action_space, or add a wrapper with the limits "
    "that suit the env: env_wrapper: {rl_zoo.wrappers.ContinuousActions: {low: -10, high: 10}}"
)


def parts_of(observation: Any) -> Parts:
    return dict(observation.items()) if isinstance(observation, dict | spaces.Dict) else {None: observation}


def map_parts(function: Callable[..., Any], *observations: Any) -> Any:
    """An observation whose every part is `function` of that part of each of `observations`."""
    first = observations[0]
    # Replay buffers call this at every step, and asking for an abstract class is slow.
    if type(first) is not np.ndarray and isinstance(first, Mapping):
        return {key: function(*(observation[key] for observation in observations)) for key in first}
    return function(*observations)


def set_sizes(space: Any) -> dict[str, int]:
    """The most items of each set, in a space as the agent sees it."""
    return {key: part.shape[0] for key, part in parts_of(space).items() if key and set_role(part)}


def is_nested(space: Any) -> bool:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def is_set(space: object) -> bool:
    return isinstance(space, spaces.Sequence | spaces.Graph)


def set_role(space: object) -> str | None:
    """For the Box that holds a set: `items`, `nodes` or `edges`. Its first column says which rows are present."""
    return getattr(space, "set_role", None)


def is_integer_box(space: object) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind != "f"


def children_of(space: Any) -> dict[Any, Any]:
    """The spaces in a Dict by key, or in a Tuple by index. Any other space has none."""
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {}


def paths_of(space: Any) -> dict[Path, Any]:
    """The plain spaces at any depth."""
    if not is_nested(space):
        return {(): space}
    return {(key, *path): leaf for key, part in children_of(space).items() for path, leaf in paths_of(part).items()}


def value_at(path: Path, value: Any) -> Any:
    return functools.reduce(operator.getitem, path, value)


def name_of(path: Path) -> str:
    # Not a dot, which torch refuses in a module's name.
    return "/".join(map(str, path))


def leaves_of(space: Any) -> Parts:
    """The plain spaces at any depth, by names such as `arm/joints/0`. A plain space has the one key None."""
    paths = paths_of(space)
    leaves = {name_of(path) if path else None: leaf for path, leaf in paths.items()}
    if len(leaves) < len(paths):
        names = list(map(name_of, paths))
        raise ConfigError(f"Two parts of the env's space are both named '{max(names, key=names.count)}'. Rename one.")
    if not leaves:
        raise ConfigError(f"The env's space {space} has no parts. Give it at least one.")
    return leaves


def hidden_keys(space: Any, names: Sequence[str]) -> list[str]:
    """The keys of a flat Dict that `names` hide from an actor. A name may stand for all the keys nested under it."""
    if not isinstance(space, spaces.Dict):
        raise BadValue(f"it names keys of Dict or Tuple observations, and these are {type(space).__name__}. Remove it.")
    hidden: set[str] = set()
    for name in names:
        found = [name] if name in space.spaces else [key for key in space if key.startswith(f"{name}/")]
        if not found:
            raise BadValue(
                f"the observations have no key '{name}'.{did_you_mean(name, space)} They have: {', '.join(space)}."
            )
        hidden.update(found)
    if len(hidden) == len(space):
        raise BadValue("that leaves the actor nothing to see. Take a key out of it.")
    return sorted(hidden)


def mixed_box(n_choices: Sequence[int], low: np.ndarray, high: np.ndarray) -> spaces.Box:
    """Actions that are some choices, each of `n_choices` values, and then continuous values within these bounds."""
    counts = np.array(n_choices, np.float32)
    space = spaces.Box(np.concatenate([0 * counts, low]), np.concatenate([counts - 1, high]))
    # SB3 stores and clips only its own spaces. An attribute, unlike a subclass, puts no module of ours in a pickle.
    vars(space)["n_choices"] = tuple(n_choices)
    return space


def choices_of(space: Any) -> tuple[int, ...]:
    """The `n_choices` of a `mixed_box`. Any other space has none."""
    return tuple(getattr(space, "n_choices", ()))


def bounded_values(space: spaces.Box) -> np.ndarray:
    """A mask of the values that have both bounds."""
    return np.asarray((space.low.astype(float) > -UNBOUNDED) & (space.high.astype(float) < UNBOUNDED))


def scalable_values(space: spaces.Box) -> np.ndarray:
    """A mask of the values that range between two bounds, and are not choices."""
    mask = np.asarray(bounded_values(space) & (space.low < space.high))
    mask.flat[: len(choices_of(space))] = False
    return mask


def describe_spaces(env: Any) -> dict[str, str]:
    """What must be the same in another env for a policy to fit it."""

    def describe(space: Any) -> str:
        if isinstance(space, spaces.Dict):
            return "Dict(" + ", ".join(f"{key}: {describe(part)}" for key, part in sorted(space.items())) + ")"
        # A policy reads a set of any size, and picks from one.
        if role := set_role(space):
            return f"Set({role} of {space.shape[1] - 1})"
        if hasattr(space, "n_ordinary"):
            return f"Items({space.picks}, and {space.n_ordinary} more)"
        if choices := choices_of(space):
            return f"Mixed(choices={list(choices)}, continuous={space.shape[0] - len(choices)})"
        return f"Box{space.shape}" if isinstance(space, spaces.Box) else str(space)

    return {"observations": describe(env.observation_space), "actions": describe(env.action_space)}


def check_same_spaces(expected: dict[str, str], env: Any, subject: str, env_name: str) -> None:
    for kind, found in describe_spaces(env).items():
        # Format 1 recorded a space's `start`, which now stays on the env's side.
        if re.sub(r", start=(\[.*?\]|-?\d+)", "", expected.get(kind, found)) != found:
            is_discrete_now = kind == "actions" and expected[kind].startswith("Box") and "Discrete" in found
            raise ConfigError(
                f"The spaces don't match: {subject} has {kind} {expected[kind]}, but {env_name} has {found}. "
                "Use an env and wrappers that give the same spaces."
                + f" Actions in a Box of integers are discrete. {AS_CONTINUOUS}"
                * is_discrete_now
            )
