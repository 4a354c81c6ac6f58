"""Programs: tables of calls, which one kernel runs. Joining calls in a new way needs no compiling."""

import ctypes
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from rl_zoo.engine.jit import Arguments, Indices, Kernel, Table, call_address, inner_kernel, kernel
from rl_zoo.engine.programs.arguments import pack
from rl_zoo.engine.programs.callbacks import Callback, CallbackFailed, address_of, call_back, real_error

_NO_CALLS = np.zeros((0, 2), np.int64)
_CLOCK = ctypes.CFUNCTYPE(ctypes.c_int64)(time.perf_counter_ns)


@intrinsic
def _call_entry(typing_context: Any, code: Any, data: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.inttoptr(values[1], context.get_value_type(types.voidptr))
        return call_address(context, builder, values[0], types.none(types.voidptr), [data])

    return types.none(types.int64, types.int64), generate


@kernel
def run(table: Table) -> None:
    """:param table: for each call, the address of the code and that of its data"""
    for step in range(len(table)):
        _call_entry(table[step, 0], table[step, 1])


class Program:
    """Its parts, one after another. A part that is None is left out."""

    def __init__(self, *parts: "Program | None") -> None:
        given = list(filter(None, parts))
        self.table: np.ndarray = np.concatenate([_NO_CALLS, *(part.table for part in given)])
        self.calls_python: bool = any(part.calls_python for part in given)
        # The table holds only addresses.
        self.kept_alive: list[Any] = given

    @classmethod
    def of(cls, code: int, words: np.ndarray, *kept_alive: object) -> "Program":
        """One call of the machine code at this address."""
        program = cls()
        program.table, program.kept_alive = np.array([[code, words.ctypes.data]]), [words, kept_alive]
        return program

    def __call__(self) -> None:
        try:
            run(self.table)
        except CallbackFailed as failure:
            raise real_error(failure) from None


def call(target: Kernel[Arguments, Any], *arguments: Arguments.args, **_: Arguments.kwargs) -> Program:
    """One call of a kernel. Numbers are fixed now, and arrays are read when it runs."""
    return Program.of(*pack(target.load(), target.signature.args, arguments), arguments)


def _around(inner: Program, outer: Program) -> Program:
    outer.calls_python = inner.calls_python
    outer.kept_alive.append(inner)
    return outer


@inner_kernel
def _repeat(count: Indices, table: Table) -> None:
    for _ in range(count[0]):
        run(table)


def repeat(count: np.ndarray, *parts: Program | None) -> Program:
    """The parts, as many times as `count[0]` says when this runs. A count of 0 or 1 makes it a condition."""
    inner = Program(*parts)
    return _around(inner, call(_repeat, count, inner.table))


@inner_kernel
def advance(counter: Indices, modulus: int) -> None:
    counter[0] = (counter[0] + 1) % modulus


@inner_kernel
def _run_python(address: int) -> None:
    if not call_back(address):
        raise CallbackFailed


def python_call(function: Callable[[], object]) -> Program:
    callback = Callback(function)
    program = call(_run_python, callback.address)
    program.calls_python = True
    program.kept_alive.append(callback)
    return program


@inner_kernel
def _timed(table: Table, period: int, clock: int, tally: Indices) -> None:
    tally[0] += 1
    if tally[0] % period:
        run(table)
        return
    started = call_back(clock)
    run(table)
    tally[1] += period * (call_back(clock) - started)


class Timer:
    """Estimates the time of a program from every `period`-th run, as the clock is slower than a small program."""

    def __init__(self, period: int = 1) -> None:
        self.period, self._tally = period, np.zeros(2, np.int64)

    def timed(self, inner: Program) -> Program:
        return _around(inner, call(_timed, inner.table, self.period, address_of(_CLOCK), self._tally))

    def take_seconds(self) -> float:
        """Those since the last call."""
        nanoseconds, self._tally[1] = int(self._tally[1]), 0
        return nanoseconds / 1e9


@inner_kernel
def check_indices(is_outside: Indices) -> None:
    if is_outside[0]:
        raise IndexError("An index is out of range. An observation or an action may not be in its space.")


CONTROL_KERNELS = (run, _repeat, advance, _run_python, _timed, check_indices)
