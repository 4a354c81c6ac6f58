"""`count` columns of y, from `start_out` on, get a * x + b, of x's columns from `start_in` on.

One such layer is a slice or a scaling, and several with one y are a concatenation or a sum.
"""

from rl_zoo.engine.jit import F, inner_kernel
from rl_zoo.engine.nn.layers.base import Layer, Row
from rl_zoo.engine.pointers import floats

# `option` says what becomes of the columns that a pass writes.
STORE, ADD, CLEAR = range(3)


@inner_kernel
def _write(
    source: int, source_width: int, target: int, target_width: int, n_rows: int, count: int, mode: int, factor: F,
    shift: F,
) -> None:  # fmt: skip
    if count == source_width == target_width:
        n_rows, count = 1, n_rows * count
    for i in range(n_rows):
        x, y = floats(source + 4 * i * source_width), floats(target + 4 * i * target_width)
        if mode == STORE:
            for j in range(count):
                y[j] = factor * x[j] + shift
        elif mode == ADD:
            for j in range(count):
                y[j] += factor * x[j] + shift
        else:
            for j in range(count):
                y[j] = 0


@inner_kernel
def forward(row: Row, n: int) -> None:
    """With a `repeat` of 0 there is one row, whatever the batch."""
    x, y = row.x + 4 * row.start_in, row.y + 4 * row.start_out
    _write(x, row.n_in, y, row.n_out, n * row.repeat if row.repeat else 1, row.count, row.option, row.a, row.b)


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    grad_x, grad_y = row.grad_x + 4 * row.start_in, row.grad_y + 4 * row.start_out
    _write(grad_y, row.n_out, grad_x, row.n_in, n * row.repeat, row.count, row.option, row.a, F(0))


COLUMNS = Layer(forward, input_gradient)
