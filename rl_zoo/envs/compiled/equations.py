"""Compiling the methods of a compiled env into one kernel."""

import inspect
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np
import xxhash
from numba import literal_unroll, types

from rl_zoo.core.errors import ZooError
from rl_zoo.core.libraries import is_local
from rl_zoo.core.state.modules import names_in
from rl_zoo.core.state.snapshot import pickled
from rl_zoo.engine.cache import KernelCache
from rl_zoo.engine.compiled_envs import DONE, OBSERVE, PHASE, REWARD, START
from rl_zoo.engine.jit import Kernel
from rl_zoo.envs.compiled.mistakes import check_instructions, check_method

# In the order of their phases.
METHODS = ("start", "transition", "observe")
_ARGUMENTS = {
    "start": "self, state, rng",
    "transition": "self, state, action, rng",
    "observe": "self, state, observation",
}
_STATE, _GENERATOR = types.float64[::1], types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
# An index out of bounds raises an error, as in Python, and so does a division by zero.
_OPTIONS: dict[str, Any] = {"fastmath": False, "boundscheck": True, "error_model": "python"}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_NO_CACHE = SimpleNamespace(load=lambda: None, save=lambda code: None)
_kernels: dict[Any, "Equations"] = {}


def _helpers(function: Any) -> dict[str, Any]:
    """The plain functions that it calls, of its own module or another of the user's."""
    found = {name: function.__globals__.get(name) for name in sorted(names_in(function.__code__))}
    own = {name: part for name, part in found.items() if inspect.isfunction(part)}
    return {
        name: part for name, part in own.items() if part.__module__ == function.__module__ or is_local(part.__module__)
    }


def _method(kind: type, name: str) -> Any:
    method = getattr(kind, name, None)
    is_right = inspect.isfunction(inspect.getattr_static(kind, name, None))
    if not is_right or len(inspect.signature(method).parameters) != _ARGUMENTS[name].count(",") + 1:  # type: ignore[arg-type]
        raise ZooError(f"{kind.__name__} needs a plain method `def {name}({_ARGUMENTS[name]})`, with no decorator.")
    return method


def _functions(kind: Any) -> list[Any]:
    """The methods, and the helpers that they reach."""
    found = [_method(kind, name) for name in kind.compiled_methods]
    for function in found:
        found += [helper for helper in dict.fromkeys(_helpers(function).values()) if helper not in found]
    return found


def _as_attribute(value: Any) -> tuple[Any, Any] | None:
    """The type and the value that compiled code gets for an attribute, if it can have it."""
    if isinstance(value, tuple) and all(isinstance(part, int | float | np.number) for part in value):
        value = np.array(value)
    if isinstance(value, np.ndarray):
        is_plain = value.dtype.kind in "biuf" and value.dtype != np.float16 and value.dtype.isnative
        return (numba.typeof(np.asarray(value)).copy(readonly=True), value) if is_plain else None
    kinds = (bool | np.bool_, int | np.integer, np.float32, float | np.floating)
    pairs = zip(kinds, (types.boolean, types.int64, types.float32, types.float64), strict=True)
    return next(((own, value) for kind, own in pairs if isinstance(value, kind)), None)


def attributes_of(kind: type, env: Any) -> dict[str, tuple[Any, Any]]:
    """Those that the methods of `kind` may read: the env's or, failing that, the constants of its twin."""
    names = {name for function in _functions(kind) for name in names_in(function.__code__)} - {"state"}
    found = {name: _as_attribute(getattr(env, name, getattr(kind, name, None))) for name in sorted(names)}
    return {name: pair for name, pair in found.items() if pair}


def _dispatchers(functions: list[Any]) -> dict[Any, Any]:
    """Each function compiled on demand, in a namespace where its helpers are too."""
    compiled, namespaces = {}, {function: dict(function.__globals__) for function in functions}
    for function, namespace in namespaces.items():
        twin = FunctionType(function.__code__, namespace, None, function.__defaults__, function.__closure__)
        compiled[function] = numba.njit(**_OPTIONS, **_NO_WRAPPERS)(twin)
    for function, namespace in namespaces.items():
        namespace.update({name: compiled[helper] for name, helper in _helpers(function).items()})
    return compiled


def _advancing(methods: dict[str, Any], is_discrete: bool) -> Any:
    inlined, start, transition, observe = numba.njit(inline="always"), *map(methods.get, METHODS)
    pick = inlined((lambda action: action[0]) if is_discrete else (lambda action: action))

    def begin(self: Any, state: Any, before: Any, rng: Any, is_start: bool) -> None:
        for k in range(len(state)):
            before[k] = state[k]
        if is_start:
            for k in range(len(state)):
                state[k] = 0
            start(self, state, rng)  # type: ignore[misc]

    # A simulator keeps its own state, and is reset in Python.
    prepare = inlined(begin if start else lambda self, state, before, rng, is_start: None)

    def advance(self: Any, state: Any, before: Any, action: Any, rng: Any, observation: Any, outcome: Any) -> None:
        prepare(self, state, before, rng, outcome[PHASE] == START)
        if outcome[PHASE] != START:
            results, k = transition(self, state, pick(action), rng), REWARD  # type: ignore[misc]
            for value in literal_unroll(results):
                outcome[k] = value
                k += 1
        outcome[PHASE] = OBSERVE
        observe(self, state, observation)  # type: ignore[misc]
        outcome[PHASE] = DONE

    return advance


class Equations(Kernel[..., None]):
    """Starts an episode or takes a step, as the outcome's phase says, and then observes."""

    def __init__(
        self, kind: Any, attributes: dict[str, Any], state: Any, action: Any, observation: Any, is_discrete: bool
    ) -> None:
        self.kind, self.functions = kind, _functions(kind)
        self.methods = dict(zip(kind.compiled_methods, _dispatchers(self.functions).values(), strict=False))
        advance = _advancing(self.methods, is_discrete)
        # Machine code is found by its name, which must differ from that of any other env's.
        advance.__module__, advance.__name__, advance.__qualname__ = kind.__module__, kind.__name__, kind.__qualname__
        super().__init__(advance, for_python=False, **_OPTIONS)
        own = types.NamedTuple(list(attributes.values()), type(kind.__name__, (tuple,), {"_fields": tuple(attributes)}))
        self.signature = types.none(own, state, _STATE, action, _GENERATOR, observation, _STATE)
        self.arguments = {
            "start": (own, state, _GENERATOR),
            "transition": (own, state, types.int64 if is_discrete else action, _GENERATOR),
            "observe": (own, state, observation),
        }

    @cached_property
    def cache(self) -> Any:
        """Only for our own envs. A user's may depend on anything, and stale code would give a wrong result."""
        if not self.kind.__module__.startswith(__package__):
            return _NO_CACHE
        sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
        return KernelCache(self.function, (self.signature, sources))

    def compile(self, env: Any) -> None:
        self.build(may_compile=False)
        if not self.is_built:
            check_instructions(self.functions)
            for name, method in self.methods.items():
                check_method(self.kind, name, method, self.arguments[name], env, self.functions)
            self.build()


def _plain(value: Any) -> Any:
    return (value.shape, value.dtype.str, value.tobytes()) if isinstance(value, np.ndarray) else (type(value), value)


def constants_of(kind: type) -> list[Callable[[], Any]]:
    """Each reads a number or an array that compiled code holds as a constant: a global, in the function's module or in
    another of the user's, or a variable of a closure."""
    readers: list[Callable[[], Any]] = []
    for function in _functions(kind):
        names, namespaces = sorted(names_in(function.__code__)), [function.__globals__]
        for namespace in namespaces:
            modules = [part for part in map(namespace.get, names) if inspect.ismodule(part) and is_local(part.__name__)]
            namespaces += [vars(part) for part in modules if all(vars(part) is not known for known in namespaces)]
            readers += [partial(namespace.get, name) for name in names]
        readers += [partial(getattr, cell, "cell_contents") for cell in function.__closure__ or ()]
    return [read for read in readers if _as_attribute(read())]


def values_of(constants: list[Callable[[], Any]]) -> list[Any]:
    return [_plain(read()) for read in constants]


def equations_for(kind: type, env: Any, attributes: dict[str, Any], *rest: Any) -> Equations:
    """The compiled kernel, which envs of one class and with attributes of the same types share."""
    functions = _functions(kind)
    digest = xxhash.xxh3_64_digest(pickled(values_of(constants_of(kind))) or b"")
    key = (kind, *functions, digest, *attributes.items(), *rest)
    if key not in _kernels:
        equations = Equations(kind, attributes, *rest)
        equations.compile(env)
        _kernels[key] = equations
    return _kernels[key]
