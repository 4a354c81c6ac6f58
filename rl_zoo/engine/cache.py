"""The kernels' machine code, kept on disk between runs.

numba's own cache has no checksum, and numbers its files through an index. Two processes that write it at once, perhaps
on unlike CPUs, can take the same number. Here a file's name says all that its code depends on.
"""

import contextlib
import gzip
import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from rl_zoo.core import files


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@cache
def _version() -> str:
    """Of all the kernels together, since each relies on those that it calls."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return _digest((sources, sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__))


class KernelCache:
    """One kernel's cache. Whatever goes wrong with it costs a recompile at most."""

    def __init__(self, function: Callable[..., Any], signature: Any, context: Any) -> None:
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}-{_digest(signature)}.gz"
        self.source_folder, self.context = Path(inspect.getfile(function)).parent, context

    def _paths(self) -> Iterator[Path]:
        """In the user's cache folder, and then beside the source, for a home that can't be written."""
        name = Path("rl_zoo", _version(), _digest(self.context.codegen().magic_tuple()), self.name)
        with contextlib.suppress(RuntimeError):  # The user has no home.
            home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
            yield home / name
        yield self.source_folder / "__pycache__" / name

    def exists(self) -> bool:
        return any(map(os.path.exists, self._paths()))

    def load(self) -> Any:
        # numba would first import all of its compiler, and SciPy, which ready machine code does not need.
        rtsys.initialize(self.context)
        for path in self._paths():
            with contextlib.suppress(Exception):  # A damaged file fails in many ways, at the latest by gzip's checksum.
                return CompileResult._rebuild(self.context, *pickle.loads(gzip.decompress(path.read_bytes())))
        return None

    def save(self, code: Any) -> None:
        if code.library.has_dynamic_globals:
            return  # The code holds addresses of this process.
        content = gzip.compress(dumps(code._reduce()), compresslevel=0)
        for path in self._paths():
            with contextlib.suppress(OSError):
                return files.write_bytes(path, content)
