"""Memory as a kernel sees it, from an address. Pointers compile much sooner than arrays do."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from rl_zoo.engine.jit import Vector, inline


def _pointer_to(item: Any) -> Any:
    def pointer(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(item)(types.int64), generate

    return intrinsic(pointer)


floats, doubles, integers, words, signed_bytes, unsigned_bytes = map(
    _pointer_to, (types.float32, types.float64, types.int64, types.int32, types.int8, types.uint8)
)


def _view(item: Any) -> Any:
    """The signature and the code of a function from an address and a size to a vector that does not own its memory."""
    kind, size = types.Array(item, 1, "C"), item.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, *shape = values
        array, step = context.make_array(kind)(context, builder), address.type(size)
        data = builder.inttoptr(address, array.data.type)
        context.populate_array(array, data=data, shape=shape, strides=[step], itemsize=step, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.int64), generate


@intrinsic
def vector(typing_context: Any, address: Any, size: Any) -> Any:
    return _view(types.float32)


@intrinsic
def indices(typing_context: Any, address: Any, size: Any) -> Any:
    return _view(types.int64)


@intrinsic
def flat(typing_context: Any, array: Any) -> Any:
    """A matrix as a vector. The result does not keep it alive, so the matrix must be the kernel's argument."""
    signature, view = _view(types.float32)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        given = context.make_array(array)(context, builder, values[0])
        return view(context, builder, signature, [builder.ptrtoint(given.data, given.nitems.type), given.nitems])

    return signature.return_type(array), generate


@inline
def aligned_scratch(size: int) -> Vector:
    """At least that many entries, from the start of a cache line."""
    room = np.empty(size + 16, np.float32)
    return room[(64 - room.ctypes.data % 64) // 4 :]
