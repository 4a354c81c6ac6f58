"""What a layer is: three kernels, which work on one row of a network's table."""

from dataclasses import dataclass
from typing import Annotated, Any

import numba
import numpy as np

from rl_zoo.engine.jit import Kernel

_ADDRESSES = (
    "x", "y", "grad_x", "grad_y", "weight", "bias", "grad_weight", "grad_bias",
    "scratch",  # What the forward pass leaves for the backward pass.
    "state", "mean", "variance",  # What a layer keeps between calls, or shares with another.
)  # fmt: skip
_SIZES = (
    "n_in", "n_out",  # The width of a row of x, and of y.
    "repeat",  # The rows that each sample has, as when it is a sequence.
    "option", "start_in", "start_out", "count",
)  # fmt: skip
ROW = np.dtype([*((name, np.int64) for name in (*_ADDRESSES, *_SIZES)), *((name, np.float32) for name in "abcd")])
# Each layer says what `option` and its settings `a` to `d` mean.
Row = Annotated[Any, numba.from_dtype(ROW)]
Pass = Kernel[[Any, int], None]


@dataclass(frozen=True)
class Layer:
    """Each kernel takes the layer's row and the number of samples. They run in this order.

    :param forward: sets y from x
    :param input_gradient: sets grad_x from grad_y
    :param weight_gradient: sets grad_weight and grad_bias from grad_y
    :param in_place: whether `input_gradient` turns grad_y itself into the gradient at x
    :param scratch: the room that it needs, in multiples of y's width: for each row, and once
    """

    forward: Pass | None
    input_gradient: Pass
    weight_gradient: Pass | None = None
    in_place: bool = False
    scratch: tuple[int, int] = (0, 0)

    def kernels(self) -> list[Pass]:
        return list(filter(None, (self.forward, self.input_gradient, self.weight_gradient)))
