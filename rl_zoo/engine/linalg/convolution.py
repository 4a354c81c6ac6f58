"""The products of a convolution and of its gradients. A patch is never copied out: tables of offsets lead to it."""

from rl_zoo.engine.jit import F, Indices, Table, Vector, inner_kernel
from rl_zoo.engine.linalg.tiles import WIDTH, multiply_panel


@inner_kernel
def indexed_products(
    a: Vector, rows: Indices, inner: Indices, b: Vector, b_step: int, out: Vector, out_rows: Indices, width: int,
    mode: int, bias: Vector, floor: F, starts: Table,
) -> None:  # fmt: skip
    """`multiply_panel` for any width, once for each row of `starts`, which says where a, b and out begin."""
    for k in range(len(starts)):
        for column in range(0, width, WIDTH):
            multiply_panel(
                a[starts[k, 0] :], rows, inner, b[starts[k, 1] + column :], b_step, out[starts[k, 2] + column :],
                out_rows, min(WIDTH, width - column), mode, bias[column:], floor,
            )  # fmt: skip
