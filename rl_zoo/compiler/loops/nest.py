"""The text of a nest of loops. Sizes, strides and addresses are read when it runs, so it serves any shape."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rl_zoo.compiler.loops.instructions import LANES, TYPES, Vector, Writer, bits, constant, suffix

_POINTERS = f"<{LANES} x ptr>"
_ALL = constant(1, "bool")


class Term(NamedTuple):
    """One value in a loop's body.

    :param op: an operation on earlier terms; `load` or `store`, whose last further argument is added to the position;
        or `position`, which is its operand's position itself
    """

    op: str
    dtype: str
    arguments: tuple[int, ...] = ()
    operand: int = -1


class Nest(NamedTuple):
    """All that the machine code depends on. Its last term is the store."""

    terms: tuple[Term, ...]
    # For each operand, a letter for each loop: its stride there is 0, 1 or any (s).
    strides: tuple[str, ...]
    # The outer loops, whose positions the result has. The others are reduced.
    n_kept: int
    vector_loop: int
    # add, maximum or minimum. With a store at an index, it combines what is there with the new value.
    combine: str
    # Whether whole vectors get a loop of their own, for processors on which masks are slow.
    peels: bool


def _identity(combine: str, dtype: str) -> Vector:
    highest = math.inf if dtype.startswith("float") else 2 ** (bits(dtype) - (dtype not in ("uint8", "bool"))) - 1
    lowest = 0 if dtype in ("uint8", "bool") else -highest
    return constant({"add": 0, "maximum": lowest, "minimum": highest}[combine], dtype)


class _NestWriter(Writer):
    """Each term is computed in the outermost loop in which it can be."""

    def __init__(self, nest: Nest) -> None:
        super().__init__()
        self.nest, self.block, self.n_loops = nest, "entry", len(nest.strides[0])
        self.values: dict[int, Vector] = {}
        self.depths: list[int] = []
        self.varies: list[bool] = []
        for term in nest.terms:
            own = nest.strides[term.operand] if term.operand >= 0 else "0" * self.n_loops
            self.depths.append(max([len(own.rstrip("0")), *(self.depths[k] for k in term.arguments)]))
            self.varies.append(own[nest.vector_loop] != "0" or any(self.varies[k] for k in term.arguments))
        words = (self._word(k) for k in range(self.n_loops + len(nest.strides) * (self.n_loops + 1)))
        self.sizes = [next(words) for _ in range(self.n_loops)]
        self.operands = [[next(words) for _ in range(self.n_loops + 1)] for _ in nest.strides]
        self.lanes = Vector(f"<{', '.join(f'i32 {lane}' for lane in range(LANES))}>", "int32")

    def _word(self, index: int) -> str:
        return self.write(f"load i64, ptr {self.write(f'getelementptr i64, ptr %words, i64 {index}')}")

    def _begin(self, block: str) -> None:
        self.lines += [f"br label %{block}", f"{block}:"]
        self.block = block

    def _repeat(
        self,
        start: str,
        stop: str,
        step: int,
        total: Vector | None,
        body: Callable[[str, Vector | None], Vector | None],
    ) -> Vector | None:
        """:param total: a value that each pass gets from the one before"""
        name, before = f"loop{len(self.lines)}", self.block
        self._begin(name)
        index = self.write(f"phi i64 [{start}, %{before}], [%{name}.index, %{name}.next]")
        carried = total and total._replace(
            name=self.write(f"phi {total.type} [{total.name}, %{before}], [%{name}.total, %{name}.next]")
        )
        test = self.write(f"icmp slt i64 {index}, {stop}")
        self.lines += [f"br i1 {test}, label %{name}.body, label %{name}.end", f"{name}.body:"]
        self.block = f"{name}.body"
        result = body(index, carried)
        self._begin(f"{name}.next")
        self.lines += [f"%{name}.total = bitcast {result} to {result.type}"] if result else []
        self.lines += [f"%{name}.index = add nsw i64 {index}, {step}", f"br label %{name}", f"{name}.end:"]
        self.block = f"{name}.end"
        return carried

    def _lane_offsets(self, operand: int) -> Vector:
        stride = self.write(f"trunc i64 {self.operands[operand][1 + self.nest.vector_loop]} to i32")
        return self.binary("mul", self.lanes, self.splat(stride, "int32"))

    def _address(self, term: Term, position: str, index: int | None) -> tuple[str, str]:
        """Returns the kind of access, 0, 1 or s, and its pointer, which for s is one for each lane."""
        item = "i8" if term.dtype == "bool" else TYPES[term.dtype]
        kind = self.nest.strides[term.operand][self.nest.vector_loop]
        if index is not None and not self.varies[index]:
            first = self.write(f"extractelement {self.values[index]}, i32 0")
            position, index = self.write(f"add i64 {position}, {first}"), None
        base = self.write(f"inttoptr i64 {self.operands[term.operand][0]} to ptr")
        pointer = self.write(f"getelementptr {item}, ptr {base}, i64 {position}")
        if index is None and kind != "s":
            return kind, f"ptr {pointer}"
        offsets = self._lane_offsets(term.operand)
        if index is not None:
            offsets = self.binary("add", self.cast(offsets, "int64"), self.values[index])
        return "s", f"{_POINTERS} {self.write(f'getelementptr {item}, ptr {pointer}, {offsets}')}"

    def _load(self, dtype: str, kind: str, pointer: str, mask: Vector) -> Vector:
        zeros = Vector("zeroinitializer", "uint8" if dtype == "bool" else dtype)
        if kind == "0":
            return self.cast(self.splat(self.write(f"load {TYPES[zeros.dtype]}, {pointer}"), zeros.dtype), dtype)
        name = f"load.{suffix(zeros.dtype)}.p0" if kind == "1" else f"gather.{suffix(zeros.dtype)}.v{LANES}p0"
        if kind == "1" and mask is _ALL:
            loaded = self.write(f"load {zeros.type}, {pointer}, align 1")
        else:
            loaded = self.call(zeros.type, f"llvm.masked.{name}", pointer, "i32 1", mask, zeros)
        return self.cast(Vector(loaded, zeros.dtype), dtype)

    def _store(self, value: Vector, positions: list[str], mask: Vector) -> None:
        term = self.nest.terms[-1]
        index = term.arguments[1] if len(term.arguments) > 1 else None
        kind, pointer = self._address(term, positions[term.operand], index)
        if index is not None and self.nest.combine:
            value = self.apply(self.nest.combine, value.dtype, self._load(value.dtype, kind, pointer, mask), value)
        value = self.cast(value, "uint8" if value.dtype == "bool" else value.dtype)
        if kind == "0":
            self.lines.append(f"store {TYPES[value.dtype]} {self.write(f'extractelement {value}, i32 0')}, {pointer}")
        elif kind == "1" and mask is _ALL:
            self.lines.append(f"store {value}, {pointer}, align 1")
        else:
            name = f"store.{suffix(value.dtype)}.p0" if kind == "1" else f"scatter.{suffix(value.dtype)}.v{LANES}p0"
            self.call("void", f"llvm.masked.{name}", value, pointer, "i32 1", mask)

    def _term(self, term: Term, positions: list[str], mask: Vector) -> Vector:
        if term.op == "load":
            index = term.arguments[0] if term.arguments else None
            return self._load(term.dtype, *self._address(term, positions[term.operand], index), mask)
        if term.op == "position":
            first = self.write(f"add i64 {self.operands[term.operand][0]}, {positions[term.operand]}")
            return self.binary("add", self.splat(first, "int64"), self.cast(self._lane_offsets(term.operand), "int64"))
        return self.apply(term.op, term.dtype, *(self.values[k] for k in term.arguments))

    def _across_lanes(self, total: Vector) -> Vector:
        for half in (8, 4, 2, 1):
            order = f"<{LANES} x i32> <{', '.join(f'i32 {lane ^ half}' for lane in range(LANES))}>"
            others = Vector(self.write(f"shufflevector {total}, {total}, {order}"), total.dtype)
            total = self.apply(self.nest.combine, total.dtype, total, others)
        return total

    def _loop(self, level: int, positions: list[str], mask: Vector, total: Vector | None) -> Vector | None:
        def body(index: str, carried: Vector | None, is_partial: bool = False) -> Vector | None:
            moved = [
                self.write(f"add nsw i64 {position}, {self.write(f'mul nsw i64 {index}, {words[1 + level]}')}")
                if kinds[level] == "s"
                else (self.write(f"add nsw i64 {position}, {index}") if kinds[level] == "1" else position)
                for position, kinds, words in zip(positions, self.nest.strides, self.operands, strict=True)
            ]
            if not is_partial:
                return self.level(level + 1, moved, mask, carried)
            left = self.write(f"trunc i64 {self.write(f'sub i64 {self.sizes[level]}, {index}')} to i32")
            return self.level(level + 1, moved, self.binary("icmp slt", self.lanes, self.splat(left, "int32")), carried)

        size, whole = self.sizes[level], "0"
        if level != self.nest.vector_loop:
            return self._repeat("0", size, 1, total, body)
        if self.nest.peels:
            whole = self.write(f"and i64 {size}, {-LANES}")
            total = self._repeat("0", whole, LANES, total, body)
        return self._repeat(whole, size, LANES, total, lambda index, carried: body(index, carried, True))

    def level(self, level: int, positions: list[str], mask: Vector, total: Vector | None) -> Vector | None:
        """Write all that lies within `level` loops."""
        nest, store = self.nest, self.nest.terms[-1]
        for k, term in enumerate(nest.terms[:-1]):
            if self.depths[k] == level:
                self.values[k] = self._term(term, positions, mask)
        reduces_lanes = nest.vector_loop >= nest.n_kept
        if level == nest.n_kept < self.n_loops:
            total = self._loop(level, positions, mask, _identity(nest.combine, store.dtype))
            assert total is not None
            self._store(self._across_lanes(total) if reduces_lanes else total, positions, mask)
            return None
        if level < self.n_loops:
            return self._loop(level, positions, mask, total)
        value = self.values[store.arguments[0]]
        if total is None:
            self._store(value, positions, mask)
            return None
        combined = self.apply(nest.combine, store.dtype, value, total)
        return self.where(mask, combined, total) if reduces_lanes and mask is not _ALL else combined


def function_text(nest: Nest, name: str) -> str:
    """A function that a program can call. Its words are the sizes, and then each operand's address and strides."""
    writer = _NestWriter(nest)
    writer.level(0, ["0"] * len(nest.strides), _ALL, None)
    head = f'define i32 @{name}(ptr %result, ptr %error, ptr %words) nounwind "min-legal-vector-width"="512"'
    return "\n".join([*sorted(writer.declarations), f"{head} {{", "entry:", *writer.lines, "ret i32 0", "}"])
