"""A recording: a graph of few kinds of node, and the arrays by which rules add to it."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rl_zoo.compiler.layout import Layout, Shape
from rl_zoo.engine.programs.program import Program, call, check_indices

_RANKS = ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")
# Rows shorter than this waste most of a vector, so such an array is laid out by columns.
_NARROW = 8


class Write(NamedTuple):
    """`target[index] = value`. Where the target repeats or has an index, `combine` joins what meets there."""

    target: Layout
    value: "Array"
    combine: str = ""
    index: "Array | None" = None  # type: ignore[assignment]


@dataclass(eq=False, slots=True)
class Node:
    """A block of memory, or a call that fills some.

    :param op: `memory`, which outlives a run of the program; `constant`; `filled`, by its writes; `call`; `result`,
        of a call; or an operation on the entries of its inputs, which all have its shape
    """

    graph: "Graph"
    op: str
    dtype: str
    shape: Shape
    inputs: tuple["Array", ...] = ()
    writes: tuple[Write, ...] = ()
    # The contents of memory and constants, and a result's call.
    source: Any = None
    # Whether every run gives the same values.
    is_static: bool = False
    # When it was recorded, and for memory, when something else was written there.
    time: int = 0
    replaced_at: float = math.inf

    def reads(self) -> Sequence["Array"]:
        written = [part for write in self.writes for part in (write.value, write.index) if part]
        return written if self.writes else self.inputs

    @property
    def is_zero(self) -> bool:
        return self.op == "constant" and self.source.tolist() == [0]

    def whole(self) -> "Array":
        return Array(self, Layout.dense(self.shape))


@dataclass
class Call:
    """Work for a ready kernel.

    :param bind: from the memory of the inputs and then of the results, each flat and from its first entry
    """

    bind: Callable[..., Program]
    results: list[Node] = field(default_factory=list)
    # Whether it must be made even if nothing reads its results.
    has_effects: bool = False
    # If not None, `bind` takes this too, and raises smaller results to it.
    floor: float | None = None


Operand = Any  # An Array or a Python number.


def _operator(op: str, is_reversed: bool = False) -> Callable[["Array", Operand], "Array"]:
    return lambda a, b: a.graph.apply(op, *((b, a) if is_reversed else (a, b)))


class Array:
    """A view of a node, with numpy's operators and broadcasting."""

    __slots__ = ("layout", "node")

    def __init__(self, node: Node, layout: Layout) -> None:
        self.node, self.layout = node, layout

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __lt__, __gt__, __le__, __ge__ = _operator("lt"), _operator("lt", True), _operator("le"), _operator("le", True)
    __and__, __or__, __xor__, __rshift__ = _operator("and"), _operator("or"), _operator("xor"), _operator("lshr")
    equals, maximum, minimum = _operator("eq"), _operator("maximum"), _operator("minimum")

    def __neg__(self) -> "Array":
        return self * -1

    def __invert__(self) -> "Array":
        return self ^ (True if self.dtype == "bool" else -1)

    @property
    def graph(self) -> "Graph":
        return self.node.graph

    @property
    def dtype(self) -> str:
        return self.node.dtype

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.layout.shape)

    def apply(self, op: str, *others: Operand) -> "Array":
        return self.graph.apply(op, self, *others)

    def where(self, chosen: Operand, otherwise: Operand) -> "Array":
        return self.graph.apply("where", chosen, otherwise, condition=self.cast("bool"))

    def cast(self, dtype: str) -> "Array":
        return self if dtype == self.dtype else self.graph.entrywise("cast", dtype, [self])

    def viewed(self, layout: Layout) -> "Array":
        return Array(self.node, layout)

    def expand(self, shape: Sequence[int]) -> "Array":
        return self.viewed(self.layout.expanded(tuple(shape)))

    def permute(self, *order: int) -> "Array":
        return self.viewed(self.layout.permuted(order))

    def move(self, source: int, target: int) -> "Array":
        order = list(range(self.ndim))
        order.insert(target % self.ndim, order.pop(source))
        return self.permute(*order)

    def narrow(self, dimension: int, start: int, size: int = 1) -> "Array":
        return self.viewed(self.layout.sliced(dimension, start, size))

    def reshape(self, *shape: int) -> "Array":
        layout = self.layout if shape == self.shape else self.layout.seen_through(Layout.dense(shape))
        return self.copy().reshape(*shape) if layout is None else self.viewed(layout)

    def unsqueeze(self, dimension: int) -> "Array":
        dimension %= self.ndim + 1
        return self.reshape(*self.shape[:dimension], 1, *self.shape[dimension:])

    def copy(self) -> "Array":
        """A contiguous one."""
        return self.graph.node("copy", self.dtype, self.shape, (self,)).whole()

    def contiguous(self) -> "Array":
        return self if self.layout.is_contiguous and self.node.op != "position" else self.copy()

    def reduce(self, combine: str, dimensions: Sequence[int] | int | None = None) -> "Array":
        """The result keeps those dimensions, with the size 1. None of them means all."""
        chosen = [dimensions] if isinstance(dimensions, int) else dimensions or range(self.ndim)
        reduced = {dimension % max(self.ndim, 1) for dimension in chosen}
        shape = tuple([1 if k in reduced else size for k, size in enumerate(self.shape)])
        if shape == self.shape:
            return self
        layout = Layout.dense(shape, self.layout.order())
        return self.graph.filled(self.dtype, layout, [Write(layout.expanded(self.shape), self, combine)])

    def sum(self, dimensions: Sequence[int] | int | None = None) -> "Array":
        return self.cast(self.dtype if self.dtype.startswith("float") else "int64").reduce("add", dimensions)

    def mean(self, dimensions: Sequence[int] | int | None = None) -> "Array":
        total = self.sum(dimensions)
        return total / (self.layout.size // total.layout.size)

    def indices(self, dimension: int) -> "Array":
        """The index of each entry along that dimension."""
        strides = [int(k == dimension % self.ndim) for k in range(self.ndim)]
        return self.graph.positions(Layout.of(self.shape, strides))

    def checked(self, size: int) -> "Array":
        """These indices, made safe to use. The program raises an error if one is not below `size`."""
        index = self.cast("int64")
        is_outside = ((index < 0) | (index >= size)).cast("int64").reduce("maximum")
        self.graph.call("check", lambda flag: call(check_indices, flag), [is_outside], [], has_effects=True)
        return index.maximum(0).minimum(size - 1)

    def shifted(self, distances: "Array") -> "Array":
        """In place of each entry, the one that lies so much further on in memory."""
        if self.node.op == "position":
            return self + distances
        return self.graph.entrywise("gather", self.dtype, [self, distances])


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    return tuple(map(max, zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)))


@functools.lru_cache(4096)
def _arrange(inputs: tuple[Layout, ...]) -> tuple[Shape, list[Layout], Layout]:
    """For an operation on entries: its node's shape, the inputs' layouts in that shape, and the result's layout."""
    shape = broadcast_shapes([part.shape for part in inputs])
    layouts = [part.expanded(shape) for part in inputs]
    # Along a dimension in which no input changes, the result is computed once.
    needed = tuple([n if any(part.strides[k] for part in layouts) else 1 for k, n in enumerate(shape)])
    layouts = [part._replace(shape=needed) for part in layouts]
    # It is laid out as the first input that is as large, so that loops run through both in step.
    order = next((part.order() for part in layouts if not part.repeats), list(range(len(shape))))
    sized = [k for k in order if needed[k] > 1]
    if len(sized) == 2 and needed[sized[1]] < min(_NARROW, needed[sized[0]]):
        order = [*(k for k in order if k != sized[0]), sized[0]]
    result = Layout.dense(needed, order).expanded(shape)
    return tuple([needed[k] for k in order]), [x.permuted(order) for x in layouts], result


class Graph:
    """Asked twice for the same node, it gives the one that it has."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        # By address, what each block of memory now holds.
        self.memories: dict[int, Node] = {}
        self._known: dict[Hashable, Node] = {}

    def add(self, node: Node) -> Node:
        node.time = len(self.nodes)
        self.nodes.append(node)
        return node

    def node(
        self, op: str, dtype: str, shape: Shape, inputs: tuple[Array, ...] = (), writes: tuple[Write, ...] = (),
        source: Any = None, key: Hashable = None,
    ) -> Node:  # fmt: skip
        """:param key: stands for the source"""
        key = (op, dtype, shape, key, *[(part.node, part.layout) for part in inputs])
        key += tuple([(w.target, w.combine, *[(x.node, x.layout) for x in (w.value, w.index) if x]) for w in writes])
        if (node := self._known.get(key)) is None:
            node = self._known[key] = self.add(Node(self, op, dtype, shape, inputs, writes, source))
            node.is_static = op != "call" and all(part.node.is_static for part in node.reads())
        return node

    def constant(self, value: Any, dtype: str) -> Array:
        array = np.array(value).astype(dtype, order="C")
        return self.node("constant", dtype, array.shape, source=array.reshape(-1), key=array.tobytes()).whole()

    def positions(self, layout: Layout) -> Array:
        """An array whose entries are their own positions in that layout."""
        return Array(self.node("position", "int64", ()), layout)

    def memory(self, array: np.ndarray) -> Array:
        """A contiguous array, which the program reads as it is at the time."""
        address = array.ctypes.data
        if address not in self.memories:
            self.memories[address] = self.add(
                Node(self, "memory", array.dtype.name, (array.size,), source=array.ravel())
            )
        return Array(self.memories[address], Layout.dense(array.shape))

    def overwrite(self, memory: Node, *writes: Write, time: int | None = None) -> None:
        """:param time: that of the call which has changed it, where there are no writes"""
        old = self.memories[address := memory.source.ctypes.data]
        new = self.memories[address] = self.add(Node(self, "memory", old.dtype, old.shape, (), writes, old.source))
        old.replaced_at = new.time if time is None else time

    def store(self, target: Array, value: Array) -> None:
        self.overwrite(target.node, Write(target.layout, value.cast(target.dtype).expand(target.shape)))

    def filled(self, dtype: str, layout: Layout, writes: Sequence[Write]) -> Array:
        return Array(self.node("filled", dtype, (layout.size,), writes=tuple(writes)), layout)

    def call(
        self, name: Hashable, bind: Callable[..., Program], inputs: Sequence[Array],
        results: Sequence[tuple[Shape, str]], **options: Any,
    ) -> list[Array]:  # fmt: skip
        """:param name: says all that `bind` does with the inputs"""
        node = self.node("call", "", (), tuple(inputs), source=Call(bind, **options), key=name)
        node.source.results = node.source.results or [
            self.add(Node(self, "result", dtype, shape, source=node)) for shape, dtype in results
        ]
        return [result.whole() for result in node.source.results]

    def entrywise(self, op: str, dtype: str, inputs: Sequence[Array]) -> Array:
        shape, seen, result = _arrange(tuple([part.layout for part in inputs]))
        node = self.node(
            op, dtype, shape, tuple([Array(part.node, layout) for part, layout in zip(inputs, seen, strict=True)])
        )
        return Array(node, result)

    @staticmethod
    def common_dtype(operands: Sequence[Operand]) -> str:
        dtypes = [part.dtype for part in operands if isinstance(part, Array)]
        is_real = any(isinstance(part, float) for part in operands)
        return max([*dtypes, *["float32"] * is_real] or ["int64"], key=_RANKS.index)

    def apply(self, op: str, *operands: Operand, condition: Array | None = None) -> Array:
        dtype = self.common_dtype([*operands, *[1.0] * (op == "div")])
        inputs = [part.cast(dtype) if isinstance(part, Array) else self.constant(part, dtype) for part in operands]
        op = {"add": "or", "mul": "and"}.get(op, op) if dtype == "bool" else op
        result = "bool" if op in ("lt", "le", "eq") else dtype
        return self.entrywise(op, result, inputs if condition is None else [condition, *inputs])
