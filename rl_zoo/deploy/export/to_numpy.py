"""An export as one Python module that needs only numpy."""

import base64
import contextlib
import importlib.util
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_zoo.compiler.graph import Array, Node
from rl_zoo.core.spaces import Path as Keys
from rl_zoo.core.spaces import children_of, is_nested
from rl_zoo.deploy.export.check import Episode, Player
from rl_zoo.deploy.export.controller import MASK, Controller
from rl_zoo.deploy.export.loops import Loop, Plan, size_of
from rl_zoo.deploy.export.ports import Port, arrays_of
from rl_zoo.deploy.export.templates import render

_FUNCTIONS = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "round": "rint",
    "pow": "power",
    "lshr": "right_shift",
}
_LETTERS = "abcdefghijklmnopqrstuvwxyz"


class NumpyExport:
    def __init__(self, controller: Controller, name: str) -> None:
        self.controller, self.name, self.plan = controller, name, Plan(controller)
        plan = self.plan
        nodes = [*plan.constants, *plan.inputs, *(loop.target for loop in plan.loops)]
        self.numbers = {node: index for index, node in enumerate(dict.fromkeys(nodes))}
        # Each is a memory, an offset, a shape and strides. A view with no memory is of its own positions.
        self.views: dict[tuple[Any, ...], int] = {}
        self.body = [line for loop in plan.loops for line in self._lines(loop)]

    def _view(self, array: Array, *, of_positions: bool = False) -> str:
        shape, strides, offset = array.layout
        shape = tuple(size if stride else 1 for size, stride in zip(shape, strides, strict=True))
        key = (None if of_positions else self.numbers[array.node], offset, shape, strides)
        return f"v[{self.views.setdefault(key, len(self.views))}]"

    def _lines(self, loop: Loop) -> list[str]:
        values, lines = list[str](), list[str]()
        for index, term in enumerate(loop.terms):
            given, array = [values[k] for k in term.arguments], loop.operands[term.operand]
            if term.op in ("load", "position") and not given:
                values.append(self._view(array, of_positions=term.op == "position"))
                continue
            if term.op == "store":
                break
            if term.op == "load":
                text = f"m[{self.numbers[array.node]}][{self._view(array, of_positions=True)} + {given[0]}]"
            elif term.op == "cast":
                text = f"{given[0]}.astype({term.dtype!r})"
            else:
                text = f"np.{_FUNCTIONS.get(term.op, term.op)}({', '.join(given)})"
            values.append(f"t{index}")
            lines.append(f"t{index} = {text}")
        target, last = loop.operands[-1], loop.terms[loop.terms[-1].arguments[0]]
        combine = f"np.{loop.combine}"
        if len(given) > 1:
            memory, places = f"m[{self.numbers[target.node]}]", f"{self._view(target, of_positions=True)} + {given[1]}"
            lines.append(f"places, values = (np.broadcast_to(x, {loop.shape}) for x in ({places}, {given[0]}))")
            return [*lines, f"{combine}.at({memory}, places, values)" if loop.combine else f"{memory}[places] = values"]
        if not (loop.reduced and loop.combine):
            return [*lines, f"{self._view(target)}[...] = {given[0]}"]
        is_product = loop.combine == "add" and last.op == "mul" and len(loop.terms) == 4
        spans = [any(part.layout.strides[k] for part in loop.operands[:-1]) for k in loop.reduced]
        if is_product and all(spans):
            every = _LETTERS[: len(loop.shape)]
            kept = "".join(letter for k, letter in enumerate(every) if k not in loop.reduced)
            cut = ", ".join("0" if k in loop.reduced else ":" for k in range(len(every)))
            factors = ", ".join(values[k] for k in last.arguments)
            return [f"{self._view(target)}[{cut}] = np.einsum('{every},{every}->{kept}', {factors})"]
        whole = f"np.broadcast_to({given[0]}, {loop.shape})"
        return [*lines, f"{self._view(target)}[...] = {combine}.reduce({whole}, {tuple(loop.reduced)}, keepdims=True)"]

    def _memory(self, node: Node) -> str:
        if node not in self.plan.constants:
            return f"np.zeros({size_of(node)}, {node.dtype!r})"
        return f"_CONSTANTS[{self.numbers[node]}]"

    def _action(self, space: Any, found: dict[Keys, str], path: Keys = ()) -> str:
        if not is_nested(space):
            return (
                f"int({found[path]}[0])"
                if isinstance(space, spaces.Discrete)
                else f"{found[path]}.reshape({space.shape}).copy()"
            )
        parts = {key: self._action(part, found, (*path, key)) for key, part in children_of(space).items()}
        if isinstance(space, spaces.Tuple):
            return f"({', '.join(parts.values())},)"
        return "{" + ", ".join(f"{key!r}: {text}" for key, text in parts.items()) + "}"

    def _text(self, about: list[str]) -> str:
        controller, plan = self.controller, self.plan
        slots = dict(zip([port.name for port in controller.inputs + controller.states], plan.inputs, strict=True))

        def described(port: Port) -> tuple[Any, ...]:
            choices = port.choices and tuple(part.tolist() for part in port.choices)
            count = port.counter and self.numbers[slots[port.counter]]
            return port.name, self.numbers[slots[port.name]], port.shape, choices, port.path, count, port.within

        results = [f"m[{self.numbers[node]}]" for node in plan.outputs]
        encoded = {
            x: base64.b64encode(a.astype(a.dtype.newbyteorder("<")).tobytes()).decode()
            for x, a in plan.constants.items()
        }
        return render(
            "policy.py.jinja",
            about=[line for text in about for line in textwrap.wrap(ascii(text)[1:-1], 116)],
            constants=[(np.dtype(node.dtype).newbyteorder("<").str, text) for node, text in encoded.items()],
            memories=list(map(self._memory, self.numbers)),
            views=list(self.views),
            inputs=[described(port) for port in controller.observed if not port.name.startswith("count")],
            mask=next((described(port) for port in controller.inputs if port.name == MASK), None),
            states=list(
                zip(
                    (self.numbers[slots[x.name]] for x in controller.states),
                    results[len(controller.outputs) :],
                    strict=True,
                )
            ),
            body=self.body,
            action=self._action(
                controller.lower[1], dict(zip((x.path for x in controller.outputs), results, strict=False))
            ),
        )

    @contextlib.contextmanager
    def player(self, episodes: list[Episode]) -> Iterator[Player]:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "policy.py")).write_text(self._text([]), "utf-8")
            spec: Any = importlib.util.spec_from_file_location("exported_policy", path)
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        policy = module.Policy()

        def play(episode: Episode) -> Iterator[list[np.ndarray]]:
            policy.reset()
            for step in episode:
                action = policy.act(step.observation, *[] if step.mask is None else [step.mask])
                yield [part[0] for part in arrays_of(self.controller.outputs, action).values()]

        yield play

    def usage(self) -> list[str]:
        mask = ", action_mask" * any(port.name == MASK for port in self.controller.inputs)
        return [f"Make a Policy(). Call its reset() before each episode, and act(observation{mask}) at each step."]

    def content(self, about: list[str], episodes: list[Episode]) -> bytes:
        return self._text(about).encode()
