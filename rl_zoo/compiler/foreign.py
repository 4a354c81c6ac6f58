"""An operation that has no rule. Torch runs it within the program, on the program's memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from rl_zoo.engine.programs.program import Program, python_call


def binder(
    operation: Any, arguments: Any, written: Sequence[Tensor], on_bind: Callable[[], None]
) -> Callable[..., Program]:
    """For a call whose inputs are the tensors among the arguments. Its results are those written, and then the new."""
    given = [part for part in tree_leaves(arguments) if isinstance(part, Tensor)]
    places = [next(k for k, tensor in enumerate(given) if tensor is target) for target in written]
    shapes = [part.shape for part in given]
    blanks = tree_map(lambda x: Tensor if isinstance(x, Tensor) else x, arguments)

    def bind(*memories: np.ndarray) -> Program:
        on_bind()
        flat = list(map(torch.from_numpy, memories))

        def run() -> None:
            inputs = [part[: math.prod(shape)].view(shape) for part, shape in zip(flat, shapes, strict=False)]
            queue = iter(inputs := [part.clone() if k in places else part for k, part in enumerate(inputs)])
            args, kwargs = tree_map(lambda value: next(queue) if value is Tensor else value, blanks)
            results = tree_leaves(operation(*args, **kwargs))
            new = [x for x in results if x is not None and all(x is not y for y in inputs)]
            for target, result in zip(flat[len(shapes) :], [*(inputs[k] for k in places), *new], strict=True):
                target.copy_(result.reshape(-1))

        return python_call(run)

    return bind
