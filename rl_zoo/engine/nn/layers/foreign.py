"""A layer that the kernels hand back to Python. `state` is the address of a `Callback`."""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rl_zoo.engine.jit import inner_kernel
from rl_zoo.engine.nn.layers.base import Layer, Row

FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = range(3)
# Takes the pass, the number of samples, and the addresses that it reads and writes. Returns whether it failed.
Callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)


class CallbackFailed(Exception):
    """Whoever owns the callback has the real exception."""


@intrinsic
def _call(typing_context: Any, address: Any, which: Any, n: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type] * 4)
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.int64(*[types.int64] * 5), generate


@inner_kernel
def forward(row: Row, n: int) -> None:
    if _call(row.state, FORWARD, n, row.x, row.y):
        raise CallbackFailed


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    if _call(row.state, INPUT_GRADIENT, n, row.grad_y, row.grad_x):
        raise CallbackFailed


@inner_kernel
def weight_gradient(row: Row, n: int) -> None:
    if _call(row.state, WEIGHT_GRADIENT, n, row.grad_y, 0):
        raise CallbackFailed


FOREIGN = Layer(forward, input_gradient, weight_gradient)
