"""Errors that reach the user as a short message, with no traceback."""

import contextlib
import difflib
import importlib
import re
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from types import ModuleType

from rl_zoo.core.console import python_command

_CLONE = Path(__file__).parents[2]


class ZooError(Exception):
    """A failure whose message names the cause and the way out."""


class ConfigError(ZooError):
    """A file or flag that can't be used as it is."""


class BadValue(ConfigError):
    """A value that is wrong wherever it came from. The caller adds the place."""


NOT_FINITE_ADVICE = "Look for a division by zero or an unstable simulation in the env or its wrappers."


class NotFinite(ZooError):
    """NaN or infinity in an observation, a reward or the weights."""


class Interrupted(ZooError):
    """A signal stopped the run."""

    def __init__(self, message: str, signal_number: int = 2) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextlib.contextmanager
def errors_at(place: object, kind: type[ConfigError] = ConfigError) -> Iterator[None]:
    """Raise a BadValue again as `kind`, with the flag, key or line that it came from in front."""
    try:
        yield
    except BadValue as error:
        raise kind(f"{place}: {error}".removeprefix(": ")) from None


def did_you_mean(word: object, known: Iterable[str]) -> str:
    """A sentence with the closest known word, after a space, or nothing if none is close."""
    by_lower = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(str(word).lower(), by_lower, n=1, cutoff=0.65)
    return f" Did you mean '{by_lower[matches[0]]}'?" if matches else ""


def brief(value: object, limit: int = 60) -> str:
    """`repr`, cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def describe(error: BaseException) -> str:
    """One line for an exception of any kind."""
    text = " ".join(str(error).split())
    return text if isinstance(error, ZooError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def install_hint(extra: str) -> str:
    """The command that installs an extra's packages for this Python. It needs no clone, and leaves rl_zoo as it is."""
    try:
        needs = [line.partition(";") for line in metadata.requires("rl_zoo") or ()]
    except metadata.PackageNotFoundError:
        needs = []
    packages = [name.strip() for name, _, marker in needs if re.search(rf"extra == .{extra}.$", marker)]
    # A clone that is run in place has no metadata.
    return f"Install it: {python_command('-m', 'pip', 'install', *packages or [f'{_CLONE}[{extra}]'])}"


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ZooError(f"{purpose} needs the package '{module}' ({error}). {install_hint(extra)}") from None
