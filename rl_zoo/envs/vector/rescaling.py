"""Continuous actions that run from -1 to 1 for the agent, and over their declared bounds for the env."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_zoo.core.spaces import choices_of, mixed_box, scalable_values


class Rescaling:
    """The map between the two. Choices, and values with no finite bounds, stay as they are."""

    def __init__(self, space: spaces.Box) -> None:
        self.low, self.high, choices = space.low, space.high, choices_of(space)
        low, high = space.low.astype(float), space.high.astype(float)
        scaled = scalable_values(space)
        start, end = np.where(scaled, low, -1), np.where(scaled, high, 1)
        self.centre, self.radius = (start + end) / 2, (end - start) / 2
        low, high = np.where(scaled, -1, low).astype(np.float32), np.where(scaled, 1, high).astype(np.float32)
        n = len(choices)
        self.agent_space = mixed_box(choices, low[n:], high[n:]) if choices else spaces.Box(low, high)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        # Rounding may carry a value just past its bound.
        values = (self.centre + self.radius * actions).astype(self.low.dtype)
        return np.asarray(np.minimum(np.maximum(values, self.low), self.high))

    def to_agent(self, actions: np.ndarray) -> np.ndarray:
        return np.asarray((actions - self.centre) / self.radius, np.float32)

    def before(self, convert: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
        return self.to_env if convert is None else lambda action: convert(self.to_env(action))


def rescaling_of(space: spaces.Space[Any]) -> Rescaling | None:
    """None where it would change nothing."""
    if not isinstance(space, spaces.Box) or space.dtype.kind != "f":
        return None
    rescaling = Rescaling(space)
    return rescaling if rescaling.centre.any() or (rescaling.radius != 1).any() else None
