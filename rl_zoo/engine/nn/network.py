"""A graph laid out in memory, as tables that one kernel runs. So a new architecture needs no compiling."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.nn.graph import Graph, Node, Slot
from rl_zoo.engine.nn.layers.activation import ACTIVATION
from rl_zoo.engine.nn.layers.base import ROW, Pass
from rl_zoo.engine.nn.layers.batch_norm import BATCH_NORM
from rl_zoo.engine.nn.layers.columns import ADD, CLEAR, COLUMNS, STORE
from rl_zoo.engine.nn.layers.dropout import DROPOUT
from rl_zoo.engine.nn.layers.foreign import FOREIGN
from rl_zoo.engine.nn.layers.layer_norm import LAYER_NORM
from rl_zoo.engine.nn.layers.linear import FOLDED_RELU, LINEAR
from rl_zoo.engine.nn.layers.lstm import lstm
from rl_zoo.engine.programs.copying import copy
from rl_zoo.engine.programs.program import Program, call, execute, run

LAYERS = (LINEAR, FOLDED_RELU, ACTIVATION, COLUMNS, DROPOUT, LAYER_NORM, BATCH_NORM, lstm(1), FOREIGN)
LAYER_KERNELS = [part for layer in LAYERS for part in layer.kernels()]

Step = tuple[Pass, dict[str, Any]]


def _unless_same(given: np.ndarray, own: np.ndarray) -> Program | None:
    return None if np.may_share_memory(given, own) else copy(given, own[: len(given)])


class Network:
    """For batches of up to `capacity` samples. Its results stay in its own arrays, until the next pass.

    :param gradient_of: gives the array for the gradient of an array of weights, or None if those are not trained
    :param inputs: the array that it reads, if that is shared with other networks
    """

    def __init__(
        self,
        graph: Graph,
        capacity: int,
        gradient_of: Callable[[np.ndarray], np.ndarray | None] = lambda weights: None,
        inputs: np.ndarray | None = None,
    ) -> None:
        self.graph, self.capacity, self._gradient_of = graph, capacity, gradient_of
        self.inputs = aligned_zeros(capacity, graph.input.width) if inputs is None else inputs
        self._values, self._gradients = {graph.input: self.inputs}, dict[Slot, np.ndarray]()
        # The tables hold only addresses.
        self._kept_alive: list[Any] = []
        self._rows = {node: self._row(node) for node in graph.nodes}
        self.dropout_keys = [node.fields["state"] for node in graph.nodes if node.layer is DROPOUT]
        self._backward: dict[tuple[bool, bool], tuple[np.ndarray, np.ndarray]] = {}
        self.outputs = list(map(self.values, graph.outputs))
        self.grad_outputs = list(map(self._gradient, graph.outputs))
        self.forward_table = self._program(
            [(node.layer.forward, row) for node, row in self._rows.items() if node.layer.forward]
        )

    def values(self, slot: Slot) -> np.ndarray:
        if slot not in self._values:
            self._values[slot] = self.values(slot.same_as) if slot.same_as else aligned_zeros(self.capacity, slot.width)
        return self._values[slot]

    def _gradient(self, slot: Slot) -> np.ndarray:
        if slot not in self._gradients:
            self._gradients[slot] = aligned_zeros(self.capacity, slot.width)
        return self._gradients[slot]

    def _row(self, node: Node) -> dict[str, Any]:
        (for_each_row, once), n_out = node.layer.scratch, node.y.width // node.repeat
        scratch = aligned_zeros((for_each_row * self.capacity * node.repeat + once) * n_out)
        sizes = {"n_in": node.x.width // node.repeat, "n_out": n_out, "repeat": node.repeat}
        return {"x": node.x, "y": node.y, "scratch": scratch, **sizes, **node.fields}

    def _program(self, steps: list[Step]) -> np.ndarray:
        table = np.zeros(len(steps), ROW)
        for index, (_, row) in enumerate(steps):
            for name, value in row.items():
                value = self.values(value) if isinstance(value, Slot) else value
                table[name][index] = value.ctypes.data if isinstance(value, np.ndarray) else value
        self._kept_alive += [steps, table]
        calls = [(code.load(), table.ctypes.data + index * ROW.itemsize) for index, (code, _) in enumerate(steps)]
        return np.array(calls, np.int64).reshape(-1, 2)

    @staticmethod
    def _combine(source: np.ndarray, target: np.ndarray, mode: int, *, is_batch: bool = True) -> Step:
        width = target.shape[1] if is_batch else target.size
        sizes = {"n_in": width, "n_out": width, "count": width, "repeat": int(is_batch)}
        assert COLUMNS.forward is not None
        return COLUMNS.forward, {"x": source, "y": target, "option": mode, "a": 1, **sizes}

    def _to_input(self, node: Node, row: dict[str, Any], begun: dict[Slot, np.ndarray]) -> list[Step]:
        """:param begun: the gradients that already hold something, to which each further reader of a slot adds"""
        code, is_first = node.layer.input_gradient, node.x not in begun
        if node.layer is COLUMNS:
            grad_x = row["grad_x"] = begun.setdefault(node.x, self._gradient(node.x))
            stores = is_first and row["count"] == row["n_in"]
            clearing = [self._combine(grad_x, grad_x, CLEAR)] if is_first and not stores else []
            return [*clearing, (code, {**row, "option": STORE if stores else ADD})]
        own = row["grad_y"] if node.layer.in_place else self._gradient(node.x if is_first else Slot(node.x.width))
        row["grad_x"], total = own, begun.setdefault(node.x, own)
        return [(code, row), *([] if is_first else [self._combine(own, total, ADD)])]

    def _to_weights(self, node: Node, row: dict[str, Any], written: set[int]) -> list[Step]:
        """:param written: the addresses of the weights whose gradient a later use of them has set"""
        assert node.layer.weight_gradient is not None
        additions = []
        for name in [name for name in ("weight", "bias") if name in row]:
            gradient = self._gradient_of(row[name])
            is_first = gradient is not None and row[name].ctypes.data not in written
            row[f"grad_{name}"] = own = gradient if is_first else aligned_zeros(row[name].size)
            if gradient is not None and not is_first:
                additions.append(self._combine(own, gradient, ADD, is_batch=False))
            written.add(row[name].ctypes.data)
        return [(node.layer.weight_gradient, row), *additions]

    def _plan_backward(self, to_weights: bool, to_inputs: bool) -> tuple[np.ndarray, np.ndarray]:
        graph, steps, written = self.graph, [], set[int]()
        wanted = {graph.input} if to_inputs else set()
        for node in graph.nodes:
            if node.x in wanted or (to_weights and node.layer.weight_gradient):
                wanted.add(node.y)
        begun = dict(zip(graph.outputs, self.grad_outputs, strict=True))
        for node in reversed(graph.nodes):
            if node.y in wanted and node.y in begun:
                row = {**self._rows[node], "grad_y": begun[node.y]}
                steps += self._to_input(node, row, begun) if node.x in wanted else []
                steps += self._to_weights(node, row, written) if to_weights and node.layer.weight_gradient else []
        return self._program(steps), begun.get(graph.input, self._gradient(graph.input))

    def backward_table(self, to_weights: bool = True, to_inputs: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The table of a backward pass, and the array in which it leaves the gradient at the inputs."""
        if (to_weights, to_inputs) not in self._backward:
            self._backward[to_weights, to_inputs] = self._plan_backward(to_weights, to_inputs)
        return self._backward[to_weights, to_inputs]

    def draw_dropout(self) -> None:
        """Seed the next masks from numpy's generator, which is saved with a run."""
        for key in self.dropout_keys:
            key[0] = np.random.randint(2**31)

    def execute(self, program: np.ndarray, n: int) -> None:
        assert n <= self.capacity
        execute(program, n)

    def _bound(self, table: np.ndarray, n: int) -> Program:
        assert n <= self.capacity
        program = call(run, table, n)
        program.calls_python = any(node.layer is FOREIGN for node in self.graph.nodes)
        program.kept_alive.append(self)
        return program

    def forward_pass(self, inputs: np.ndarray) -> Program:
        """From those inputs to the first rows of `outputs`."""
        return Program(_unless_same(inputs, self.inputs), self._bound(self.forward_table, len(inputs)))

    def backward_pass(
        self, grad_outputs: Sequence[np.ndarray], to_weights: bool = True, to_inputs: bool = False
    ) -> tuple[Program, np.ndarray]:
        """Also returns where it leaves the gradient at the inputs."""
        n, (table, grad_inputs) = len(grad_outputs[0]), self.backward_table(to_weights, to_inputs)
        return Program(*map(_unless_same, grad_outputs, self.grad_outputs), self._bound(table, n)), grad_inputs[:n]

    def forward(self, n: int) -> list[np.ndarray]:
        """The outputs for the first `n` rows of `inputs`."""
        self.execute(self.forward_table, n)
        return [part[:n] for part in self.outputs]

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        self.inputs[: len(inputs)] = inputs
        self.draw_dropout()
        return self.forward(len(inputs))

    def backward(self, *grad_outputs: np.ndarray, to_weights: bool = True, to_inputs: bool = False) -> np.ndarray:
        """Carry a loss's gradient at each output of the last forward pass back. Returns the gradient at the inputs."""
        n, (program, grad_inputs) = len(grad_outputs[0]), self.backward_table(to_weights, to_inputs)
        for own, given in zip(self.grad_outputs, grad_outputs, strict=True):
            own[:n] = given
        self.execute(program, n)
        return grad_inputs[:n]
