"""Putting off the part of `import torch` that only its compiler and its meta device need.

That part registers the shapes that each operator gives. torch has no setting against it, and it is a quarter of the
import.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_DEFERRED = "torch._meta_registrations"
# Whatever traces, compiles or exports a model begins by importing one of these.
_COMPILER = ("torch._dynamo", "torch._inductor", "torch.onnx")
_pending: list[Callable[[], None]] = []


class _LateLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def on_missing(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            finish_torch_import()
            return getattr(module, name)

        def execute() -> None:
            del vars(module)["__getattr__"]
            SourceFileLoader.exec_module(self, module)

        vars(module)["__getattr__"] = on_missing
        _pending.append(execute)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in _COMPILER:
            finish_torch_import()
        elif name == _DEFERRED and (spec := PathFinder.find_spec(name, path)) and type(spec.loader) is SourceFileLoader:
            spec.loader = _LateLoader(name, spec.loader.path)
            return spec
        return None


def defer_torch_compiler() -> None:
    if "torch" not in sys.modules:
        sys.meta_path.insert(0, _Finder)


def finish_torch_import() -> None:
    """Make torch what it would have been without `defer_torch_compiler`."""
    # A new list, as an import may be going through the old one.
    sys.meta_path = [finder for finder in sys.meta_path if finder is not _Finder]
    while _pending:
        _pending.pop()()
