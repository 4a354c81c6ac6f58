"""Matrix products from inside a kernel, by a BLAS library."""

import contextlib
import ctypes
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from rl_zoo.engine.jit import Matrix, inner_kernel


def portable_sgemm() -> int:
    return int(get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))


@cache
def sgemm_address() -> int:
    """Torch's own `sgemm` where it exports one, as it can be several times faster than SciPy's.

    Kernels take the address as an argument, because numba can't cache code that has one built in.
    """
    import torch

    with contextlib.suppress(OSError, AttributeError):
        if torch.backends.mkl.is_available():
            library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
            return ctypes.cast(library.sgemm_, ctypes.c_void_p).value or portable_sgemm()
    return portable_sgemm()


@intrinsic
def _call_fortran(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the function at `address` with a pointer to each scalar and to each array's data."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        for kind, value in zip(signature.args[1], cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(builder.inttoptr(values[0], function_type.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.void(address, arguments), generate


@inner_kernel
def blas_matmul(sgemm: int, a: Matrix, transpose_a: bool, b: Matrix, transpose_b: bool, out: Matrix) -> None:
    """out = a @ b, each transposed if asked. All three are C-ordered float32 matrices."""
    inner = a.shape[0] if transpose_a else a.shape[1]
    # Fortran sees each matrix transposed, so ask it for b' a'. 84 and 78 are the letters T and N.
    flags = (np.uint8(84 if transpose_b else 78), np.uint8(84 if transpose_a else 78))
    sizes = (np.int32(out.shape[1]), np.int32(out.shape[0]), np.int32(inner))
    inputs = (np.float32(1), b, np.int32(b.shape[1]), a, np.int32(a.shape[1]))
    output = (np.float32(0), out, np.int32(out.shape[1]))
    _call_fortran(sgemm, flags + sizes + inputs + output)
