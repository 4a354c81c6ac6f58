"""Saving and restoring live objects in place, for exact resume."""

import contextlib
import io
import pickle
import random
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

import cloudpickle
import numpy as np
from gymnasium import Space
from gymnasium.utils import EzPickle


class Stateful(Protocol):
    """An env, wrapper or callback that saves itself. Without these methods, its attributes are pickled."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def is_stateful(target: object) -> TypeGuard[Stateful]:
    # Asked of the class, as a wrapper may forward unknown attributes to what it wraps.
    return hasattr(type(target), "state_dict") and hasattr(type(target), "load_state_dict")


def get_random_state() -> dict[str, Any]:
    """The state of the process-wide generators."""
    state = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        state["torch"] = torch.get_rng_state().numpy()
    return state


def set_random_state(state: Mapping[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    if "torch" in state and (torch := sys.modules.get("torch")):
        torch.set_rng_state(torch.from_numpy(state["torch"].copy()))


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    """Let a side job, such as an evaluation, draw random numbers without moving training's."""
    state = get_random_state()
    try:
        yield
    finally:
        set_random_state(state)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, live: Mapping[str, object]) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self.names = {id(target): name for name, target in live.items() if target is not None}

    def persistent_id(self, target: object) -> str | None:
        return self.names.get(id(target))

    def reducer_override(self, target: object) -> Any:
        # These pickle without complaint, and come back as a fresh simulator, a dead handle or a copy of a file.
        is_open_file = isinstance(target, io.TextIOWrapper) and target not in (sys.stdout, sys.stderr)
        if is_open_file or isinstance(target, EzPickle) or type(target).__name__ == "BulletClient":
            raise TypeError(f"{type(target).__name__} does not survive pickling")
        return super().reducer_override(target)


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, live: Mapping[str, object]) -> None:
        super().__init__(io.BytesIO(content))
        self.live = live

    def persistent_load(self, name: str) -> object:
        return self.live[name]


def _dumps(value: object, live: Mapping[str, object]) -> bytes:
    file = io.BytesIO()
    _Pickler(file, live).dump(value)
    return file.getvalue()


def can_pickle(value: object, live: Mapping[str, object]) -> bool:
    try:
        _dumps(value, live)
    except Exception:  # A user's __reduce__ may raise anything.
        return False
    return True


@dataclass
class Snapshot:
    """The attributes of some objects, and the names of those that could not be saved."""

    content: bytes
    lost: list[str]


def capture(objects: Mapping[str, Any], live: Mapping[str, object], skip: Collection[str] = ()) -> Snapshot:
    """Pickle the attributes of `objects` together, so that what they share stays shared.

    :param live: objects that will exist again at restore time. References to them, and to `objects`, are kept by name.
    :param skip: attribute names to leave out
    """
    live = {**live, **objects}
    attributes, own, generators = {}, {}, {}
    for name, target in objects.items():
        if is_stateful(target):
            own[name] = target.state_dict()
            continue
        wanted = {key: value for key, value in vars(target).items() if key not in skip}
        attributes[name] = {key: value for key, value in wanted.items() if not isinstance(value, Space)}
        # A model and its env share their spaces, so those stay in place and only their generators move.
        generators[name] = {key: value._np_random for key, value in wanted.items() if isinstance(value, Space)}
    lost = []
    try:
        return Snapshot(_dumps((attributes, own, generators), live), lost=[])
    except Exception:
        for name, saved in attributes.items():
            for key in [key for key, value in saved.items() if not can_pickle(value, live)]:
                del saved[key]
                lost.append(f"{type(objects[name]).__name__}.{key}")
    return Snapshot(_dumps((attributes, own, generators), live), lost)


def restore(snapshot: Snapshot, objects: Mapping[str, Any], live: Mapping[str, object]) -> None:
    attributes, own, generators = _Unpickler(snapshot.content, {**live, **objects}).load()
    for name, target in objects.items():
        if name in own:
            target.load_state_dict(own[name])
        elif name in attributes:
            vars(target).update(attributes[name])
            for key, generator in generators[name].items():
                if isinstance(vars(target).get(key), Space):
                    vars(target)[key]._np_random = generator
