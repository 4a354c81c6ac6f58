"""An export as one C99 header, which needs only math.h and no heap."""

import contextlib
import ctypes
import math
import re
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.compiler.graph import Array, Node
from rl_zoo.compiler.layout import Layout
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.deploy.export.check import TOLERANCE, Episode, Player, batch_of
from rl_zoo.deploy.export.controller import MASK, Controller
from rl_zoo.deploy.export.loops import Loop, strided
from rl_zoo.deploy.export.ports import Port, arrays_of
from rl_zoo.deploy.export.templates import render
from rl_zoo.deploy.export.to_numpy import NumpyExport

_TYPES = {
    "bool": "unsigned char", "uint8": "unsigned char", "int8": "signed char", "int16": "short", "int32": "int",
    "int64": "long long", "float32": "float", "float64": "double",
}  # fmt: skip
_OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "and": "&",
    "or": "|",
    "xor": "^",
    "lt": "<",
    "le": "<=",
    "eq": "==",
}
# The self-test holds at most so many steps and, unless it is one step, so many numbers.
_TEST_STEPS, _TEST_NUMBERS = 8, 256


def _literal(value: Any, dtype: str) -> str:
    if not dtype.startswith("float"):
        return str(int(value)) + "LL" * (dtype == "int64")
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-" * int(value < 0) + "INFINITY"
    return f"{np.format_float_scientific(np.float32(value))}f" if dtype == "float32" else repr(float(value))


def _listed(values: np.ndarray, dtype: str) -> str:
    texts = [_literal(value, dtype) for value in np.ravel(values).tolist()]
    return ",\n    ".join(", ".join(texts[start : start + 8]) for start in range(0, len(texts), 8))


def _public_dtype(port: Port) -> str:
    """The natural type of an argument."""
    return "float32" if port.dtype.kind == "f" else "uint8" if port.dtype.name in ("bool", "uint8") else "int32"


def _extreme(op: str, a: str, b: str) -> str:
    return f"({a} {'>' if op == 'maximum' else '<'} {b} ? {a} : {b})"


def _combined(op: str, total: str, value: str) -> str:
    return f"{total} + {value}" if op == "add" else _extreme(op, total, value)


class CExport:
    def __init__(self, controller: Controller, name: str) -> None:
        self.controller, self.prefix, self.in_numpy = controller, name, NumpyExport(controller, name)
        self.plan = plan = self.in_numpy.plan
        self.places, self.lengths = plan.scratch()
        self.ports = dict(zip(plan.inputs, controller.inputs + controller.states, strict=True))
        self.names: dict[str, str] = {}
        for port in controller.inputs + controller.outputs + controller.states:
            own = re.sub(r"[^A-Za-z0-9]+", "_", port.name).strip("_")
            self.names[port.name] = f"{own}_{len(self.names)}" if own in self.names.values() else own
        # By type and contents, the name of each table of constants.
        self.tables: dict[tuple[str, bytes], str] = {}
        self.stack = 0
        self.body = [line for loop in plan.loops for line in self._lines(loop)]

    def _table(self, values: np.ndarray) -> str:
        return self.tables.setdefault((values.dtype.name, values.tobytes()), f"{self.prefix}_table_{len(self.tables)}")

    def _entry(self, array: Array, order: list[int], index: str = "") -> str:
        """The text of one entry, within loops in this order."""
        node, layout = array.node, array.layout
        if node in self.plan.constants and not index:
            # Laid out anew, so that the loops run through it in step.
            values = np.ascontiguousarray(strided(self.plan.constants[node], layout).transpose(order))
            if values.size == 1:
                return f"({_literal(values.item(), node.dtype)})"
            if values.size <= len(self.plan.constants[node]):
                sizes = [size if stride else 1 for size, stride in zip(layout.shape, layout.strides, strict=True)]
                return f"{self._table(values)}[{self._position(Layout.dense(sizes, order))}]"
        position = self._position(layout._replace(offset=layout.offset + self.places.get(node, 0))) + index
        if node in self.plan.constants:
            return f"{self._table(self.plan.constants[node])}[{position}]"
        return self._input(node, position) if node in self.ports else f"state->work_{node.dtype}[{position}]"

    def _input(self, node: Node, position: str) -> str:
        port = self.ports[node]
        name = self.names[port.name]
        if any(port is state for state in self.controller.states):
            return f"state->{name}[{position}]"
        text = f"{name}[{position}] != 0" if port.name == MASK else f"{name}[{position}]" if port.shape else name
        if port.counter:
            # The caller's array holds only the items that there are.
            text = f"{position} < {self.names[port.counter]} * {port.size // port.shape[0]} ? {text} : 0"
        return f"({_TYPES[node.dtype]})({text})"

    @staticmethod
    def _position(layout: Layout) -> str:
        moves = [f"i{k}" + f" * {stride}" * (stride != 1) for k, stride in enumerate(layout.strides) if stride]
        return " + ".join([*[str(layout.offset)] * bool(layout.offset or not moves), *moves])

    def _operation(self, op: str, dtype: str, given: list[str], kinds: list[str]) -> str:
        if op in _OPERATORS:
            return f"{given[0]} {_OPERATORS[op]} {given[1]}"
        if op in ("maximum", "minimum"):
            return _extreme(op, *given)
        if op == "where":
            return "{} ? {} : {}".format(*given)
        if op == "cast":
            return f"{given[0]} != 0" if dtype == "bool" else given[0]
        if not kinds[0].startswith("float"):
            return {"abs": "{0} < 0 ? -{0} : {0}", "fmod": "{0} % {1}"}.get(op, f"{op}({', '.join(given)})").format(
                *given
            )
        if op == "tanh" and dtype == "float32":
            # Several times as fast as tanhf, and as exact but for values very near 0.
            return f"1.0f - 2.0f / (expf(2.0f * {given[0]}) + 1.0f)"
        return f"{ {'abs': 'fabs', 'round': 'rint'}.get(op, op) }{'f' * (dtype == 'float32')}({', '.join(given)})"

    def _lines(self, loop: Loop) -> list[str]:
        target, store, reduced = loop.operands[-1], loop.terms[-1], loop.reduced if loop.combine else []
        kept = [k for k, size in enumerate(loop.shape) if size > 1 and k not in reduced]
        if len(store.arguments) == 1:
            kept.sort(key=lambda k: (loop.shape[k] if reduced else 0, -target.layout.strides[k]))
        # The widest dimension goes inside the sum, so that a compiler can take whole vectors without reordering it.
        inner = [kept.pop()] if reduced and kept else []
        order, body = [*kept, *reduced, *inner], []
        order = [*(k for k in range(len(loop.shape)) if k not in order), *order]
        for index, term in enumerate(loop.terms[:-1]):
            given, kinds = [f"t{k}" for k in term.arguments], [loop.terms[k].dtype for k in term.arguments]
            if term.op == "load":
                text = self._entry(loop.operands[term.operand], order, "".join(f" + {name}" for name in given))
            elif term.op == "position":
                text = self._position(loop.operands[term.operand].layout)
            else:
                text = self._operation(term.op, term.dtype, given, kinds)
            body.append(f"const {_TYPES[term.dtype]} t{index} = ({_TYPES[term.dtype]})({text});")

        def within(dimensions: list[int], lines: list[str]) -> list[str]:
            heads = " ".join(f"for (long i{k} = 0; i{k} < {loop.shape[k]}; i{k}++)" for k in dimensions)
            return [f"{heads} {{".lstrip(), *(f"    {line}" for line in lines), "}"]

        value, kind = f"t{store.arguments[0]}", _TYPES[store.dtype]
        place = self._entry(target, order, "".join(f" + t{k}" for k in store.arguments[1:]))
        if not reduced:
            is_combined = loop.combine and len(store.arguments) > 1
            return within(
                kept, [*body, f"{place} = ({kind})({_combined(loop.combine, place, value) if is_combined else value});"]
            )
        width, total = (loop.shape[inner[0]], f"total[i{inner[0]}]") if inner else (1, "total[0]")
        self.stack = max(self.stack, width * np.dtype(store.dtype).itemsize)
        is_first = " && ".join(f"i{k} == 0" for k in reduced)
        update = _combined(loop.combine, total, value)
        update = update if loop.combine == "add" else f"{is_first} ? {value} : {update}"
        summed = within([*reduced, *inner], [*body, f"{total} = ({kind})({update});"])
        return within(kept, [f"{kind} total[{width}] = {{0}};", *summed, *within(inner, [f"{place} = {total};"])])

    def _argument(self, port: Port) -> str:
        kind, name = _TYPES[_public_dtype(port)], self.names[port.name]
        if any(port is output for output in self.controller.outputs):
            return f"{kind} *{name}"
        return f"const {kind} *{name}" if port.shape else f"{kind} {name}"

    def _refusals(self, port: Port) -> list[str]:
        name, count = self.names[port.name], port.size
        count_text = f"{self.names[port.counter]} * {count // port.shape[0]}" if port.counter else count
        value = f"{name}[i]" if port.shape else name
        if port.name == MASK:
            return [f"{{ int any = 0; for (long i = 0; i < {count}; i++) any |= {value}; if (!any) return -1; }}"]
        if port.dtype.kind == "f":
            test = f"!({value} - {value} == 0)"
        elif port.choices:
            first, number = (np.ravel(part).astype(np.int32) for part in port.choices)
            low, high = (f"{self._table(part)}[i % {len(part)}]" for part in (first, first + number))
            test = f"{value} < {low} || {value} >= {high}"
        else:
            return []
        return [f"for (long i = 0; i < {count_text}; i++) if ({test}) return -1;"]

    def _test(self, episode: Episode) -> dict[str, Any]:
        controller = self.controller
        numbers = sum(port.size for port in controller.inputs)
        steps = episode[: max(min(_TEST_STEPS, _TEST_NUMBERS // numbers), 1)]
        rows = [batch_of(controller, step) | arrays_of(controller.outputs, step.action) for step in steps]
        ports = controller.inputs + controller.outputs
        recorded = {x.name: np.concatenate([row[x.name] for row in rows]).astype(_public_dtype(x)) for x in ports}
        return {"steps": len(steps), "recorded": recorded}

    def _text(self, about: list[str], episodes: list[Episode]) -> str:
        controller, plan = self.controller, self.plan
        counts_first = sorted(controller.inputs, key=lambda port: not port.name.startswith("count"))
        refusals, test = [line for port in counts_first for line in self._refusals(port)], self._test(episodes[0])
        results = [f"state->work_{node.dtype}[{self.places[node]} + i]" for node in plan.outputs]

        def described(port: Port, result: str = "") -> dict[str, Any]:
            is_state = any(port is state for state in controller.states)
            kind = _TYPES[port.dtype.name if is_state else _public_dtype(port)]
            values = "" if is_state else _listed(test["recorded"][port.name], _public_dtype(port))
            return {"name": self.names[port.name], "type": kind, "port": port, "result": result, "values": values}

        return render(
            "policy.h.jinja",
            prefix=self.prefix,
            about=[
                line
                for text in about
                for line in textwrap.wrap(re.sub(r"\*/|/\*|\?\?|\\", "_", ascii(text)[1:-1]), 116)
            ],
            signature=self._signature(),
            tables=[(_TYPES[x], name, _listed(np.frombuffer(data, x), x)) for (x, data), name in self.tables.items()],
            work=[(_TYPES[dtype], dtype, length) for dtype, length in self.lengths.items()],
            inputs=list(map(described, controller.inputs)),
            outputs=list(map(described, controller.outputs, results)),
            states=list(map(described, controller.states, results[len(controller.outputs) :])),
            refusals=refusals,
            body=self.body,
            steps=test["steps"],
            tolerance=_literal(TOLERANCE, "float32"),
        )

    def _signature(self) -> str:
        arguments = map(self._argument, self.controller.inputs + self.controller.outputs)
        return f"int {self.prefix}_act({', '.join([f'{self.prefix}_state *state', *arguments])})"

    def _compiled(self, compiler: str, episodes: list[Episode], folder: Path) -> Any:
        controller, prefix = self.controller, self.prefix
        names = ", ".join(self.names[port.name] for port in controller.inputs + controller.outputs)
        arguments = ", ".join(map(self._argument, controller.inputs + controller.outputs))
        (folder / "check.c").write_text(
            f"{self._text([], episodes)}static {prefix}_state checked_state;\n"
            f"void checked_reset(void) {{ {prefix}_reset(&checked_state); }}\n"
            f"int checked_act({arguments}) {{ return {prefix}_act(&checked_state, {names}); }}\n"
        )
        command = [compiler, "-O1", "-shared", "-fPIC", "check.c", "-o", "check.so", "-lm"]
        if (done := subprocess.run(command, cwd=folder, capture_output=True, text=True)).returncode:
            raise ZooError(f"The header does not compile, so it was not saved: {done.stderr[:400]}")
        return ctypes.CDLL(str(folder / "check.so"))

    @contextlib.contextmanager
    def player(self, episodes: list[Episode]) -> Iterator[Player]:
        controller = self.controller
        if (compiler := shutil.which("cc")) is None:
            note(f"There is no cc here, so numpy runs the same loops for the check. Call {self.prefix}_self_test().")
            with self.in_numpy.player(episodes) as in_numpy:
                yield in_numpy
            return

        def play(episode: Episode) -> Iterator[list[np.ndarray]]:
            library.checked_reset()
            for step in episode:
                given = batch_of(controller, step)
                inputs = [np.ascontiguousarray(given[port.name][0], _public_dtype(port)) for port in controller.inputs]
                outputs = [np.zeros(port.size, _public_dtype(port)) for port in controller.outputs]
                scalars = [
                    None if port.shape else np.ctypeslib.as_ctypes_type(_public_dtype(port))
                    for port in controller.inputs
                ]
                arguments = [kind(x.item()) if kind else x.ctypes for kind, x in zip(scalars, inputs, strict=True)]
                if library.checked_act(*arguments, *(part.ctypes for part in outputs)):
                    raise ZooError("The env gave an observation that is not in its space, which the header refuses.")
                yield outputs

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            library = self._compiled(compiler, episodes, Path(folder))
            yield play

    def usage(self) -> list[str]:
        weights = sum(len(data) for _, data in self.tables)
        state = sum(np.dtype(dtype).itemsize * length for dtype, length in self.lengths.items())
        state += sum(port.dtype.itemsize * port.size for port in self.controller.states)
        # A fair bound for a 32-bit controller, where double precision is a library's.
        code = 4096 + 96 * len(self.plan.loops)
        return [
            f"Call {self.prefix}_reset(&state) before each episode, and at each step: {self._signature()}",
            "It returns 0, or -1 for an input that is NaN, infinite or out of its range, and then changes nothing.",
            f"Flash: {weights:,} bytes of weights, and about {code:,} of code. "
            f"RAM: {state:,} bytes in {self.prefix}_state, and about {self.stack + 256:,} of stack.",
        ]

    def content(self, about: list[str], episodes: list[Episode]) -> bytes:
        return self._text(about, episodes).encode()
