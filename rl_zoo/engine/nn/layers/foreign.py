"""A layer that the kernels hand back to Python.

`state` is the address of a Callback, which takes the pass, the number of samples, and the addresses to read and write.
"""

from rl_zoo.engine.jit import inner_kernel
from rl_zoo.engine.nn.layers.base import Layer, Row
from rl_zoo.engine.programs.callbacks import CallbackFailed, call_back

FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = range(3)


@inner_kernel
def forward(row: Row, n: int) -> None:
    if not call_back(row.state, FORWARD, n, row.x, row.y):
        raise CallbackFailed


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    if not call_back(row.state, INPUT_GRADIENT, n, row.grad_y, row.grad_x):
        raise CallbackFailed


@inner_kernel
def weight_gradient(row: Row, n: int) -> None:
    if not call_back(row.state, WEIGHT_GRADIENT, n, row.grad_y, 0):
        raise CallbackFailed


FOREIGN = Layer(forward, input_gradient, weight_gradient)
