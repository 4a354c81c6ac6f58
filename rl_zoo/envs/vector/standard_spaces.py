"""Between an env's spaces and those that SB3 reads, in which nothing is nested and discrete values count from 0."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.core.errors import ConfigError, brief
from rl_zoo.core.spaces import Path, children_of, is_integer_box, is_nested, is_set, leaves_of, name_of
from rl_zoo.envs.vector.action_parts import ActionParts
from rl_zoo.envs.vector.mistakes import EnvFault
from rl_zoo.envs.vector.rescaling import Rescaling, rescaling_of
from rl_zoo.envs.vector.sets import Sizes, set_boxes, set_reader

Space = spaces.Space[Any]

_FIX = "Change what the env returns, or its observation_space."


def standard_space(space: Space, widens_float16: bool = False, sizes: Sizes | None = None) -> Space:
    """The observation space itself, if SB3 can read it as it is. A nested one becomes a Dict of one level."""
    leaves = leaves_of(space)
    parts: dict[Any, Space] = {}
    for name, part in leaves.items():
        if part.shape is None and not is_set(part):
            raise ConfigError(
                f"A network can't read the env's observation{f' {name!r}' if name else ''}, which is a "
                f"{type(part).__name__} space. Add an env_wrapper that drops it, or turns it into numbers."
            )
        parts.update(
            set_boxes(name, part, sizes or {}) if is_set(part) else {name: _standard_part(part, widens_float16)}
        )
    if None in parts:
        return parts[None]
    children = children_of(space)
    is_same = parts.keys() == children.keys() and all(part is children[key] for key, part in parts.items())
    return space if is_same else spaces.Dict(list(parts.items()))


def _standard_part(space: Space, widens_float16: bool = False) -> Space:
    if widens_float16 and isinstance(space, spaces.Box) and space.dtype == np.float16:
        return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32), space.shape)
    if isinstance(space, spaces.Discrete) and space.start:
        return spaces.Discrete(int(space.n))
    if isinstance(space, spaces.MultiDiscrete) and (space.start.any() or space.nvec.ndim != 1):
        return spaces.MultiDiscrete(space.nvec.ravel())
    return space


def standard_action_space(space: Space, discrete_integers: bool = True) -> Space:
    """Always a new object: the agent explores with its generator, which the env must not be able to seed.

    :param discrete_integers: False leaves a Box of integers as it is, for an agent that was trained on it so
    """
    if is_nested(space) or (discrete_integers and is_integer_box(space)):
        return ActionParts(space).agent_space()
    if isinstance(space, spaces.MultiBinary) and not isinstance(space.n, int):
        return spaces.MultiBinary(math.prod(space.shape))
    own = copy.copy(_standard_part(space))
    own._np_random = copy.deepcopy(own._np_random)
    return own


def action_converter(space: Space, discrete_integers: bool = True) -> Callable[[Any], Any] | None:
    """From the agent's action to the env's. None if they are the same."""
    if is_nested(space) or (discrete_integers and is_integer_box(space)):
        return ActionParts(space)
    if _standard_part(space) is space and standard_action_space(space, discrete_integers) == space:
        return None
    start = getattr(space, "start", 0)
    return lambda action: (np.reshape(action, space.shape or ()) + start).astype(space.dtype)[()]


def agent_actions(space: Space, rescale: bool, discrete_integers: bool) -> tuple[Space, Callable[[Any], Any] | None]:
    """The agent's action space, and the converter to the env's."""
    standard, convert = standard_action_space(space, discrete_integers), action_converter(space, discrete_integers)
    rescaling = rescaling_of(standard) if rescale else None
    return (rescaling.agent_space, rescaling.before(convert)) if rescaling else (standard, convert)


def agent_action_of(action: Any, space: Space, rescaling: Rescaling | None, discrete_integers: bool) -> np.ndarray:
    """The inverse of the converter of `agent_actions`, as a flat array of floats."""
    if is_nested(space) or (discrete_integers and is_integer_box(space)):
        row = ActionParts(space).join(action)
    else:
        row = np.asarray(action, np.float32) - getattr(space, "start", 0)
    return np.ravel(rescaling.to_agent(row) if rescaling else row).astype(np.float32)


def _as_array(value: Any, space: Space, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
        array = array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError):
        raise EnvFault(
            f"{name} that is no array of numbers, {brief(value)},", f"Its space is {space}. {_FIX}"
        ) from None
    shape = space.shape or ()
    if [side for side in array.shape if side != 1] != [side for side in shape if side != 1]:
        raise EnvFault(f"{name} of shape {array.shape}", f"Its space has shape {shape}. {_FIX}")
    return array.reshape(shape)


def _checked(value: Any, space: Any, name: str) -> np.ndarray:
    array = _as_array(value, space, name)
    if space.dtype.kind == "f":
        return array
    with np.errstate(invalid="ignore"):
        whole = array.astype(space.dtype)
    # A picture of 0 to 255 loses nothing that matters with its fractions. One of 0 to 1 would turn black.
    is_kept = whole == (np.trunc(array) if is_image_space(space) and array.max() > 1 else array)
    if not isinstance(space, spaces.Box):
        whole = whole - getattr(space, "start", 0)
        sizes = 2 if isinstance(space, spaces.MultiBinary) else space.nvec if space.shape else space.n
        is_kept &= (whole >= 0) & (whole < sizes)
    if not is_kept.all():
        shown = array.tolist() if array.size <= 12 else f"that holds {array[~is_kept][0]}"
        raise EnvFault(f"{name} {shown}", f"That is not in its space, {space}. {_FIX}")
    return whole.ravel() if isinstance(space, spaces.MultiDiscrete) else whole


def _part_reader(space: Any, name: str) -> Callable[[Any], Any]:
    if isinstance(space, spaces.Discrete):
        start, n = int(space.start), int(space.n)

        def read_number(value: Any) -> Any:
            is_right = type(value) in (int, np.int64) and 0 <= value - start < n
            return value - start if is_right else _checked(value, space, name)[()]

        return read_number
    shape = space.shape
    dtypes = {space.dtype, *map(np.dtype, "fd" if space.dtype.kind == "f" else "")} if type(space) is spaces.Box else ()

    def read_array(value: Any) -> Any:
        is_right = type(value) is np.ndarray and value.shape == shape and value.dtype in dtypes
        return value if is_right else _checked(value, space, name)

    return read_array


def _nested_reader(space: Space, path: Path, sizes: Sizes) -> Callable[[Any], dict[str, Any]]:
    children, subject = children_of(space), f"an observation '{name_of(path)}'" if path else "an observation"
    # For each child: its key, its name if it is a plain space, and its reader.
    readers: list[tuple[Any, str | None, Callable[[Any], Any]]] = []
    for key, part in children.items():
        name = name_of((*path, key))
        if is_nested(part):
            readers.append((key, None, _nested_reader(part, (*path, key), sizes)))
        elif is_set(part):
            readers.append((key, None, set_reader(name, part, sizes)))
        else:
            readers.append((key, name, _part_reader(part, f"an observation '{name}'")))

    def check_keys(value: Any) -> None:
        if not hasattr(value, "keys") or children.keys() - value.keys():
            found = f"with the keys {list(value)}" if hasattr(value, "keys") else "that is no dict"
            raise EnvFault(f"{subject} {found}", f"Its space has the keys {list(children)}. {_FIX}")

    def check_length(value: Any) -> None:
        is_sequence = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)
        if not is_sequence or len(value) != len(children):
            found = f"of length {len(value)}" if is_sequence else "that is no tuple"
            raise EnvFault(f"{subject} {found}", f"Its space is a Tuple of length {len(children)}. {_FIX}")

    check = check_keys if isinstance(space, spaces.Dict) else check_length

    def read(value: Any) -> dict[str, Any]:
        check(value)
        parts: dict[str, Any] = {}
        for key, name, read_child in readers:
            if name is None:
                parts |= read_child(value[key])
            else:
                parts[name] = read_child(value[key])
        return parts

    return read


def observation_reader(space: Space, sizes: Sizes | None = None) -> Callable[[Any], Any]:
    """From the env's observation to the agent's. It raises EnvFault for one that the network would misread."""
    if is_set(space):
        return set_reader(None, space, sizes or {})
    return _nested_reader(space, (), sizes or {}) if is_nested(space) else _part_reader(space, "an observation")


def key_order(space: Space) -> list[str]:
    """The keys of a nested space, in the order in which a network or a wrapper joins their values."""
    parts = children_of(space).items()
    return [path for key, part in parts for path in (str(key), *(f"{key}/{inner}" for inner in key_order(part)))]


def in_key_order(space: Space, order: Sequence[str]) -> Space:
    """The space itself, unless a Dict in it has the keys of `order` in another order.

    :param order: the `key_order` of such a space, or of its `standard_space`
    """
    children = children_of(space)
    places = {key: [i for i, path in enumerate(order) if f"{path}/".startswith(f"{key}/")] for key in children}
    if not children or not all(places.values()) or len(set().union(*places.values())) < len(order):
        return space
    parts = {}
    for key in sorted(children, key=lambda key: order.index(str(key)) if str(key) in order else places[key][0]):
        inner = [path.removeprefix(f"{key}/") for path in order if path.startswith(f"{key}/")]
        parts[key] = in_key_order(children[key], inner)
    if isinstance(space, spaces.Tuple):
        ordered: Space = spaces.Tuple(parts[index] for index in children)
    else:
        ordered = spaces.Dict(list(parts.items()))
    return space if key_order(ordered) == key_order(space) else ordered
