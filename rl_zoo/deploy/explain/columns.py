"""Observations and actions as rows of named numbers, in the env's own units."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.core.errors import ZooError
from rl_zoo.core.spaces import children_of, choices_of, leaves_of, parts_of, set_role
from rl_zoo.envs.vector.masks import choice_counts
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.envs.vector.standard_spaces import agent_actions
from rl_zoo.envs.vector.view import below_view

# A larger part of an observation counts as one input, as does a picture or a set.
MAX_ENTRIES = 128


class Input(NamedTuple):
    name: str
    key: str | None
    # In the flattened part. None for all of it.
    entry: int | None
    # What the env adds to a discrete value, which the agent counts from 0.
    start: float = 0


def _names(env: VecEnv, attribute: str, sizes: dict[str | None, int], is_changed: bool) -> dict[str | None, list[str]]:
    """The env's own: a list, or for a Dict, a list for each key. Other entries are named by their place."""
    stem = attribute.removesuffix("_names")
    found = {key: [key or stem] if n == 1 else [f"{key or stem}[{k}]" for k in range(n)] for key, n in sizes.items()}
    if not env.has_attr(attribute):
        return found
    given = env.get_attr(attribute, 0)[0]
    for key, names in (given if isinstance(given, Mapping) else {None: given}).items():
        is_list = isinstance(names, Sequence | np.ndarray) and not isinstance(names, str)
        if is_list and len(names) == sizes.get(key) and not is_changed:
            found[key] = list(map(str, names))
        elif not is_changed:
            wanted = sizes.get(None, sizes)
            raise ZooError(f"The env's {attribute} must list a name for each entry ({wanted}), and is {given!r}.")
    return found


class Columns:
    """For the observations beneath normalising and stacking, and the actions that pass there."""

    def __init__(self, env: VecEnv) -> None:
        seen, base = below_view(env), base_of(env)
        facts, parts, bare = base.describe_env(), parts_of(seen.observation_space), getattr(base, "envs", [None])[0]
        self.space, self.declared = seen.action_space, facts["action_space"]
        self.picks = getattr(self.space, "picks", None)
        declared, sizes = leaves_of(facts["observation_space"]), {key: math.prod(x.shape) for key, x in parts.items()}
        # Names are for the bare env, whose entries a wrapper may have moved.
        is_changed = seen.observation_space != base.observation_space
        is_changed |= bare is not None and bare.unwrapped.observation_space != facts["observation_space"]
        names, self.inputs = _names(env, "observation_names", sizes, is_changed), list[Input]()
        for key, part in parts.items():
            if is_image_space(part) or set_role(part) or sizes[key] > MAX_ENTRIES:
                self.inputs.append(Input(key or "observation", key, None))
            else:
                starts = np.broadcast_to(np.ravel(getattr(declared.get(key), "start", 0)), sizes[key])
                self.inputs += [Input(name, key, k, starts[k]) for k, name in enumerate(names[key])]
        self.numbers = [part for part in self.inputs if part.entry is not None]

        is_direct, options = self.space == base.action_space, base.options
        self.declared = self.declared if is_direct else self.space
        self._convert = agent_actions(self.declared, options.rescale_actions and is_direct, options.discrete_integers)[
            1
        ]
        sizes = {key: math.prod(part.shape) for key, part in leaves_of(self.declared).items()}
        is_changed = bare is not None and bare.unwrapped.action_space.shape != self.declared.shape
        self.action_names = [name for part in _names(env, "action_names", sizes, is_changed).values() for name in part]
        self.is_choice = [x.dtype.kind != "f" for key, x in leaves_of(self.declared).items() for _ in range(sizes[key])]
        # The number of values of each of the agent's choices, which come before its continuous values.
        is_box = isinstance(self.space, spaces.Box)
        self.counts = list(choices_of(self.space)) if is_box else np.ravel(choice_counts(self.space)).tolist()

    def values(self, observations: Any) -> np.ndarray:
        """(batch, numbers)"""
        parts = {key: np.reshape(part, (len(part), -1)) for key, part in parts_of(observations).items()}
        columns = [parts[x.key][:, x.entry] + x.start for x in self.numbers]
        return np.stack(columns, axis=1).astype(float) if columns else np.zeros((len(next(iter(parts.values()))), 0))

    def in_env_units(self, action: Any) -> np.ndarray:
        """One of the agent's actions, as a row with an entry for each of `action_names`."""
        action = np.reshape(action, self.space.shape or ()).astype(self.space.dtype)
        return flat(self._convert(action) if self._convert else action, self.declared)


def flat(action: Any, space: Any) -> np.ndarray:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return np.concatenate([flat(action[key], part) for key, part in children_of(space).items()])
    return np.ravel(action).astype(float)
