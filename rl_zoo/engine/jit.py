"""How kernels are compiled, and the arrays that they work on."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from rl_zoo.engine.cache import KernelCache

# Kernels cast their constants with this, or numba would compute in double precision.
F = np.float32
Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise, but NaN and infinity keep their meaning, so that a diverged run is noticed.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code for later runs."""
    compiled: Any = numba.njit(fastmath=_FAST_MATH, error_model="numpy", nogil=True)(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros on a cache line. BLAS may round differently at another alignment."""
    size = int(np.prod(shape))
    raw = np.zeros(size + 16, np.float32)
    start = (-raw.ctypes.data % 64) // 4
    return raw[start : start + size].reshape(shape)


def padded(size: int) -> int:
    """`size` floats, rounded up to whole cache lines."""
    return -(-size // 16) * 16
