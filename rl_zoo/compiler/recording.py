"""A function as a program, with the arrays that it reads and writes."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_zoo.compiler.descent import Step, watch_optimizer
from rl_zoo.compiler.lowering import lower, output_node
from rl_zoo.compiler.noise import from_numpy
from rl_zoo.compiler.reads import Slot
from rl_zoo.compiler.recorder import Recorder
from rl_zoo.compiler.variables import Condition, Variable, all_hold

_TOLERANCE = 5e-3


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Through tuples, named tuples and dicts."""
    if isinstance(tree, tuple):
        parts = [map_leaves(function, part) for part in tree]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    if isinstance(tree, dict):
        return {key: map_leaves(function, part) for key, part in tree.items()}
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, tuple | dict):
        return [tree]
    return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(part)]


def _are_close(found: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    """An array that should be all zeros may hold the rounding of the others."""
    found, expected = (
        [np.nan_to_num(part.astype(float).ravel(), posinf=0, neginf=0) for part in side] for side in (found, expected)
    )
    floor = 0.01 * max([np.linalg.norm(part) for part in expected], default=0)
    return all(
        np.linalg.norm(ours - theirs) <= _TOLERANCE * (np.linalg.norm(theirs) + floor) + 1e-5 * np.sqrt(ours.size)
        for ours, theirs in zip(found, expected, strict=True)
    )


class Recording:
    """The program reads `inputs`, which have the structure of the function's arguments, and fills `outputs`.

    Python must first fill the arrays of `feeds`: by `feed`, or ahead of time.
    """

    def __init__(self, recorder: Recorder, inputs: tuple[Any, ...], result: Any) -> None:
        self.inputs, self._given = inputs, [part for part in leaves(inputs) if isinstance(part, np.ndarray)]
        self.draws, self.numbers, self.key = recorder.draws, recorder.numbers, recorder.key
        self.from_numpy = recorder.from_numpy
        self.numpy_noise = partial(from_numpy, recorder.from_numpy, recorder.is_normal)
        self.steps: list[Step] = recorder.steps
        self.foreign, self.draws_on_torch, self.reads = recorder.foreign, recorder.draws_on_torch, recorder.reads
        self._is_attached = not self.steps
        # What the changing numbers must meet, and whether any stood in for them when it was recorded.
        self.conditions: list[Condition] = []
        self.variables: list[Slot] = []
        self.has_variables = True
        # Whether its function would still give this recording.
        self.is_current: Callable[[], bool] = lambda: True

        def as_tensor(value: Any) -> Any:
            return recorder.number(value, torch.float64) if type(value) is Variable else value

        self._result, self._recorder = map_leaves(as_tensor, result), recorder
        self._expected = [part.detach().numpy().copy() for part in leaves(self._result) if isinstance(part, Tensor)]
        self._nodes = [output_node(recorder.tensors.read(x)) for x in leaves(self._result) if isinstance(x, Tensor)]
        self._written = [(memory, memory.copy(), before) for memory, before in recorder.tensors.overwritten.values()]
        # Two recordings of the same work have the same description.
        self.description = hash(tuple(
            (x.op, x.shape, x.source.tobytes() if x.op == "constant" else 0, *(y.node.time for y in x.reads()))
            for x in recorder.graph.nodes
        ))  # fmt: skip

    def build(self) -> bool:
        """Make the program, and run it on the recorded inputs. Returns whether it gave torch's results."""
        gradients = [node for step in self.steps for node in step.nodes]
        self.program, arrays = lower(self._recorder.graph, [*self._nodes, *gradients])
        queue = iter(arrays)
        self.outputs = map_leaves(lambda part: next(queue) if isinstance(part, Tensor) else part, self._result)
        with self._memory_kept():
            self.program()
            found = [*arrays[: len(self._nodes)], *(memory for memory, _, _ in self._written)]
            expected = [*self._expected, *(after for _, after, _ in self._written)]
            groups = [([ours], [theirs]) for ours, theirs in zip(found, expected, strict=True)]
            groups += [
                ([x.numpy() for x in step.gradients.values()], [x.numpy() for x in step.expected.values()])
                for step in self.steps
            ]
            agrees = self.draws_on_torch or all(_are_close(*pair) for pair in groups)
        del self._recorder, self._result, self._nodes, self._expected, self._written
        for step in self.steps:
            step.expected, step.nodes = {}, []
        return agrees

    @contextlib.contextmanager
    def _memory_kept(self) -> Iterator[None]:
        try:
            yield
        finally:
            for memory, _, before in self._written:
                memory[:] = before

    @property
    def feeds(self) -> list[np.ndarray]:
        keys = [] if self.key is None else [self.key]
        return [*self.from_numpy, *(array for array, _ in (*self.draws, *self.numbers)), *keys]

    def feed_noise(self) -> None:
        for _, draw in self.draws:
            draw()
        for array, contents in zip(self.from_numpy, self.numpy_noise(1), strict=True) if self.from_numpy else ():
            array[...] = contents[0]
        if self.key is not None:
            self.key[0] = np.random.random_sample()

    def feed_numbers(self) -> None:
        for array, compute in self.numbers:
            array[...] = compute()

    def feed(self) -> None:
        self.feed_noise()
        self.feed_numbers()

    def holds(self) -> bool:
        return all_hold(self.conditions)

    def can_plan_ahead(self, counters: frozenset[str]) -> bool:
        """Whether it can be fed for many runs at once, while those numbers move."""
        return not (self.program.calls_python or any(condition.names & counters for condition in self.conditions))

    def alarm(self, counters: frozenset[str]) -> Callable[[], bool] | None:
        """If the user's code was recorded, it tells quickly that something has changed which that code can read."""
        if not self.reads.has_users_code:
            return None
        slots = [*self.reads.slots.values(), *(slot for slot in self.variables if slot.key not in counters)]
        return self.reads.alarm([slot for slot in slots if slot.place])

    def prepare(self) -> None:
        """Before one or more runs with the optimisers' present settings."""
        if not self._is_attached:
            for step in self.steps:
                step.attach()
                for optimizer in step.optimizers:
                    watch_optimizer(self.reads, optimizer)
            self.reads.remember()
            self._is_attached = True
        for step in self.steps:
            step.prepare()

    def load(self, *arguments: Any) -> None:
        for target, value in zip(self._given, [x for x in leaves(arguments) if isinstance(x, np.ndarray)], strict=True):
            target[...] = value

    def __call__(self, *arguments: Any) -> Any:
        """Its results are overwritten by the next run."""
        self.prepare()
        self.load(*arguments)
        self.feed()
        self.program()
        return self.outputs
