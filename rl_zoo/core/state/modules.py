"""State that the user's code keeps outside its objects: on classes, and in the variables of modules."""

import inspect
import pickle
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any

import xxhash

from rl_zoo.core.libraries import is_local
from rl_zoo.core.state.snapshot import holds_stream, pickled

_IMMUTABLE = (type(None), bool, int, float, str, bytes, tuple, frozenset)


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that it names, in its inner functions too."""
    return set(code.co_names).union(*(names_in(part) for part in code.co_consts if isinstance(part, CodeType)))


class _Globals:
    """A function's globals as attributes. One that was saved from a notebook has its own, which no module holds."""

    def __init__(self, function: Any) -> None:
        self.__dict__ = function.__globals__


def _members(owner: Any, names: Iterable[str]) -> Iterator[tuple[Any, str]]:
    return ((owner, name) for name in sorted(names) if name in vars(owner) and not name.startswith("_abc"))


def _variables(classes: Iterable[type]) -> dict[str, tuple[Any, str]]:
    """The class attributes and the global variables that the code of `classes` can reach, with their owners."""
    found, seen = {}, set()

    def visit(target: Any) -> None:
        if id(target) in seen or not is_local(getattr(target, "__module__", None) or ""):
            return
        seen.add(id(target))
        if inspect.isclass(target):
            members = list(_members(target, [name for name in vars(target) if not name.startswith("__")]))
            for part in (*target.__bases__, vars(target).get("__init__"), vars(target).get("__call__")):
                visit(part)
        elif inspect.isfunction(function := inspect.unwrap(target)):
            names = names_in(function.__code__)
            is_own = function.__globals__.get("__name__") == target.__module__
            members = list(_members(_Globals(function) if is_own else sys.modules[target.__module__], names))
            modules = [vars(owner)[name] for owner, name in members if isinstance(vars(owner)[name], ModuleType)]
            members += [part for module in modules if is_local(module.__name__) for part in _members(module, names)]
        else:
            return
        for owner, name in members:
            value = vars(owner)[name]
            code = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
            if inspect.isclass(code) or inspect.isroutine(code) or inspect.isdatadescriptor(value):
                visit(code)
            elif not isinstance(value, ModuleType):
                found[f"{owner.__name__}.{name}"] = (owner, name)
                visit(type(value))

    for kind in classes:
        visit(kind)
    return found


class ModuleState:
    """The variables that some objects' code reaches. Only those that have changed since the start are saved."""

    def __init__(self, objects: Iterable[object]) -> None:
        self.variables = _variables(kind for target in objects for kind in type(target).__mro__)
        self.at_start = {name: xxhash.xxh3_64_digest(content) for name, content in self.contents().items()}

    def _values(self) -> dict[str, Any]:
        return {name: vars(owner).get(key) for name, (owner, key) in self.variables.items()}

    def shared(self) -> dict[str, object]:
        """The mutable values by name. An attribute that refers to one of them must still do so after a resume."""
        return {f"global {name}": value for name, value in self._values().items() if not isinstance(value, _IMMUTABLE)}

    def contents(self) -> dict[str, bytes]:
        return {name: content for name, value in self._values().items() if (content := pickled(value)) is not None}

    def changes(self) -> dict[str, bytes]:
        contents = self.contents()
        return {name: part for name, part in contents.items() if xxhash.xxh3_64_digest(part) != self.at_start.get(name)}

    def streams(self) -> list[str]:
        return [name for name, value in self._values().items() if holds_stream(value)]

    def restore(self, contents: dict[str, bytes]) -> None:
        values, present = self._values(), self.contents()
        loaded: dict[tuple[int, bytes], Any] = {}
        for name, content in contents.items():
            if name in self.variables and content != present.get(name):
                # Two modules may have one object under a name each.
                value = loaded.setdefault((id(values[name]), content), pickle.loads(content))
                setattr(*self.variables[name], value)
