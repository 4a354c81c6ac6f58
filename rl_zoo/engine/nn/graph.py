"""A network as plain data: layers, and the batches of numbers that flow between them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rl_zoo.engine.nn.layers.activation import ACTIVATION, RELU
from rl_zoo.engine.nn.layers.base import Layer
from rl_zoo.engine.nn.layers.linear import FOLDED_RELU, LINEAR


@dataclass(eq=False)
class Slot:
    """`width` numbers for each sample. With `same_as` they are another slot's, but it has a gradient of its own."""

    width: int
    same_as: "Slot | None" = None


@dataclass(eq=False)
class Node:
    """One use of a layer.

    :param fields: entries of its row in the table. An array or a slot stands for its address.
    """

    layer: Layer
    x: Slot
    y: Slot
    fields: dict[str, Any] = field(default_factory=dict)
    repeat: int = 1


@dataclass
class Graph:
    input: Slot
    nodes: list[Node]
    outputs: list[Slot]

    def with_fields(self, changes: dict[Node, dict[str, Any]]) -> "Graph":
        return replace(self, nodes=[replace(node, fields=changes.get(node, node.fields)) for node in self.nodes])

    def fold_relus(self) -> None:
        """Let each linear layer whose only reader is a ReLU apply it."""
        slots = [slot for node in self.nodes for slot in (node.x, node.fields.get("state")) if isinstance(slot, Slot)]
        readers = Counter(slot.same_as or slot for slot in (*slots, *self.outputs))
        linears = {node.y: node for node in self.nodes if node.layer is LINEAR and readers[node.y] == 1}
        for node in self.nodes:
            if node.layer is ACTIVATION and node.fields["option"] == RELU and (linear := linears.get(node.x)):
                linear.fields["a"] = np.float32(0)
                node.layer, node.repeat, node.y.same_as = FOLDED_RELU, linear.repeat, node.x
                node.fields = {"state": linear.fields["state"]}
