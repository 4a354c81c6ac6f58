"""Saving and restoring live objects in place, for exact resume."""

import enum
import io
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Protocol, TypedDict, TypeGuard

import cloudpickle
from gymnasium import Space
from gymnasium.utils import EzPickle

from rl_zoo.core.renames import RenamingUnpickler
from rl_zoo.core.state.listed import ListedState


class Stateful(Protocol):
    """An env, wrapper or callback that saves itself. Without these methods, its attributes are pickled."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def is_stateful(target: object) -> TypeGuard[Stateful]:
    # Asked of the class, as a wrapper may forward unknown attributes to what it wraps.
    return hasattr(type(target), "state_dict") and hasattr(type(target), "load_state_dict")


class _StreamError(TypeError):
    """An open file or a generator, whose position a pickle would not bring back."""


def _is_stream(target: object) -> bool:
    if isinstance(target, io.IOBase):
        is_in_memory = isinstance(target, io.BytesIO | io.StringIO)
        return not is_in_memory and not target.closed and target.readable()
    return (
        isinstance(target, Iterator)
        and type(target).__reduce__ is object.__reduce__
        and not hasattr(target, "__dict__")
    )


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, live: Mapping[str, object]) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self.names = {id(target): name for name, target in live.items() if target is not None}

    def persistent_id(self, target: object) -> str | None:
        return self.names.get(id(target))

    def reducer_override(self, target: object) -> Any:
        if _is_stream(target):
            raise _StreamError
        # These pickle without complaint, and come back as a fresh simulator, a dead handle or a copy of a file.
        is_open_file = isinstance(target, io.TextIOWrapper) and target not in (sys.stdout, sys.stderr)
        if is_open_file or isinstance(target, EzPickle) or type(target).__name__ == "BulletClient":
            raise TypeError(f"{type(target).__name__} does not survive pickling")
        # Early releases of Python 3.11 would write a call of `getattr`, for which a colleague would need --trust.
        if isinstance(target, enum.Enum) and type(target).__reduce_ex__ is enum.Enum.__reduce_ex__:
            return type(target), (target.value,)
        return super().reducer_override(target)


class _Unpickler(RenamingUnpickler):
    def __init__(self, content: bytes, live: Mapping[str, object]) -> None:
        super().__init__(io.BytesIO(content))
        self.live = live

    def persistent_load(self, name: str) -> object:
        return self.live[name]


def _dumps(value: object, live: Mapping[str, object]) -> bytes:
    file = io.BytesIO()
    _Pickler(file, live).dump(value)
    return file.getvalue()


def pickled(value: object, live: Mapping[str, object] | None = None) -> bytes | None:
    """None if the value can't be pickled."""
    try:
        return _dumps(value, live or {})
    except Exception:  # A user's __reduce__ may raise anything.
        return None


def holds_stream(value: object, live: Mapping[str, object] | None = None) -> bool:
    try:
        _dumps(value, live or {})
    except Exception as error:
        return isinstance(error, _StreamError)
    return False


class Snapshot(TypedDict):
    """The attributes of some objects, and the names of those that could not be saved."""

    content: bytes
    lost: list[str]


def capture(
    objects: Mapping[str, Any], live: Mapping[str, object], skip: Collection[str] | Callable[[Any, str], bool] = ()
) -> Snapshot:
    """Pickle the attributes of `objects` together, so that what they share stays shared.

    :param live: objects that will exist again at restore time. References to them, and to `objects`, are kept by name.
    :param skip: attribute names to leave out, or a test of an object and a name
    """
    live, is_skipped = {**live, **objects}, skip if callable(skip) else lambda _, key: key in skip
    attributes, own, generators = {}, {}, {}
    for name, target in objects.items():
        if is_stateful(target):
            own[name] = target.state_dict()
            continue
        others = vars(target)
        if isinstance(target, ListedState):
            own[name], others = target.split_attributes()
        wanted = {key: value for key, value in others.items() if not is_skipped(target, key)}
        attributes[name] = {key: value for key, value in wanted.items() if not isinstance(value, Space)}
        # A model and its env share their spaces, so those stay in place and only their generators move.
        generators[name] = {key: value._np_random for key, value in wanted.items() if isinstance(value, Space)}
    if (content := pickled((attributes, own, generators), live)) is not None:
        return Snapshot(content=content, lost=[])
    lost = []
    listed = [(name, saved) for name, saved in own.items() if not is_stateful(objects[name])]
    for name, saved in (*listed, *attributes.items()):
        for key in [key for key, value in saved.items() if pickled(value, live) is None]:
            del saved[key]
            lost.append(f"{type(objects[name]).__name__}.{key}")
    return Snapshot(content=_dumps((attributes, own, generators), live), lost=lost)


def names_in(snapshot: Snapshot) -> set[str]:
    """The names of the objects that were captured."""
    attributes, own, _ = _Unpickler(snapshot["content"], defaultdict(object)).load()
    return {*attributes, *own}


def restore(
    snapshot: Snapshot, objects: Mapping[str, Any], live: Mapping[str, object], *, keep_equal: bool = False
) -> None:
    """:param keep_equal: leave an attribute that has its saved value, as it may be a view into a simulator"""
    live = {**live, **objects}
    attributes, own, generators = _Unpickler(snapshot["content"], live).load()
    for name, target in objects.items():
        if name in own and is_stateful(target):
            target.load_state_dict(own[name])
        elif name in own:
            vars(target).update(own[name])
        if name in attributes:
            for key, value in attributes[name].items():
                if not keep_equal or pickled(value, live) != pickled(vars(target).get(key), live):
                    vars(target)[key] = value
            for key, generator in generators[name].items():
                if isinstance(vars(target).get(key), Space):
                    vars(target)[key]._np_random = generator
