"""From a graph to a program: leave out what is not needed, fuse what is left, and give it memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rl_zoo.compiler.graph import Array, Call, Graph, Node, Write
from rl_zoo.compiler.layout import Layout
from rl_zoo.compiler.loops.nest import Term
from rl_zoo.compiler.loops.plan import cost_of, fused_loop
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.programs.program import Program

_IN_MEMORY = ("memory", "constant", "filled", "call", "result")
# A longer chain would run out of registers, and take long to compile.
_MAX_TERMS = 64


class _Step(NamedTuple):
    """:param bind: from the flat memory of each of `nodes`"""

    nodes: list[Node]
    bind: Callable[..., Program]
    is_static: bool


def needed_nodes(graph: Graph, outputs: Sequence[Node]) -> list[Node]:
    needed = set(outputs)
    for node in reversed(graph.nodes):
        if node in needed or (node.op == "memory" and node.writes) or (node.op == "call" and node.source.has_effects):
            needed.update([node, *(part.node for part in node.reads()), *[node.source] * (node.op == "result")])
    return [node for node in graph.nodes if node in needed]


def _is_relu(node: Node) -> bool:
    return node.op == "maximum" and node.inputs[-1].node.is_zero


def _fold_into_calls(nodes: list[Node], uses: Counter[Node]) -> None:
    """Let a call write straight to a copy of its result, or to its ReLU."""
    for node in nodes:
        if (node.op == "copy" or (node.inputs and _is_relu(node))) and (given := node.inputs[0]).node.op == "result":
            call: Call = given.node.source.source
            is_whole = given.layout == Layout.dense(node.shape) and given.layout.size == math.prod(given.node.shape)
            if is_whole and uses[given.node] == 1 and (node.op == "copy" or call.floor is not None):
                call.results[call.results.index(given.node)] = node
                call.floor = call.floor if node.op == "copy" else 0.0
                node.op, node.inputs, node.source = "result", (), given.node.source


def _cheap_nodes(nodes: list[Node], uses: Counter[Node]) -> set[Node]:
    """Those that are quicker to compute again in each loop than to store, such as the entries of an outer product."""
    cheap: set[Node] = set()
    chains: dict[Node, tuple[float, dict[Node, int]]] = {}  # The cost of an entry, and the numbers read.
    for node in [node for node in nodes if node.op not in _IN_MEMORY]:
        cost, leaves = cost_of(node.op) * (node.op not in ("copy", "position")), dict[Node, int]()
        for part in node.inputs:
            if part.node in chains and (part.node in cheap or (uses[part.node] == 1 and not part.layout.repeats)):
                cost, leaves = cost + chains[part.node][0], leaves | chains[part.node][1]
            else:
                leaves[part.node] = math.prod(n for n, s in zip(part.shape, part.layout.strides, strict=True) if s)
        chains[node], size, read = (cost, leaves), math.prod(node.shape), sum(leaves.values())
        if cost <= 0.5 * (read <= size + 2) or (cost <= 12 and 4 * read <= size):
            cheap.add(node)
    return cheap


def stored_nodes(nodes: list[Node], outputs: Sequence[Node], uses: Counter[Node]) -> set[Node]:
    """Those that get memory. Each of the others is computed within the loops that read it."""
    stored, cheap = set(outputs), _cheap_nodes(nodes, uses)
    loops: dict[Node, set[tuple[int, int]]] = defaultdict(set)  # By the time and the number of each one's write.
    for node in reversed(nodes):
        last = max(loops[node], default=(0, 0))[0]
        is_too_late = any(part.node.replaced_at < last for part in node.inputs)
        if node.op in _IN_MEMORY or is_too_late or (len(loops[node]) > 1 and node not in cheap):
            stored.add(node)
        for k, part in enumerate(node.reads()):
            is_read_often = part.layout.repeats and part.node.op != "copy"
            is_hoisted = part.node.is_static and not node.is_static and part.node not in cheap
            if node.op == "call" or (node.op, k) == ("gather", 0) or is_read_often or is_hoisted:
                stored.add(part.node)
            loops[part.node] |= {(node.time, k if node.writes else 0)} if node in stored else loops[node]
    return stored


class Lowering:
    def __init__(self, stored: set[Node]) -> None:
        self.stored, self.done, self.steps = stored, set[Node](), list[_Step]()

    def _loop(self, node: Node, write: Write) -> None:
        if not write.target.size:
            return None
        terms: list[Term] = []
        operands: list[Array] = []
        known: dict[tuple[Node, Layout], int] = {}

        def access(op: str, array: Array, *arguments: int) -> Term:
            if op == "load":
                self.emit(array.node)
            operands.append(array)
            return Term(op, array.dtype, arguments, len(operands) - 1)

        def term(array: Array) -> int:
            inner, layout = key = array.node, array.layout
            if key in known:
                return known[key]
            is_fused = inner not in self.stored and inner not in self.done and len(terms) < _MAX_TERMS
            layouts = [part.layout.seen_through(layout) for part in inner.inputs] if is_fused else [None]
            inputs = [part.viewed(own) for part, own in zip(inner.inputs, layouts, strict=False) if own]
            if inner.op == "position" or None in layouts:
                new = access("position" if inner.op == "position" else "load", array)
            elif inner.op == "copy":
                return term(inputs[0])
            elif inner.op == "gather":
                new = access("load", inputs[0], term(inputs[1]))
            else:
                new = Term(inner.op, inner.dtype, tuple(map(term, inputs)))
            known[key] = len(terms)
            terms.append(new)
            return known[key]

        arguments = [term(part) for part in (write.value, write.index) if part is not None]
        if node.op == "memory" and any(x.node.source is node.source and x.layout != write.target for x in operands):
            # It would read entries that it has already overwritten.
            kept = Node(node.graph, "copy", node.dtype, write.value.shape, (write.value,))
            self.emit(kept)
            return self._loop(node, write._replace(value=kept.whole()))
        terms.append(access("store", Array(node, write.target), *arguments))
        self.add_loop(node, write, terms, operands)

    def add_loop(self, node: Node, write: Write, terms: list[Term], operands: list[Array]) -> None:
        def bind(*memories: np.ndarray) -> Program:
            addresses = [
                part.layout.offset * (1 if part.node.op == "position" else memory.itemsize)
                + (0 if part.node.op == "position" else memory.__array_interface__["data"][0])
                for part, memory in zip(operands, memories, strict=True)
            ]
            return fused_loop(write.target.shape, terms, addresses, [x.layout.strides for x in operands], write.combine)

        self.steps.append(_Step([part.node for part in operands], bind, node.is_static))

    def add_call(self, node: Node) -> None:
        call: Call = node.source
        for part in node.inputs:
            self.emit(part.node)
        offsets = [*(part.layout.offset for part in node.inputs), *[0] * len(call.results)]

        def bind(*memories: np.ndarray) -> Program:
            arrays = [memory[offset:] for memory, offset in zip(memories, offsets, strict=True)]
            return call.bind(*arrays, *[] if call.floor is None else [np.float32(call.floor)])

        self.steps.append(_Step([*(part.node for part in node.inputs), *call.results], bind, False))

    def emit(self, node: Node) -> None:
        """Add the steps that fill a node's memory, unless they are there."""
        if node in self.done or node.op == "position":
            return
        if node.op == "call":
            self.add_call(node)
        elif node.op in _IN_MEMORY:
            for write in node.writes:
                self._loop(node, write)
        else:
            self.stored.discard(node)
            # Its own loop starts afresh, so it has room for one more term.
            self._loop(node, Write(Layout.dense(node.shape), node.whole()))
        self.done.add(node)


def _allocate(steps: list[_Step], kept: set[Node]) -> dict[Node, np.ndarray]:
    """Memory is used again once nothing will read it, so that more of it stays in the cache."""
    last_use = {node: index for index, step in enumerate(steps) for node in step.nodes}
    memories: dict[Node, np.ndarray] = {}
    free: dict[tuple[int, str], list[np.ndarray]] = defaultdict(list)
    for index, step in enumerate(steps):
        for node in step.nodes:
            if node not in memories:
                spare = [] if node in kept or node.is_static else free[math.prod(node.shape), node.dtype]
                if node.op in ("memory", "constant"):
                    memories[node] = node.source
                else:
                    memories[node] = spare.pop() if spare else aligned_zeros(math.prod(node.shape), dtype=node.dtype)
        for node in dict.fromkeys(step.nodes):
            if last_use[node] == index and not (node in kept or node.is_static or node.op == "memory"):
                free[memories[node].size, node.dtype].append(memories[node])
    return memories


def output_node(array: Array) -> Node:
    """A node of its own, which each run fills and whose memory nothing else uses."""
    return array.graph.add(Node(array.graph, "copy", array.dtype, array.shape, (array,)))


def lower(graph: Graph, outputs: Sequence[Node]) -> tuple[Program, list[np.ndarray]]:
    """Returns the program, and the arrays in which it leaves the outputs."""
    nodes = needed_nodes(graph, outputs)
    uses = Counter([*outputs, *(part.node for node in nodes for part in node.reads())])
    _fold_into_calls(nodes, uses)
    nodes = needed_nodes(graph, outputs)
    lowering = Lowering(stored_nodes(nodes, outputs, uses))
    for node in [node for node in nodes if node in lowering.stored]:
        lowering.emit(node)
    memories = _allocate(lowering.steps, set(outputs))
    programs = [(step.bind(*map(memories.__getitem__, step.nodes)), step.is_static) for step in lowering.steps]
    Program(*(program for program, is_static in programs if is_static))()
    program = Program(*(program for program, is_static in programs if not is_static))
    program.kept_alive.append(list(memories.values()))
    return program, [memories[node].reshape(node.shape) for node in outputs]
