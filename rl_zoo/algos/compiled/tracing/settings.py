"""The Python values that a module's forward pass reads, which a trace turns into constants."""

import inspect
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from gymnasium import Space
from torch import nn

from rl_zoo.algos.compiled.tracing.builder import Unreadable
from rl_zoo.core.libraries import is_library

# Each gives a value that can be compared with the one before.
Probe = Callable[[], object]

_SCALARS = (bool, int, float, str, slice, type(None), torch.device, torch.dtype)
# A trace sees what is done with these, or else they don't change.
_FOLLOWED = (nn.Module, torch.Tensor, Space, type, types.BuiltinFunctionType)
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_PURE_MODULES = ("torch", "math", "numpy")


def _frozen(value: Any) -> object:
    if isinstance(value, list | tuple | dict):
        return [_frozen(part) for part in (value.items() if isinstance(value, dict) else value)]
    return value if isinstance(value, _SCALARS) else id(value)


def _probe(owner: Any, name: str) -> object:
    return _frozen(owner.get(name))


def _names(code: types.CodeType) -> set[str]:
    inner = [part for part in code.co_consts if isinstance(part, types.CodeType)]
    return set(code.co_names).union(*map(_names, inner))


def _below(value: Any, name: str, module: nn.Module, seen: set[Any]) -> Iterator[Probe]:
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _below(part, name, module, seen)
    elif isinstance(value, types.FunctionType):
        yield from _read_by(value, module, seen)
    elif isinstance(value, property | staticmethod | classmethod):
        yield from _below(getattr(value, "fget", None) or value.__func__, name, module, seen)  # type: ignore[union-attr]
    elif isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] in _PURE_MODULES:
        return
    elif not isinstance(value, _SCALARS + _FOLLOWED) or (isinstance(value, type) and not is_library(value.__module__)):
        raise Unreadable(f"it reads {name}, which may change unseen")


def _read_by(function: Any, module: nn.Module, seen: set[Any]) -> Iterator[Probe]:
    if function in seen or is_library(function.__module__ or ""):
        return
    seen.add(function)
    names = _names(function.__code__)
    if names & {"random", "print", "open"}:
        raise Unreadable("it draws random numbers, or writes something")
    classes = [vars(kind) for kind in type(module).__mro__ if not is_library(kind.__module__)]
    for owner in (vars(module), *classes, function.__globals__):
        for name in names & owner.keys() - {"training"}:
            yield partial(_probe, owner, name)
            yield from _below(owner[name], name, module, seen)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__":
            yield partial(lambda cell: _frozen(cell.cell_contents), cell)
            yield from _below(cell.cell_contents, name, module, seen)


def probes_of(module: nn.Module, method: str = "forward") -> list[Probe]:
    """If none of them changes, a trace of this method still holds. Raises Unreadable where that can't be known."""
    function = inspect.getattr_static(type(module), method)
    probes: list[Probe] = [lambda: [part.data_ptr() for part in module.buffers(recurse=False)]] * bool(module._buffers)
    if not is_library(type(module).__module__):
        return [*probes, *_read_by(function, module, set())]
    settings = [name for name, value in vars(module).items() if type(value) in (int, float) or name == "approximate"]
    return probes + [partial(vars(module).get, name) for name in settings if type(module) is not nn.Linear]


def state_of(module: nn.Module, probes: list[Probe]) -> object:
    """Differs after a forward pass that keeps something, in the module or in a variable outside it."""
    public = {name: value for name, value in vars(module).items() if name not in _OF_EVERY_MODULE}
    return _frozen([public, module._buffers]), [probe() for probe in probes]
