"""The check of each action mask that an agent is given."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import brief
from rl_zoo.envs.vector.mistakes import EnvFault

_NOTHING_ALLOWED = (
    "The agent would have to take a forbidden action. End the episode where no action is left, or allow one that waits."
)


def choice_counts(space: spaces.Space[Any]) -> np.ndarray:
    """How many values each entry of a discrete action can take."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    return np.full(space.shape or (), 2)


class MaskCheck:
    """Raises EnvFault for a mask that does not fit the agent's discrete action space, or that leaves it no action."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        counts = choice_counts(space).ravel()
        self.space, self.size, self.starts = space, int(counts.sum()), np.cumsum(counts) - counts

    def __call__(self, mask: object, index: int, *, is_last: bool = False) -> None:
        """:param is_last: whether it is that of an episode's last state, in which no action is taken"""
        try:
            array = np.asarray(mask)
        except ValueError:
            array = np.array(None)
        if array.dtype.kind not in "biuf":
            advice = "It must be one flat array of True and False. Join the masks of an action's parts."
            raise EnvFault(f"the action mask {brief(mask)}", advice, index)
        if array.size != self.size:
            raise EnvFault(f"an action mask of shape {array.shape}", self._size_advice(), index)
        # Logits of 0 and -inf, read as truth values, would allow just what they forbid.
        if array.dtype.kind != "b" and not array.min() >= 0:
            advice = "It must hold True or 1 for an action that is allowed, and False or 0 for any other."
            raise EnvFault(f"the action mask {brief(array.tolist())}", advice, index)
        if is_last:
            return
        if len(self.starts) == 1:
            if not np.count_nonzero(array):
                raise EnvFault("an action mask that allows nothing", _NOTHING_ALLOWED, index)
        elif not (allowed := np.logical_or.reduceat(array.ravel(), self.starts)).all():
            what = f"an action mask that allows nothing for entry {allowed.argmin()} of the action"
            raise EnvFault(what, _NOTHING_ALLOWED, index)

    def _size_advice(self) -> str:
        if isinstance(self.space, spaces.MultiBinary):
            each = f"two for each of the {math.prod(self.space.shape)} entries, which allow it to be 0 and to be 1"
        else:
            each = "one for each value of each entry" if self.space.shape else "one for each action"
        return f"{self.space} needs a mask of length {self.size}: {each}."
