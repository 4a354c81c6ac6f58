"""A digest of a Python object that is the same in every process, wherever in a notebook its code was typed."""

import dis
import hashlib
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

_SCALARS = (type(None), bool, int, float, complex, str, bytes, type(...))
# Caches, positions in a file, and the generator that a space makes when it is first sampled.
_INCIDENTAL = ("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "__doc__", "_abc_impl", "_np_random")


def is_importable(target: Any) -> bool:
    """Whether a pickle holds a class or a function by its name alone."""
    found: Any = None if target.__module__ == "__main__" else sys.modules.get(target.__module__)
    for name in target.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is target


def _globals_read(code: CodeType) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(*(_globals_read(part) for part in code.co_consts if isinstance(part, CodeType))) - {"__name__"}


class Fingerprint:
    """:ivar classes: those met that no import gives, and `modules` the modules met"""

    def __init__(self, value: Any) -> None:
        self.classes: list[type] = []
        self.modules: set[str] = set()
        self._seen: dict[int, tuple[int, Any]] = {}
        self._hash = hashlib.sha256()
        self._add(value)
        self.digest = self._hash.hexdigest()[:16]

    def _add(self, value: Any) -> None:
        if type(value) in _SCALARS:
            self._hash.update(ascii(value).encode() + b";")
            return
        # Whether two equal tuples are one object is a matter of chance.
        if type(value) not in (tuple, frozenset, CodeType):
            if id(value) in self._seen:
                self._add(f"seen {self._seen[id(value)][0]}")
                return
            self._seen[id(value)] = len(self._seen), value
        parts = self._parts(value)
        self._add(f"{type(value).__name__} of {len(parts)}")
        for part in parts:
            self._add(part)

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) is dict:
            return [pair for pair in value.items() if not (isinstance(pair[0], str) and pair[0] in _INCIDENTAL)]
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value).__module__.startswith("torch") and hasattr(value, "detach"):
            value = value.detach().cpu().numpy()
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, type | FunctionType):
            return self._parts_of_code(value)
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        # The items of a list or a dict come as iterators.
        return [list(part) if index in (3, 4) and part else part for index, part in enumerate(reduced)]

    def _parts_of_code(self, target: type | FunctionType) -> list[Any]:
        if is_importable(target) or target.__module__ == "builtins":
            self.modules.add(target.__module__)
            return [target.__module__, target.__qualname__]
        if isinstance(target, type):
            self.classes.append(target)
            return [target.__name__, target.__bases__, dict(sorted(vars(target).items()))]
        names = sorted(_globals_read(target.__code__) & target.__globals__.keys())
        defaults = [target.__defaults__, target.__kwdefaults__, target.__closure__]
        return [target.__code__, *defaults, *(target.__globals__[name] for name in names)]
