"""Objects that no import gives, such as a class from a notebook's cell, or an array.

A config names one as `rl_zoo_object_<digest>:Name`, and a run keeps it in its folder `objects`: an array as `.npy`, and
anything else as a line of JSON followed by a pickle, which is opened only if it is the user's own, or trusted.
"""

import contextlib
import io
import json
import pickle
import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from rl_zoo.core import files, signing
from rl_zoo.core.errors import BadValue, brief, describe
from rl_zoo.core.signing import NeedsTrust

OBJECT_FORMAT = 1
FOLDER = "objects"
MODULE = re.compile(r"rl_zoo_object_([0-9a-f]{16})")


class Stored(NamedTuple):
    suffix: str
    content: bytes
    # The file that it came from, if its code may not run.
    untrusted: Path | None = None


# By digest: all that this process has been given or has found, and the objects that are in use.
_stored: dict[str, Stored] = {}
_opened: dict[str, Any] = {}
# The classes that `keep` has met in this call, with the ids that cloudpickle had for them before.
_renamed: dict[type, str | None] = {}


def _python() -> str:
    return ".".join(platform.python_version_tuple()[:2])


def _class_ids() -> Any:
    import cloudpickle

    return cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS


def _freeze(value: Any) -> tuple[str, Stored]:
    import cloudpickle
    import numpy as np

    from rl_zoo.core.state.fingerprint import Fingerprint

    fingerprint = Fingerprint(value)
    if type(value) is np.ndarray and not value.dtype.hasobject:
        np.save(file := io.BytesIO(), value)
        return fingerprint.digest, Stored(".npy", file.getvalue())
    # Pickles with one id for a class give one class back. Without that, an enum in a resume point would be unequal to
    # the same enum in the env's code.
    for kind in fingerprint.classes:
        _renamed.setdefault(kind, _class_ids().get(kind))
        _class_ids()[kind] = Fingerprint(kind).digest
    content = cloudpickle.dumps(value)
    header = {"format": OBJECT_FORMAT, "python": _python(), "modules": sorted(fingerprint.modules)}
    header["signature"] = signing.sign(content)
    return fingerprint.digest, Stored(".pkl", json.dumps(header).encode() + b"\n" + content)


def keep(value: Any) -> str:
    """The path by which a config names this object. Use it within `call_scope`."""
    try:
        digest, stored = _freeze(value)
    except Exception as error:  # A user's __reduce__ may raise anything.
        raise BadValue(
            f"{brief(value)} can't be saved with the run ({describe(error)}). "
            "Let it open files and connections itself, and not through a global variable."
        ) from None
    _stored[digest], _opened[digest] = stored, value
    name = getattr(value, "__name__", None)
    name = re.sub(r"\W", "", name if isinstance(name, str) else "") or type(value).__name__
    return f"rl_zoo_object_{digest}:{name}"


def use_stored() -> None:
    """From here on, use copies of the objects as they were saved, and not the caller's own."""
    _opened.clear()


@contextlib.contextmanager
def call_scope() -> Iterator[None]:
    """Within one call, a run uses the caller's very objects. Later the caller may change them."""
    outer = dict(_opened), dict(_renamed)
    try:
        yield
    finally:
        for kind in _renamed.keys() - outer[1].keys():
            before = _renamed.pop(kind)
            _class_ids().pop(kind) if before is None else _class_ids().update({kind: before})
        _opened.clear()
        _opened.update(outer[0])


def find_in(folder: Path, trust: bool) -> None:
    """Take note of the objects that a run or a study keeps. None is opened yet."""
    for path in (folder / FOLDER).glob("[!.]*"):
        if path.stem not in _stored or _stored[path.stem].untrusted:
            content = path.read_bytes()
            header, pickled = signing.split_header(content)
            is_safe = path.suffix == ".npy" or signing.is_trusted(pickled, header.get("signature"))
            if trust and not is_safe:
                signing.remember(pickled)
            _stored[path.stem] = Stored(path.suffix, content, None if trust or is_safe else path)


def named_in(value: object) -> dict[str, Stored]:
    return {digest: _stored[digest] for digest in MODULE.findall(repr(value)) if digest in _stored}


def receive(objects: Mapping[str, Stored]) -> None:
    """Take over those of `named_in`, from another process."""
    _stored.update({digest: stored for digest, stored in objects.items() if digest not in _stored})


def write(value: object, folder: Path) -> None:
    """Keep the objects that `value` names with a run or a study."""
    for digest, stored in named_in(value).items():
        if not (path := folder / FOLDER / f"{digest}{stored.suffix}").exists():
            files.write_bytes(path, stored.content)


def _header(stored: Stored) -> dict[str, Any]:
    return dict(json.loads(io.BytesIO(stored.content).readline()))


def modules_used(value: object) -> list[str]:
    """The modules that the objects in `value` import."""
    pickles = [stored for stored in named_in(value).values() if stored.suffix == ".pkl" and not stored.untrusted]
    return [name for stored in pickles for name in _header(stored)["modules"]]


def _open(digest: str, name: str) -> Any:
    import numpy as np

    if (stored := _stored.get(digest)) is None:
        raise BadValue(f"{name} came from Python, and its file {FOLDER}/{digest}.* is missing. Copy the whole folder.")
    if stored.untrusted:
        raise NeedsTrust(stored.untrusted.parents[1], [f"{name}, pickled in {stored.untrusted}"])
    try:
        if stored.suffix == ".npy":
            return np.load(io.BytesIO(stored.content), allow_pickle=False)
        if (header := _header(stored))["format"] > OBJECT_FORMAT:
            raise BadValue(f"{name} was saved by a newer rl_zoo. Upgrade rl_zoo to open it.")
        if header["python"] != _python():
            # Another version's bytecode can crash the interpreter.
            raise BadValue(f"{name} was saved by Python {header['python']}, and this is {_python()}. Use that one.")
        return pickle.loads(stored.content.partition(b"\n")[2])
    except (ImportError, AttributeError, ValueError, KeyError, EOFError, pickle.UnpicklingError) as error:
        raise BadValue(f"{name} can't be opened from {FOLDER}/{digest}{stored.suffix}: {describe(error)}") from None


def module_of(name: str) -> ModuleType:
    """A module that gives the object under any name."""
    digest, module = name.rpartition("_")[2], ModuleType(name)

    def attribute(name: str) -> Any:
        if digest not in _opened:
            _opened[digest] = _open(digest, name)
        return _opened[digest]

    vars(module)["__getattr__"] = attribute
    return module
