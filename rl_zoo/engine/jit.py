"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise, but NaN and infinity keep their meaning, so that a diverged run is noticed.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}


@cache
def cache_folder() -> Path:
    """A folder per version of the kernels: numba alone would miss a change in a function that a kernel calls."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home) / "rl_zoo" / hashlib.sha256(sources).hexdigest()[:16]


class _QuickCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all of its compiler, and SciPy, which ready machine code does not need."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code for later runs."""
    compiled: Any = numba.njit(fastmath=_FAST_MATH, error_model="numpy", nogil=True)(function)
    configured = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(cache_folder())  # type: ignore[attr-defined]
    try:
        compiled._cache = _QuickCache(function)
    except RuntimeError:
        pass  # No folder is writable, so every run compiles.
    finally:
        numba.config.CACHE_DIR = configured  # type: ignore[attr-defined]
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
