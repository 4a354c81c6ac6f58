"""Choosing a batch of actions, as a program."""

from typing import NamedTuple

import numpy as np

from rl_zoo.engine.programs.program import Program


class Acting(NamedTuple):
    """The program gives `actions` for `inputs`. While `noise` is all zeros, those are the likeliest."""

    inputs: np.ndarray
    noise: np.ndarray
    program: Program
    actions: np.ndarray
