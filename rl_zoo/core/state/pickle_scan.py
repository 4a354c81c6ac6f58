"""Listing the classes and functions that a pickle would use, without running it."""

import contextlib
import io
import pickle
import zipfile
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

# How the protocols that we write begin. Whatever else begins so is no chance likeness.
_FRAMED = (b"\x80\x04\x95", b"\x80\x05\x95")


class Use(NamedTuple):
    module: str
    name: str
    # Whether it is called, and not just referred to or given attributes.
    is_called: bool = False


UNREADABLE = Use("", "content that can't be read", is_called=True)


class _Blank:
    """Stands in for any object, and takes whatever a pickle puts into it."""

    uses: ClassVar[set[Use]]
    use: ClassVar[Use]

    def __new__(cls, *arguments: object, **keywords: object) -> "_Blank":
        if arguments or keywords:
            cls.uses.add(cls.use._replace(is_called=True))
        return super().__new__(cls)

    def __init__(self, *arguments: object, **keywords: object) -> None:
        self.uses.add(self.use._replace(is_called=True))

    def _take(self, *_: object) -> None:
        pass

    def __call__(self, *_: object) -> None:
        self.uses.add(self.use._replace(name=f"{self.use.name}.__call__", is_called=True))

    __setstate__ = __setitem__ = append = extend = add = _take


def _keeping_bytes(load: Callable[[Any], None]) -> Callable[[Any], None]:
    def load_and_keep(scanner: Any) -> None:
        load(scanner)
        scanner.inner.append(scanner.stack[-1])

    return load_and_keep


def _operations() -> dict[int, Callable[[Any], None]]:
    """What the scanner does for each opcode. A bytearray is read as bytes, which allocates only what is there."""
    usual = {**pickle._Unpickler.dispatch, pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]}
    of_bytes = pickle.SHORT_BINBYTES + pickle.BINBYTES + pickle.BINBYTES8 + pickle.BYTEARRAY8
    return usual | {code: _keeping_bytes(usual[code]) for code in of_bytes}


# The version in Python, as that in C allocates whatever a random byte tells it to.
class _Scanner(pickle._Unpickler):
    dispatch = _operations()

    def __init__(self, file: io.BytesIO, inner: list[bytes]) -> None:
        super().__init__(file)
        self.inner, self.uses = inner, set[Use]()

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
            raise pickle.UnpicklingError(module)
        if (module, name) == ("cloudpickle.cloudpickle", "_builtin_type"):
            return lambda kind: self._bind if kind == "MethodType" else self.find_class("types", kind)
        self.uses.add(use := Use(module, name))
        return type("Blank", (_Blank,), {"uses": self.uses, "use": use})

    def _bind(self, function: _Blank, owner: object) -> object:
        """A method comes back bound to its object. Binding a plain function would be a way to call it."""
        if "." not in function.use.name:
            self.uses.add(function.use._replace(is_called=True))
        return function

    def persistent_load(self, name: object) -> None:
        return None


def uses_in(content: bytes) -> set[Use]:
    """What a pickle names, with the pickles and torch files that it holds as bytes. Other data names nothing."""
    found, todo = set[Use](), [content]
    while todo:
        content = todo.pop()
        if content.startswith(b"PK\3\4"):
            with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
                todo += [archive.read(name) for name in archive.namelist() if name.lower().endswith(".pkl")]
                continue
            found.add(UNREADABLE)
        scanner = _Scanner(file := io.BytesIO(content), todo)
        try:
            scanner.load()
            # torch's older format is several pickles in a row.
            todo += filter(None, [file.read()])
        except Exception:  # Data that is no pickle can raise nearly anything.
            if scanner.uses or content.startswith(_FRAMED):
                found.add(UNREADABLE)
        found |= scanner.uses
    return found
