"""A kernel's arguments as words in memory, and the few instructions that call the kernel with them."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numba import types

from rl_zoo.engine.machine_code import link
from rl_zoo.engine.programs.callbacks import address_of

# By the struct module's code for each, padded to a word.
_TYPES = {"q": "i64", "d": "double", "f4x": "float", "?7x": "i8"}
_CODES = {types.int64: "q", types.float64: "d", types.float32: "f4x", types.boolean: "?7x"}


def _array_words(kind: Any, array: np.ndarray) -> tuple[int, ...]:
    is_in_order = kind.layout != "C" or array.flags.c_contiguous
    assert array.dtype == kind.dtype.name and array.ndim == kind.ndim and is_in_order, (kind, array.dtype, array.shape)
    return 0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides


def _generator_words(generator: np.random.Generator) -> tuple[Any, ...]:
    bits: Any = generator.bit_generator.ctypes
    functions = (bits.next_uint64, bits.next_uint32, bits.next_double)
    return 0, bits.state_address, bits.state.value, *map(address_of, functions), bits.bit_generator.value, 0, 0


def _words(kind: Any, value: Any) -> Iterator[tuple[str, Any]]:
    """The members of a value, in the order in which numba passes them. A 0 stands for each Python object in it."""
    if kind in _CODES:
        yield _CODES[kind], value
    elif hasattr(kind, "types"):
        for pair in zip(kind.types, value, strict=True):
            yield from _words(*pair)
    else:
        words = _array_words(kind, value) if isinstance(kind, types.Array) else _generator_words(value)
        yield from (("q", word) for word in words)


def caller_text(codes: tuple[str, ...], name: str) -> str:
    """Code that a program can call with a kernel's address and such arguments."""
    lines, values = [], []
    for k, kind in enumerate(["ptr", *(_TYPES[code] for code in codes)]):
        lines += [f"%at{k} = getelementptr i64, ptr %words, i64 {k}", f"%word{k} = load {kind}, ptr %at{k}"]
        values.append(f"{kind} %word{k}")
    lines += ["%unused = alloca i64", f"%status = call i32 %word0(ptr %unused, ptr %error, {', '.join(values[1:])})"]
    return "\n".join([f"define i32 @{name}(ptr %result, ptr %error, ptr %words) {{", *lines, "ret i32 %status", "}"])


def pack(address: int, kinds: Sequence[Any], arguments: Sequence[Any]) -> tuple[int, np.ndarray]:
    """Returns the address of the code that makes this call, and the words that it reads."""
    codes, values = zip(*(word for pair in zip(kinds, arguments, strict=True) for word in _words(*pair)), strict=True)
    words = np.frombuffer(struct.pack(f"=q{''.join(codes)}", address, *values), np.int64).copy()
    return link(codes, caller_text), words
