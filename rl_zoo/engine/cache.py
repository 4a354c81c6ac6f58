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
import uuid
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@cache
def _version() -> str:
    """Of all the kernels together, since each relies on those that it calls."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return digest((sources, sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__))


def _folder_name() -> Path:
    return Path("rl_zoo", _version(), digest(cpu_target.target_context.codegen().magic_tuple()))


class CacheFile:
    """In the user's cache folder, or else beside the source, for a home that can't be written."""

    def __init__(self, name: str, source_folder: Path) -> None:
        self.paths = [source_folder / "__pycache__" / _folder_name() / name]
        with contextlib.suppress(RuntimeError):  # The user has no home.
            home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
            self.paths.insert(0, home / _folder_name() / name)

    def read(self) -> bytes | None:
        for path in self.paths:
            with contextlib.suppress(OSError, EOFError, zlib.error):  # Damage shows at the latest in gzip's checksum.
                return gzip.decompress(path.read_bytes()) or None
        return None

    def write(self, content: bytes) -> None:
        for path in self.paths:
            with contextlib.suppress(OSError):
                # No wait for the disk, as a file that a crash has damaged is only compiled again.
                path.parent.mkdir(parents=True, exist_ok=True)
                scratch = path.with_name(f"{uuid.uuid4().hex}.part")
                scratch.write_bytes(gzip.compress(content, compresslevel=0))
                return os.replace(scratch, path)


class KernelCache(CacheFile):
    """One kernel's cache. Whatever goes wrong with it costs a recompile at most."""

    def __init__(self, function: Callable[..., Any], signature: Any) -> None:
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}-{digest(signature)}.gz"
        super().__init__(name, Path(inspect.getfile(function)).parent)

    def load(self) -> CompileResult | None:
        # numba would first import all of its compiler, and SciPy, which ready machine code does not need.
        rtsys.initialize(cpu_target.target_context)
        content = self.read()
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(content)) if content else None

    def save(self, code: Any) -> None:
        # Code with dynamic globals holds addresses of this process.
        if not code.library.has_dynamic_globals:
            self.write(dumps(code._reduce()))
