"""All that a function can have read of Python's objects, and whether any of it has changed since.

Python tells which functions run, with which arguments. From those, and from their globals and closures, this follows
each name that their code holds. So it needs no list of the ways to change a model: a hook, a patched method, a new
layer and a new number are each a changed entry of a dict that the code looked into.
"""

import contextlib
import dis
import functools
import gc
import sys
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from operator import attrgetter, getitem, is_
from typing import Any, NamedTuple

import numpy as np
import torch

from rl_zoo.compiler.errors import is_library, is_users, name_line, place_of, refusal
from rl_zoo.compiler.variables import is_number

# Of the libraries, only these hold a model's settings.
_FOLLOWED: tuple[str, ...] = ("torch.nn.", "stable_baselines3.", "sb3_contrib.")
_FOLLOWED += ("rl_zoo.algos.", "rl_zoo.addons.", "rl_zoo.policies", "rl_zoo.sb3")
# The user's code may call these modules, which neither keep nor write anything.
_PURE = {
    "torch", "numpy", "stable_baselines3", "sb3_contrib", "gymnasium", "rl_zoo", "builtins", "math", "operator", "abc",
    "_operator", "itertools", "functools", "_functools", "collections", "_collections", "typing", "_abc", "contextlib",
    "copy", "dataclasses", "enum", "numbers", "importlib", "_frozen_importlib", "types", "_warnings", "weakref",
}  # fmt: skip
_IMPURE_BUILTINS = {"print", "open", "input"}
_READS_TENSOR = {"numpy", "tolist"}
# With these, code may read an attribute that it does not name.
_BY_ANY_NAME = {"getattr", "vars", "__dict__", "attrgetter", "__getattribute__"}
_SCALARS = (bool, int, float, str, bytes, type(None), np.generic)
_INERT = (*_SCALARS, torch.dtype, torch.device, torch.Size, torch.distributions.Distribution, types.GeneratorType)
_MAX_ITEMS = 2000
# The flag of a class that is written in Python, and so can be patched.
_HEAP_TYPE = 1 << 9
_TENSOR_FACTS = attrgetter("requires_grad", "shape")
_TENSOR_HOOKS = attrgetter("_backward_hooks", "_post_accumulate_grad_hooks")


class _Code(NamedTuple):
    names: frozenset[str]
    is_users: bool
    global_names: frozenset[str] = frozenset()
    is_torchs: bool = False


@functools.lru_cache(4096)
def _describe(code: types.CodeType, module: str) -> _Code:
    inner = [_describe(part, module).names for part in code.co_consts if isinstance(part, types.CodeType)]
    constants = [part for whole in code.co_consts for part in (whole if type(whole) is tuple else [whole])]
    words = [part for part in constants if type(part) is str and part.isidentifier()]
    names = frozenset().union(code.co_names, words, *inner)
    if is_library(module) or "globals" in names:
        return _Code(names, not is_library(module), names, module == "torch.nn.modules.module")
    return _Code(names, True, frozenset(x.argval for x in dis.get_instructions(code) if x.opname.endswith("_GLOBAL")))


@functools.lru_cache(4096)
def _is_inert(kind: type) -> bool:
    return issubclass(kind, _INERT) or kind.__module__.startswith((__package__, "torch.autograd"))


@functools.lru_cache(4096)
def _slots_of(kind: type) -> frozenset[str]:
    members = (pair for base in kind.__mro__ if "__slots__" in vars(base) for pair in vars(base).items())
    return frozenset(name for name, member in members if isinstance(member, types.MemberDescriptorType))


@functools.cache
def _is_followed(module: str) -> bool:
    return module.startswith(_FOLLOWED) or not is_library(module)


class _Attributes:
    """An object's attributes as items, for a cell or an object with slots."""

    def __init__(self, target: object) -> None:
        self.target = target

    def __getitem__(self, name: str) -> object:
        return getattr(self.target, name, None)

    def __setitem__(self, name: str, value: object) -> None:
        setattr(self.target, name, value)


class Slot:
    """A place that holds a value."""

    __slots__ = ("items", "key", "owner", "place", "value")

    def __init__(self, items: Any, key: Any, owner: object, place: str) -> None:
        self.items, self.key, self.owner, self.value = items, key, owner, items[key]
        # The first function of the user's that can reach it.
        self.place = place

    @property
    def identity(self) -> tuple[int, Hashable]:
        return id(self.owner), self.key

    def get(self) -> Any:
        try:
            return self.items[self.key]
        except LookupError:
            return self

    def set(self, value: object) -> None:
        if isinstance(self.owner, type):
            setattr(self.owner, self.key, value)
        else:
            self.items[self.key] = value


class _Collection(NamedTuple):
    items: Any
    copy: Any
    # For an object's attributes, the names that were looked for. For a container, where any item counts, None.
    names: set[str] | None
    owner: object
    place: str


class Reads:
    """:param is_scratch: whether an object's attributes only pass values on within one call"""

    def __init__(self, is_scratch: Callable[[object], bool]) -> None:
        self.is_scratch, self.has_users_code = is_scratch, False
        self.is_paused = self._is_noting = False
        self.slots: dict[tuple[int, Hashable], Slot] = {}
        self.collections: dict[int, _Collection] = {}
        self.tensors: dict[int, torch.Tensor] = {}
        self.arrays: dict[int, tuple[np.ndarray, np.ndarray, str]] = {}
        # By their owners' identities, the attributes that are set for the recording before the function reads them.
        self.preset: set[tuple[int, Hashable]] = set()
        self._seen: dict[tuple[int, int, bool | None], object] = {}
        self._made: dict[int, object] = {}
        # The function that is being looked into, if it is the user's, and the last that was.
        self._place = self.last_place = ""

    def _slot(self, items: Any, key: Any, owner: object, code: _Code) -> None:
        """What counts is the value from when its owner was first seen, as the function may since have written to it."""
        before = self.collections[id(owner)].copy if id(owner) in self.collections else None
        if (slot := self.slots.get((id(owner), key))) is None and not (isinstance(before, dict) and key not in before):
            slot = self.slots[id(owner), key] = Slot(items, key, owner, self._place)
            slot.value = before[key] if isinstance(before, dict) else slot.value
        if slot is not None:
            slot.place = slot.place or self._place
            # The methods of torch's base class only hand a child on, to code that is seen when it gets it.
            if not (code.is_torchs and isinstance(slot.value, torch.nn.Module)):
                self.visit(slot.value, code)

    def _collection(self, items: Any, owner: object, names: Iterable[str] | None = None) -> None:
        if id(owner) not in self.collections:
            copy = dict(items) if isinstance(items, Mapping) else list(items)
            self.collections[id(owner)] = _Collection(items, copy, None if names is None else set(), owner, self._place)
        if self._place and not self.collections[id(owner)].place:
            self.collections[id(owner)] = self.collections[id(owner)]._replace(place=self._place)
        if (known := self.collections[id(owner)].names) is not None and names is not None:
            known.update(names)

    def _attributes(self, owner: object, code: _Code) -> None:
        items, names = vars(owner), code.names
        if code.is_users and not names.isdisjoint(_BY_ANY_NAME):
            names = names.union(value for value in items.values() if type(value) is str)
            names = names.union(key for key, value in items.items() if isinstance(value, _SCALARS))
        self._collection(items, owner, names)
        for name in items.keys() & names:
            self._slot(items, name, owner, code)

    def _object(self, value: object, code: _Code) -> None:
        kind = value if isinstance(value, type) else type(value)
        if code.is_users and (hasattr(kind, "__next__") or kind.__module__.startswith(("numpy.random", "ctypes"))):
            raise refusal(f"uses a {kind.__name__}, which has a state of its own")
        if self._is_new(kind, code, None):
            for base in [base for base in kind.__mro__ if base.__flags__ & _HEAP_TYPE]:
                self._attributes(base, code)
        for name in code.names & _slots_of(kind) if kind is not value else ():
            self._slot(_Attributes(value), name, value, code)
        if hasattr(value, "__dict__") and not isinstance(value, type):
            self._attributes(value, code)

    def _is_new(self, value: object, code: _Code, is_kept: bool | None) -> bool:
        key = id(value), id(code), is_kept
        is_new, self._seen[key] = key not in self._seen, (value, code)
        return is_new

    def visit(self, value: Any, code: _Code, is_kept: bool = True) -> None:
        """:param is_kept: False for an argument or a result, which may have been made within the call"""
        if _is_inert(type(value)) or id(value) in self._made:  # type: ignore[arg-type]
            return
        if not self._is_new(value, code, is_kept or isinstance(value, torch.nn.Module)):
            return
        if isinstance(value, torch.Tensor):
            self.tensors.update({id(value): value} if is_kept else {})
        elif isinstance(value, np.ndarray):
            if is_kept and code.is_users:
                self.arrays.setdefault(id(value), (value, value.copy(), self._place))
        elif isinstance(value, dict | list | tuple | set | frozenset | deque):
            self._container(value, code, is_kept)
        elif isinstance(value, types.FunctionType):
            self._function(value)
        elif isinstance(value, types.MethodType | functools.partial | staticmethod | classmethod | property):
            for part in gc.get_referents(value):
                self.visit(part, code, is_kept)
        elif isinstance(value, types.ModuleType):
            for name in () if is_library(value.__name__) else vars(value).keys() & code.names:
                self._slot(vars(value), name, value, code)
        elif not isinstance(value, types.BuiltinFunctionType) and (is_kept or not hasattr(value, "__next__")):
            self._object(value, code)

    def _container(self, value: Any, code: _Code, is_kept: bool) -> None:
        if len(value) > _MAX_ITEMS:
            if code.is_users:
                raise refusal(f"reads a {type(value).__name__} of more than {_MAX_ITEMS:,} items")
            return
        keys = list(value) if isinstance(value, dict) else range(len(value))
        if is_kept and not isinstance(value, tuple | frozenset):
            self._collection(value, value)
        if is_kept and isinstance(value, dict | list | deque):
            for key in keys:
                self._slot(value, key, value, code)
        else:
            for part in list(value.values() if isinstance(value, dict) else value):
                self.visit(part, code, is_kept)

    def _function(self, function: types.FunctionType) -> None:
        code = _describe(function.__code__, function.__globals__.get("__name__") or "")
        if code.is_users:
            outer = self._place
            self._place = outer or name_line(function.__code__, function.__code__.co_firstlineno)
            for cell in function.__closure__ or ():
                self._slot(_Attributes(cell), "cell_contents", cell, code)
            self.visit((function.__defaults__, function.__kwdefaults__), code)
            self._place = outer

    def watch(self, value: object, *names: str) -> None:
        """Add an object, as code that holds those names would."""
        self._place = ""
        self.visit(value, _Code(frozenset(names), False))

    def watch_items(self, items: Any, keys: Iterable[Hashable], owner: object = None) -> None:
        """Add some items of a container, and its size, but nothing within them."""
        owner = items if owner is None else owner
        self._collection(items, owner, () if isinstance(items, dict) else None)
        for key in keys:
            self.slots.setdefault((id(owner), key), Slot(items, key, owner, ""))

    def _enter(self, frame: types.FrameType, module: str) -> None:
        code, variables = _describe(frame.f_code, module), frame.f_locals
        if frame.f_code.co_name == "__init__" and frame.f_code.co_argcount:
            made = variables[frame.f_code.co_varnames[0]]
            self._made[id(made)] = made
        self.has_users_code |= code.is_users
        self._place = place_of(frame) if code.is_users else ""
        self.last_place = self._place or self.last_place
        for value in variables.values():
            self.visit(value, code, is_kept=False)
        for name in frame.f_globals.keys() & code.global_names if self._is_new(frame.f_globals, code, True) else ():
            if code.is_users or not callable(frame.f_globals[name]):
                self._slot(frame.f_globals, name, sys.modules.get(module, frame.f_globals), code)

    def _on_event(self, frame: types.FrameType, event: str, argument: Any) -> None:
        if self.is_paused:
            return
        if event == "call":
            if _is_followed(module := frame.f_globals.get("__name__") or ""):
                self._enter(frame, module)
            elif module.partition(".")[0] not in _PURE and frame.f_back and is_users(frame.f_back):
                raise refusal(f"calls {module}.{frame.f_code.co_name}", frame.f_back)
        elif event == "return":
            if _is_inert(type(argument)) or isinstance(argument, torch.Tensor) or (reader := frame.f_back) is None:  # type: ignore[arg-type]
                return
            if _is_followed(module := reader.f_globals.get("__name__") or ""):
                code = _describe(reader.f_code, module)
                self._place = place_of(reader) if code.is_users else ""
                self.visit(argument, code, is_kept=False)
        elif event == "c_call":
            name, owner = argument.__name__, getattr(argument, "__self__", None)
            if name in _READS_TENSOR and isinstance(owner, torch.Tensor):
                raise refusal(f"reads a tensor's values ({name})", frame)
            if self.has_users_code and is_users(frame):
                module = argument.__module__ or getattr(argument, "__objclass__", type(owner)).__module__
                is_pure = module.partition(".")[0] in _PURE and name not in _IMPURE_BUILTINS
                if not (is_pure or isinstance(owner, dict | list)):
                    raise refusal(f"calls {name}", frame)

    def pause(self, is_paused: bool) -> bool:
        """Returns whether it was paused."""
        was_paused, self.is_paused = self.is_paused, is_paused
        # A profile function halves Python's speed, but from 3.12 on it takes longer to set one.
        if self._is_noting and was_paused != is_paused and sys.version_info < (3, 12):
            sys.setprofile(None if is_paused else self._on_event)
        return was_paused

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        previous: Any = sys.getprofile()
        self._is_noting = True
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            self._is_noting = False
            sys.setprofile(previous if callable(previous) else None)
            if hasattr(previous, "enable"):  # cProfile's.
                previous.enable()

    def undo_writes(self) -> str | None:
        """Put back all that the function has changed, and stop watching it. Says what of that was meant to last."""
        lasting: list[tuple[str, str]] = []
        self.slots = {key: slot for key, slot in self.slots.items() if key[0] not in self._made}
        self.collections = {key: part for key, part in self.collections.items() if key not in self._made}
        for identity, slot in list(self.slots.items()):
            if identity in self.preset or (slot.key == "training" and slot.get() is not slot.value):
                del self.slots[identity]
            elif (now := slot.get()) is not slot.value:
                is_scratch = self.is_scratch(slot.owner) or (not slot.place and isinstance(now, torch.Tensor))
                lasting += [] if is_scratch else [(slot.place, slot.key if isinstance(slot.key, str) else "an item")]
                if not isinstance(slot.items, list | deque):
                    slot.set(slot.value)
                    del self.slots[identity]
        for address, (items, before, _, owner, place) in list(self.collections.items()):
            if isinstance(items, Mapping):
                added = items.keys() - before.keys()
                if not self.is_scratch(owner):
                    lasting += [(place, str(key)) for key in added if str(key)[:2] != "__"]
                for key in [] if isinstance(owner, type) else added:
                    del items[key]  # type: ignore[attr-defined]
            elif not (len(items) == len(before) and all(map(is_, items, before))):
                lasting.append((place, f"a {type(items).__name__}"))
                items.clear()
                items.update(before) if isinstance(items, set) else items.extend(before)
                del self.collections[address]
                self.slots = {key: slot for key, slot in self.slots.items() if slot.items is not items}
        for address, (array, before, place) in list(self.arrays.items()):
            if array.tobytes() != before.tobytes():
                lasting.append((place, "an array"))
                array[...] = self.arrays.pop(address)[1]
        for address, name in self.preset:
            if address in self.collections:
                (self.collections[address].names or set()).discard(name)
        self._seen, self._made = {}, {}
        self.collections = {key: part._replace(copy=None) for key, part in self.collections.items()}
        place, name = max(lasting, key=lambda pair: bool(pair[0]), default=("", ""))
        return f"{place or 'it'} keeps something between calls ({name})" if name else None

    def remember(self) -> None:
        """Take the present values as those to compare with."""
        slots = [slot for slot in self.slots.values() if slot.get() is not slot]
        self._items, self._keys = [slot.items for slot in slots], [slot.key for slot in slots]
        self._watched, self._values = slots, list(map(getitem, self._items, self._keys))
        self._sized = [part.items for part in self.collections.values()]
        self._contents = [set(part) if isinstance(part, Mapping | set) else None for part in self._sized]
        self._tensors, self._sets = list(self.tensors.values()), [part for part in self._sized if isinstance(part, set)]
        self._sizes, self._facts = list(map(len, self._sized)), self._other_facts()

    def _other_facts(self) -> list[object]:
        tensors = self._tensors
        facts: list[object] = [*map(torch.Tensor.data_ptr, tensors), *map(_TENSOR_FACTS, tensors)]
        facts += [pair == (None, None) or [list(hooks or ()) for hooks in pair] for pair in map(_TENSOR_HOOKS, tensors)]
        return [*facts, *map(frozenset, self._sets), *[array.tobytes() for array, _, _ in self.arrays.values()]]

    def are_unchanged(self) -> bool:
        """This takes microseconds, as it runs no Python loop."""
        try:
            is_same = all(map(is_, map(getitem, self._items, self._keys), self._values))
        except LookupError:
            is_same = False
        if is_same and list(map(len, self._sized)) == self._sizes:
            return self._other_facts() == self._facts
        if self.changed_numbers() or self._has_other_changes():
            return False
        self.remember()
        return True

    def alarm(self, slots: list[Slot]) -> Callable[[], bool]:
        """Tells whether one of these, or an array, has changed since now."""
        items, keys, arrays = [x.items for x in slots], [x.key for x in slots], [x[0] for x in self.arrays.values()]
        values, contents = [slot.get() for slot in slots], [array.tobytes() for array in arrays]

        def has_changed() -> bool:
            try:
                return not all(map(is_, map(getitem, items, keys), values)) or [x.tobytes() for x in arrays] != contents
            except LookupError:
                return True

        return has_changed

    def changed_numbers(self) -> list[Slot]:
        pairs = zip(self._watched, self._values, strict=True)
        return [slot for slot, old in pairs if is_number(old) and is_number(slot.get()) and slot.get() != old]

    def _has_other_changes(self) -> bool:
        for slot, old in zip(self._watched, self._values, strict=True):
            now = slot.get()
            if now is not old and not (isinstance(old, _SCALARS) and type(now) is type(old) and now == old):
                return True
        for part, size, keys in zip(self.collections.values(), self._sizes, self._contents, strict=True):
            if len(part.items) != size and (part.names is None or part.names & (part.items.keys() - keys)):
                return True
        return self._other_facts() != self._facts
