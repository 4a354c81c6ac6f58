"""The recurrent half of an LSTM (Hochreiter and Schmidhuber 1997), with torch's order of gates.

x holds what the inputs add to the four gates, and y the hidden state and then the cell state. The rows are the steps of
sequences laid end to end, with no padding, and each product takes one step of all the sequences at once.

Without `state`, each sample is a sequence that starts from zeros. With it, each row has a row there: whether it starts
a sequence, and if so from which hidden and cell state. `option` is the address of BLAS's sgemm, or 0.
"""

from rl_zoo.engine.jit import F, inline, inner_kernel
from rl_zoo.engine.linalg.matmul import matmul
from rl_zoo.engine.linalg.tiles import transpose
from rl_zoo.engine.nn.functions import tanh
from rl_zoo.engine.nn.layers.base import Layer, Row
from rl_zoo.engine.nn.layers.linear import sum_rows
from rl_zoo.engine.pointers import floats, indices, integers, matrix, vector

# Where the parts of `scratch` begin, in multiples of the hidden state of all rows. A step's gates and hidden states are
# those of the sequences that are still going, whose rows are listed last.
_GATES, _HIDDEN_BEFORE, _CELL_BEFORE, _STEP_GATES, _STEP_HIDDEN, _STEP_ROWS, _END = 0, 4, 5, 6, 10, 11, 14


@inline
def _starts(row: Row, index: int) -> bool:
    if row.state == 0:
        return index % row.repeat == 0
    return index == 0 or floats(row.state)[index * (row.n_out + 1)] > 0


@inner_kernel
def _copy(source: int, target: int, size: int) -> None:
    """From the address 0, it copies zeros."""
    for k in range(size):
        floats(target)[k] = floats(source)[k] if source else F(0)


@inner_kernel
def _step(row: Row, index: int, recurrent: int, gates_address: int, cell_address: int) -> None:
    size = row.n_out // 2
    x, from_hidden, bias = floats(row.x + 16 * index * size), floats(recurrent), floats(row.bias)
    gates, cell_before, y = floats(gates_address), floats(cell_address), floats(row.y + 8 * index * size)
    for k in range(4 * size):
        # The third gate is a tanh, and a sigmoid is a tanh at half the scale.
        scale = F(1) if (k >= 2 * size) & (k < 3 * size) else F(0.5)
        gates[k] = F(1) - scale + scale * tanh(scale * (x[k] + from_hidden[k] + bias[k]))
    for j in range(size):
        y[size + j] = gates[size + j] * cell_before[j] + gates[j] * gates[2 * size + j]
    for j in range(size):
        y[j] = gates[3 * size + j] * tanh(y[size + j])


@inner_kernel
def forward(row: Row, n: int) -> None:
    n_rows, size = n * row.repeat, row.n_out // 2
    block, width = 4 * n_rows * size, 4 * size
    hidden, cells = row.scratch + _HIDDEN_BEFORE * block, row.scratch + _CELL_BEFORE * block
    step_gates, step_hidden = row.scratch + _STEP_GATES * block, row.scratch + _STEP_HIDDEN * block
    going, count = integers((row.scratch + _STEP_ROWS * block + 7) & -8), 0
    for index in range(n_rows):
        if _starts(row, index):
            given = row.state + 4 * (index * (2 * size + 1) + 1)
            _copy(given if row.state else 0, hidden + index * width, size)
            _copy(given + width if row.state else 0, cells + index * width, size)
            going[count], count = index, count + 1
    weight, is_one_step = matrix(row.weight, 4 * size, size), count == n_rows
    if not is_one_step:
        # Otherwise each product would transpose it again.
        flipped = row.scratch + _END * block
        transpose(vector(row.weight, 4 * size * size), size, 4 * size, size, vector(flipped, 4 * size * size), 4 * size)
        weight = matrix(flipped, size, 4 * size)
    while count:
        for place in range(count):
            _copy(hidden + going[place] * width, step_hidden + place * width, size)
        before, out = matrix(step_hidden, count, size), matrix(step_gates, count, 4 * size)
        matmul(row.option, before, False, weight, is_one_step, out, indices(0, 0))
        n_going = 0
        for place in range(count):
            index = going[place]
            gates = row.scratch + _GATES * block + 4 * index * width
            _step(row, index, step_gates + 4 * place * width, gates, cells + index * width)
            if index + 1 < n_rows and not _starts(row, index + 1):
                _copy(row.y + 2 * index * width, hidden + (index + 1) * width, size)
                _copy(row.y + (2 * index + 1) * width, cells + (index + 1) * width, size)
                going[n_going], n_going = index + 1, n_going + 1
        count = n_going


@inner_kernel
def _step_back(row: Row, index: int, gates_address: int, cell_address: int) -> None:
    """Set a row of grad_x, and turn the gradient at its cell state into that at the one before."""
    size = row.n_out // 2
    gates, cell_before, y = floats(gates_address), floats(cell_address), floats(row.y + 8 * index * size)
    grad_gates, grad_y = floats(row.grad_x + 16 * index * size), floats(row.grad_y + 8 * index * size)
    for j in range(size):
        shown, squashed = gates[3 * size + j], tanh(y[size + j])
        grad_gates[3 * size + j] = grad_y[j] * squashed * shown * (F(1) - shown)
        grad_y[size + j] += grad_y[j] * shown * (F(1) - squashed * squashed)
    for j in range(size):
        taken, new, grad_cell = gates[j], gates[2 * size + j], grad_y[size + j]
        grad_gates[j] = grad_cell * new * taken * (F(1) - taken)
        grad_gates[2 * size + j] = grad_cell * taken * (F(1) - new * new)
    for j in range(size):
        kept, grad_cell = gates[size + j], grad_y[size + j]
        grad_gates[size + j] = grad_cell * cell_before[j] * kept * (F(1) - kept)
        grad_y[size + j] = grad_cell * kept


@inner_kernel
def input_gradient(row: Row, n: int) -> None:
    """Backpropagation through time, from the last step of each sequence. It adds to grad_y on the way."""
    n_rows, size = n * row.repeat, row.n_out // 2
    block, width = 4 * n_rows * size, 4 * size
    cells, step_gates = row.scratch + _CELL_BEFORE * block, row.scratch + _STEP_GATES * block
    step_hidden, grad_y = row.scratch + _STEP_HIDDEN * block, floats(row.grad_y)
    going, count = integers((row.scratch + _STEP_ROWS * block + 7) & -8), 0
    for index in range(n_rows):
        if index + 1 == n_rows or _starts(row, index + 1):
            going[count], count = index, count + 1
    while count:
        n_going = 0
        for place in range(count):
            index = going[place]
            _step_back(row, index, row.scratch + _GATES * block + 4 * index * width, cells + index * width)
            if not _starts(row, index):
                _copy(row.grad_x + 4 * index * width, step_gates + 4 * n_going * width, 4 * size)
                going[n_going], n_going = index - 1, n_going + 1
        count = n_going
        if count:
            grad_gates, out = matrix(step_gates, count, 4 * size), matrix(step_hidden, count, size)
            matmul(row.option, grad_gates, False, matrix(row.weight, 4 * size, size), False, out, indices(0, 0))
        for place in range(count):
            start = 2 * going[place] * size
            for j in range(size):
                grad_y[start + j] += floats(step_hidden)[place * size + j]
                grad_y[start + size + j] += grad_y[start + 3 * size + j]


@inner_kernel
def weight_gradient(row: Row, n: int) -> None:
    """From grad_x, which is always wanted too, as x comes from a linear layer."""
    n_rows, size = n * row.repeat, row.n_out // 2
    grad_gates = matrix(row.grad_x, n_rows, 4 * size)
    hidden = matrix(row.scratch + _HIDDEN_BEFORE * 4 * n_rows * size, n_rows, size)
    matmul(row.option, grad_gates, True, hidden, False, matrix(row.grad_weight, 4 * size, size), indices(0, 0))
    sum_rows(row.grad_x, n_rows, 4 * size, row.grad_bias)


def lstm(size: int) -> Layer:
    """Its scratch also holds the transposed weights."""
    return Layer(forward, input_gradient, weight_gradient, scratch=(_END // 2, 2 * size))
