"""Readers of single values. Each takes what a person typed and returns the value, or raises BadValue."""

import math
import re
from collections.abc import Callable
from typing import Any

from rl_zoo.core.errors import BadValue, brief, did_you_mean

MAX_DEPTH = 32
MAX_VALUES = 50_000
# More episodes than this, or more frames of a video, are a slip of the hand: they would never end, or fill the disk.
MAX_COUNT = 1_000_000

# Marks a string that stands for an object to import, where any other string is just text.
IMPORT = "import:"

Reader = Callable[[Any], Any]

_SUFFIXES = {"k": 10**3, "m": 10**6, "b": 10**9}
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class _MaybeThousands(float):
    """A number typed like 100.000, which is a hundred thousand in much of the world."""


def parse_number(text: str) -> int | float:
    text = text.replace("_", "").replace("\u2212", "-")
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    return _MaybeThousands(text) if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) else float(text)


def _to_number(value: Any) -> int | float:
    if isinstance(value, str):
        try:
            value = parse_number(value.strip())
        except ValueError:
            if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", value.strip()):
                raise BadValue(f"{value} has a comma. Write it with a point: {value.replace(',', '.')}") from None
    if value is None:
        raise BadValue("it has no value. Give a number, or remove it.")
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise BadValue(f"expected a number, not {brief(value)}.")
    if abs(value) > 1e300 and isinstance(value, int):
        raise BadValue("the number is too large.")
    if math.isnan(value):
        raise BadValue("expected a number, not NaN.")
    return value


def number(low: float = -math.inf, high: float = math.inf, *, above: bool = False, infinite: bool = False) -> Reader:
    """A float from `low` (or, with `above`, over it) to `high`."""

    def read(value: Any) -> float:
        result = float(_to_number(value))
        if math.isinf(result) and not infinite:
            raise BadValue("expected a finite number.")
        if result < low or result > high or (above and result == low):
            if high == math.inf:
                raise BadValue(f"must be {'above' if above else 'at least'} {low:g}, not {result:g}.")
            guess = f" Did you mean {result / 100:g}?" if high == 1 and 2 <= result <= 100 else ""
            raise BadValue(f"must be between {low:g} and {high:g}, not {result:g}.{guess}")
        return result

    return read


def integer(low: float = -math.inf, high: float = 2**62) -> Reader:
    """A whole number, also as 1e5, 100_000, 100k or 64.0."""

    def read(value: Any) -> int:
        if isinstance(value, str):
            text = value.strip().lower()
            if re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", text):
                value = re.sub("[, ]", "", text)
            elif match := re.fullmatch(r"(\d+\.?\d*) ?([kmb])", text):
                value = round(float(match[1]) * _SUFFIXES[match[2]], 6)
            elif re.fullmatch(r"\d+,\d+", text):
                raise BadValue(f"expected a whole number, not {value}.")
        result = _to_number(value)
        if isinstance(result, _MaybeThousands):
            raise BadValue(f"{result:.3f} could mean {result:g} or {result * 1000:.0f}. Write it with no point.")
        if math.isinf(result) or result != int(result):
            raise BadValue(f"expected a whole number, not {result}.")
        if not low <= result <= high:
            raise BadValue(f"must be {f'at least {low}' if result < low else f'at most {high}'}, not {result:g}.")
        return int(result)

    return read


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise BadValue(f"expected true or false, not {brief(value)}.")
    return word in ("true", "yes", "on", "1")


def text(value: Any) -> str:
    if value is None or isinstance(value, bool | dict | list | tuple):
        raise BadValue(f"expected a word, not {brief(value)}.")
    return str(value).strip()


def words(value: Any) -> tuple[str, ...]:
    return tuple(text(item) for item in (value if isinstance(value, list | tuple) else [value]))


def choice(*names: str, **aliases: str) -> Reader:
    """One of `names`, in any case and with either - or _. An alias stands for a name, and is not listed in messages."""
    by_key = {**aliases, **{name.lower().replace("-", "_"): name for name in names}}

    def read(value: Any) -> str:
        key = str(value).strip().lower().replace("-", "_")
        if key not in by_key:
            raise BadValue(f"{brief(value)} is not one of: {', '.join(names)}.{did_you_mean(value, names)}")
        return by_key[key]

    return read


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("none", "null"))


def optional(reader: Reader) -> Reader:
    return lambda value: None if is_null(value) else reader(value)


def seeds(value: Any) -> tuple[int, ...]:
    """Seeds from `0-9`, `1,5,7`, a number, or a list of those."""
    found: list[int] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        for part in re.split(r"[,\s]+", re.sub(r"\s*(-|\u2013|\.\.)\s*", "-", str(item)).strip("[], ")):
            if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", part)) or int(match[1]) > int(match[2] or match[1]):
                raise BadValue(f"expected seeds such as 0-9 or 1,5,7, not {brief(item)}.")
            first, last = (integer(0, 2**32 - 1)(end) for end in (match[1], match[2] or match[1]))
            if len(found) + last - first >= MAX_VALUES:
                raise BadValue(f"that is more than {MAX_VALUES:,} seeds.")
            found += range(first, last + 1)
    return tuple(dict.fromkeys(found))


def duration(value: Any) -> float:
    """Seconds, from a number or from text like 90s, 30m or 1.5h."""
    match = re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?) ?([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in _SECONDS:
        raise BadValue(f"expected a time such as 90s, 30m or 1.5h, not {brief(value)}.")
    return float(number(0)(match[1]) * _SECONDS[match[2]])
