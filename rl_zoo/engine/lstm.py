"""The recurrent half of an LSTM (Hochreiter and Schmidhuber 1997), with torch's order of gates.

The rows are the steps of sequences laid end to end, with no padding. Each product takes one step of all the sequences.
`sgemm` is the address of BLAS's routine, or 0.
"""

import numpy as np

from rl_zoo.engine.jit import F, Matrix, Vector, inline, inner_kernel
from rl_zoo.engine.linalg.matmul import matmul, transposed


@inline
def _tanh(x: F) -> F:
    """A rational function within 4e-7 of tanh, which vectorises. The coefficients are those of the Eigen library."""
    x = F(7.90531110763549805) if x > F(7.90531110763549805) else x
    x = F(-7.90531110763549805) if x < F(-7.90531110763549805) else x
    s = x * x
    p = (F(-2.76076847742355e-16) * s + F(2.00018790482477e-13)) * s + F(-8.60467152213735e-11)
    p = ((p * s + F(5.12229709037114e-08)) * s + F(1.48572235717979e-05)) * s + F(6.37261928875436e-04)
    q = ((F(1.19825839466702e-06) * s + F(1.18534705686654e-04)) * s + F(2.26843463243900e-03)) * s
    return x * (p * s + F(4.89352455891786e-03)) / (q + F(4.89352518554385e-03))


@inner_kernel
def _copy(source: Vector, target: Vector) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@inner_kernel
def _step(x: Vector, recurrent: Vector, cell_before: Vector, gates: Vector, hidden: Vector, cell: Vector) -> None:
    size = len(cell)
    for k in range(4 * size):
        # The third gate is a tanh, and a sigmoid is a tanh at half the scale.
        scale = F(1) if (k >= 2 * size) & (k < 3 * size) else F(0.5)
        gates[k] = F(1) - scale + scale * _tanh(scale * (x[k] + recurrent[k]))
    kept, new, shown = gates[size:], gates[2 * size :], gates[3 * size :]
    for j in range(size):
        cell[j] = kept[j] * cell_before[j] + gates[j] * new[j]
    for j in range(size):
        hidden[j] = shown[j] * _tanh(cell[j])


@inner_kernel
def forward(
    sgemm: int, x: Matrix, begins: Vector, first_hidden: Matrix, first_cells: Matrix, weight: Matrix,
    hidden: Matrix, cells: Matrix, gates: Matrix, hidden_before: Matrix, cells_before: Matrix,
) -> None:  # fmt: skip
    """Fill the last five.

    :param x: what the inputs and the biases add to the gates
    :param begins: whether each row begins a sequence, from its row of `first_hidden` and `first_cells`
    """
    (n, size), count = hidden.shape, 0
    going, every = np.empty(n, np.int64), np.empty(1, np.int64)
    every[0] = 0
    for row in range(n):
        if row == 0 or begins[row]:
            _copy(first_hidden[row], hidden_before[row])
            _copy(first_cells[row], cells_before[row])
            going[count], count = row, count + 1
    is_one_step, before, recurrent = count == n, np.empty((count, size), F), np.empty((count, 4 * size), F)
    # Otherwise each product would transpose it again.
    flipped = weight if is_one_step else np.empty((size, 4 * size), F)
    if not is_one_step:
        transposed(weight, flipped)
    while count:
        for place in range(count):
            _copy(hidden_before[going[place]], before[place])
        matmul(sgemm, before[:count], False, flipped, is_one_step, recurrent[:count], every)
        n_going = 0
        for place in range(count):
            row = going[place]
            _step(x[row], recurrent[place], cells_before[row], gates[row], hidden[row], cells[row])
            if row + 1 < n and not begins[row + 1]:
                _copy(hidden[row], hidden_before[row + 1])
                _copy(cells[row], cells_before[row + 1])
                going[n_going], n_going = row + 1, n_going + 1
        count = n_going


@inner_kernel
def _step_back(
    gates: Vector, cell: Vector, cell_before: Vector, grad_hidden: Vector, grad_cell: Vector, out: Vector
) -> None:
    """Fill `out`, the gradient at the gates, and turn the gradient at the cell state into that at the one before."""
    size = len(cell)
    kept, new, shown = gates[size:], gates[2 * size :], gates[3 * size :]
    grad_kept, grad_new, grad_shown = out[size:], out[2 * size :], out[3 * size :]
    for j in range(size):
        squashed = _tanh(cell[j])
        grad_shown[j] = grad_hidden[j] * squashed * shown[j] * (F(1) - shown[j])
        grad_cell[j] += grad_hidden[j] * shown[j] * (F(1) - squashed * squashed)
    for j in range(size):
        out[j] = grad_cell[j] * new[j] * gates[j] * (F(1) - gates[j])
        grad_new[j] = grad_cell[j] * gates[j] * (F(1) - new[j] * new[j])
    for j in range(size):
        grad_kept[j] = grad_cell[j] * cell_before[j] * kept[j] * (F(1) - kept[j])
        grad_cell[j] *= kept[j]


@inner_kernel
def backward(
    sgemm: int, grad_hidden: Matrix, begins: Vector, weight: Matrix, cells: Matrix, gates: Matrix, cells_before: Matrix,
    grad_x: Matrix,
) -> None:  # fmt: skip
    """Backpropagation through time, from the last step of each sequence."""
    (n, size), count = cells.shape, 0
    going, every = np.empty(n, np.int64), np.empty(1, np.int64)
    every[0] = 0
    for row in range(n):
        if row + 1 == n or begins[row + 1]:
            going[count], count = row, count + 1
    # For each sequence that is still going: the gradients at its hidden state, its cell state and its gates.
    at_hidden, at_cell, at_gates = (
        np.empty((count, size), F),
        np.empty((count, size), F),
        np.empty((count, 4 * size), F),
    )
    for place in range(count):
        for j in range(size):
            at_hidden[place, j] = at_cell[place, j] = 0
    while count:
        n_going = 0
        for place in range(count):
            row = going[place]
            for j in range(size):
                at_hidden[place, j] += grad_hidden[row, j]
            _step_back(gates[row], cells[row], cells_before[row], at_hidden[place], at_cell[place], grad_x[row])
            if row > 0 and not begins[row]:
                _copy(grad_x[row], at_gates[n_going])
                _copy(at_cell[place], at_cell[n_going])
                going[n_going], n_going = row - 1, n_going + 1
        count = n_going
        if count:
            matmul(sgemm, at_gates[:count], False, weight, False, at_hidden[:count], every)
