"""The interface of a batch: one object of the user's that has a slot for each of its sub-envs or agents."""

import contextlib
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import iterate

from rl_zoo.core.errors import brief
from rl_zoo.envs.vector.base import VecOptions
from rl_zoo.envs.vector.mistakes import EnvFault

Info = dict[str, Any]

# EnvPool and ALE keep a seed, plus the number of a sub-env, in 31 bits.
SEEDS = 2**31 - 2**16


class Start(NamedTuple):
    observation: Any
    info: Info


class Outcome(NamedTuple):
    """One slot's step. Where an episode ends, the observation and the info are that episode's last."""

    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Info
    # False for a lost Atari life, after which the score goes on.
    ends_game: bool = True
    # The env's own reward, where the learner's has been clipped or scaled.
    score: float | None = None


# By slot: the step of each one that was in an episode, and the episodes that begin now.
Stepped = tuple[dict[int, Outcome], dict[int, Start]]


class EnvBatch:
    """A slot whose episode has ended is idle until its next Start. At least one slot is always in an episode.

    :param remake: makes the env again, with a seed
    :param seed: the one that it was made with
    """

    size: int
    # Those of one slot.
    observation_space: Space[Any]
    action_space: Space[Any]
    may_idle = False
    # Whether a larger n_envs is reached with more of them.
    is_repeatable = False
    is_seeded_when_made = False
    # The attributes that a resume point holds beside the env.
    saved: tuple[str, ...] = ()

    def __init__(self, env: Any, remake: Callable[[int], Any], seed: int, options: VecOptions) -> None:
        self.env, self.remake, self.seed, self.options = env, remake, seed, options
        self.inspect()

    def inspect(self) -> None:
        """Set the size and the spaces. Raise BadValue for an env that can't be used."""
        raise NotImplementedError

    def reset(self, seed: int | None, options: Info | None) -> dict[int, Start]:
        raise NotImplementedError

    def step(self, actions: list[Any]) -> Stepped:
        """:param actions: one for each slot, idle or not"""
        raise NotImplementedError

    def images(self) -> list[Any]:
        return [self.env.render()]

    def _owner(self, name: str) -> Any:
        return next((layer for layer in parts_inside(self.env) if hasattr(layer, name)), self.env)

    def get_attr(self, name: str, slots: list[int]) -> list[Any]:
        return [getattr(self._owner(name), name)] * len(slots)

    def set_attr(self, name: str, value: Any, slots: list[int]) -> None:
        setattr(self._owner(name), name, value)

    def has_attr(self, name: str) -> bool:
        return hasattr(self._owner(name), name)

    def is_in_sub_envs(self, name: str) -> bool:
        """Whether each of its sub-envs, or a wrapper of each, has this attribute."""
        return False

    def call(self, name: str, slots: list[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        return [getattr(self._owner(name), name)(*args, **kwargs)] * len(slots)

    def masks(self) -> list[Any]:
        """From the env's `action_masks` method, one for each slot."""
        return list(np.reshape(self.call("action_masks", [0])[0], (self.size, -1)))


def parts_inside(env: Any) -> list[Any]:
    """An env of any kind, and then all that it wraps or holds in this process."""
    attributes = getattr(env, "__dict__", {})
    inner = [attributes.get(name) for name in ("env", "venv", "aec_env")]
    inner += attributes["envs"] if isinstance(attributes.get("envs"), list) else []
    return [env, *(part for held in inner if hasattr(held, "step") for part in parts_inside(held))]


def unpacked(result: Any, names: str) -> Any:
    """What a step returned, if it has a value for each of the comma-separated names."""
    if not isinstance(result, tuple | list) or len(result) != names.count(",") + 1:
        raise EnvFault(f"{brief(result)} from step()", f"It must return: {names}.")
    return result


def split_observations(batched_space: Space[Any], observations: Any, size: int) -> list[Any]:
    """Copies, as an env may write its next observations into the same array."""
    with contextlib.suppress(TypeError, ValueError, LookupError):
        if len(rows := list(iterate(batched_space, deepcopy(observations)))) == size:
            return rows
    raise EnvFault(f"the observations {brief(observations)}", f"They need a row for each of its {size} envs.")


def split_numbers(values: Any, kind: type, size: int, name: str) -> list[Any]:
    with contextlib.suppress(TypeError, ValueError):
        return list(np.asarray(values, kind).reshape(size).tolist())
    raise EnvFault(f"the {name} {brief(values)}", f"It must give one for each of its {size} envs.")


def as_starts(slots: Iterable[int], observations: list[Any], infos: list[Info]) -> dict[int, Start]:
    return {slot: Start(observations[slot], infos[slot]) for slot in slots}
