"""Treating Dict observations and plain ones alike, and saying what a space is."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import ConfigError

# The parts of an observation by their Dict key. Any other observation has the one key None.
Parts = dict[str | None, Any]


def parts_of(observation: Any) -> Parts:
    return dict(observation.items()) if isinstance(observation, dict | spaces.Dict) else {None: observation}


def map_parts(function: Callable[..., Any], *observations: Any) -> Any:
    """An observation whose every part is `function` of that part of each of `observations`."""
    first = observations[0]
    # Replay buffers call this at every step, and asking for an abstract class is slow.
    if type(first) is not np.ndarray and isinstance(first, Mapping):
        return {key: function(*(observation[key] for observation in observations)) for key in first}
    return function(*observations)


def describe_spaces(env: Any) -> dict[str, str]:
    """What must be the same in another env for a policy to fit it."""

    def describe(space: Any) -> str:
        if isinstance(space, spaces.Dict):
            return "Dict(" + ", ".join(f"{key}: {describe(part)}" for key, part in sorted(space.items())) + ")"
        return f"Box{space.shape}" if isinstance(space, spaces.Box) else str(space)

    return {"observations": describe(env.observation_space), "actions": describe(env.action_space)}


def check_same_spaces(expected: dict[str, str], env: Any, subject: str, env_name: str) -> None:
    for kind, found in describe_spaces(env).items():
        # Format 1 recorded a space's `start`, which now stays on the env's side.
        if re.sub(r", start=(\[.*?\]|-?\d+)", "", expected.get(kind, found)) != found:
            raise ConfigError(
                f"The spaces don't match: {subject} has {kind} {expected[kind]}, but {env_name} has {found}. "
                "Use an env and wrappers that give the same spaces."
            )
