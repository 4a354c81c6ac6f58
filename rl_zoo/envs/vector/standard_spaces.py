"""Between an env's spaces and those that SB3 reads, in which discrete values are flat and count from 0."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.core.errors import brief
from rl_zoo.envs.vector.mistakes import EnvFault

Space = spaces.Space[Any]

_FIX = "Change what the env returns, or its observation_space."


def standard_space(space: Space) -> Space:
    """The space itself, if SB3 can read it as it is."""
    if isinstance(space, spaces.Dict):
        parts = [(key, standard_space(part)) for key, part in space.items()]
        return space if all(part is space[key] for key, part in parts) else spaces.Dict(parts)
    if isinstance(space, spaces.Discrete) and space.start:
        return spaces.Discrete(int(space.n))
    if isinstance(space, spaces.MultiDiscrete) and (space.start.any() or space.nvec.ndim != 1):
        return spaces.MultiDiscrete(space.nvec.ravel())
    return space


def standard_action_space(space: Space) -> Space:
    """Always a new object: the agent explores with its generator, which the env must not be able to seed."""
    if isinstance(space, spaces.MultiBinary) and not isinstance(space.n, int):
        return spaces.MultiBinary(math.prod(space.shape))
    own = copy.copy(standard_space(space))
    own._np_random = copy.deepcopy(own._np_random)
    return own


def action_converter(space: Space) -> Callable[[Any], Any] | None:
    """From the agent's action to the env's. None if they are the same."""
    if standard_space(space) is space and standard_action_space(space) == space:
        return None
    start = getattr(space, "start", 0)
    return lambda action: (np.reshape(action, space.shape or ()) + start).astype(space.dtype)[()]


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


def observation_reader(space: Space) -> Callable[[Any], Any]:
    """From the env's observation to the agent's. It raises EnvFault for one that the network would misread."""
    if isinstance(space, spaces.Tuple):
        return lambda observation: observation
    if not isinstance(space, spaces.Dict):
        return _part_reader(space, "an observation")
    readers = {key: _part_reader(part, f"an observation '{key}'") for key, part in space.items()}

    def read(observation: Any) -> dict[str, Any]:
        if not hasattr(observation, "keys") or readers.keys() - observation.keys():
            found = f"with the keys {list(observation)}" if hasattr(observation, "keys") else "that is no dict"
            raise EnvFault(f"an observation {found}", f"Its space has the keys {list(readers)}. {_FIX}")
        return {key: read_part(observation[key]) for key, read_part in readers.items()}

    return read


def key_order(space: Space) -> list[str]:
    """The keys of a Dict space, in the order in which a network or a wrapper joins their values."""
    parts = space.items() if isinstance(space, spaces.Dict) else ()
    return [path for key, part in parts for path in (str(key), *(f"{key}/{inner}" for inner in key_order(part)))]


def in_key_order(space: Space, order: Sequence[str]) -> Space:
    """The space itself, unless it has the keys of `order` in another order."""
    if (
        not isinstance(space, spaces.Dict)
        or key_order(space) == list(order)
        or sorted(key_order(space)) != sorted(order)
    ):
        return space
    inner = {key: [path.removeprefix(f"{key}/") for path in order if path.startswith(f"{key}/")] for key in space}
    keys = sorted(space, key=lambda key: order.index(str(key)))
    return spaces.Dict([(key, in_key_order(space[key], inner[key])) for key in keys])
