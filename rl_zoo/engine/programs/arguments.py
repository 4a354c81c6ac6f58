"""A kernel's arguments as words in memory, and the few instructions that call the kernel with them."""

import struct
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from rl_zoo.engine.programs.callbacks import address_of

_WORD = ir.IntType(64)
# By the struct module's code for each, padded to a word.
_TYPES = {"q": _WORD, "d": ir.DoubleType(), "f4x": ir.FloatType(), "?7x": ir.IntType(8)}
_CODES = {types.int64: "q", types.float64: "d", types.float32: "f4x", types.boolean: "?7x"}


def _array_words(kind: Any, array: np.ndarray) -> tuple[int, ...]:
    is_in_order = kind.layout != "C" or array.flags.c_contiguous
    assert array.dtype == str(kind.dtype) and array.ndim == kind.ndim and is_in_order, (kind, array.dtype, array.shape)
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


@cache
def _machine() -> Any:
    target = binding.Target.from_triple(binding.get_process_triple())
    return binding.create_mcjit_compiler(binding.parse_assembly(""), target.create_target_machine(opt=0, jit=True))


@cache
@global_compiler_lock
def _caller(codes: tuple[str, ...]) -> int:
    """The address of code that a program can call with a kernel's address and such arguments."""
    module, kinds, status = ir.Module(), [_TYPES[code] for code in codes], ir.IntType(32)
    name = f"{__name__}.{''.join(codes)}"
    caller = ir.Function(module, ir.FunctionType(status, [_WORD, _WORD, _WORD.as_pointer(), _WORD]), name)
    builder, (_, error, words, _) = ir.IRBuilder(caller.append_basic_block()), caller.args

    def load(position: int, kind: Any) -> Any:
        return builder.load(builder.bitcast(builder.gep(words, [_WORD(position)]), kind.as_pointer()))

    callee = load(0, ir.FunctionType(status, [_WORD, _WORD, *kinds]).as_pointer())
    unused_result = builder.ptrtoint(builder.alloca(_WORD), _WORD)
    builder.ret(builder.call(callee, [unused_result, error, *(load(k + 1, kind) for k, kind in enumerate(kinds))]))
    _machine().add_module(binding.parse_assembly(str(module)))
    _machine().finalize_object()
    return int(_machine().get_function_address(name))


def pack(address: int, kinds: Sequence[Any], arguments: Sequence[Any]) -> tuple[int, np.ndarray]:
    """Returns the address of the code that makes this call, and the words that it reads."""
    codes, values = zip(*_words(types.Tuple(kinds), arguments), strict=True)
    return _caller(codes), np.frombuffer(struct.pack(f"=q{''.join(codes)}", address, *values), np.int64).copy()
