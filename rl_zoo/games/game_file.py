"""The YAML file that describes a game, read into plain data."""
# ruff: noqa: RUF009 (`_key` returns a dataclass field)

import re
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rl_zoo.config.values import Reader, boolean, choice, duration, integer, number, optional, text
from rl_zoo.config.yaml_io import Document, KeyPath, read_yaml
from rl_zoo.core.errors import BadValue, ConfigError, brief, did_you_mean
from rl_zoo.games.keyboard import Keys, combination, key_name, spell

GAME_FORMAT = 1
MAX_SIDE = 16_384
ENDINGS = ("death", "win", "quit")
PAUSE_MENU = "paused"

Color = tuple[int, int, int]
# Keys to tap, and seconds to wait.
Script = tuple[Keys | float, ...]

_Kind = TypeVar("_Kind", bound=Any)
_REQUIRED: Any = object()
_SPELLINGS = {"colour": "color", "grey": "gray", "grayscale": "gray", "greyscale": "gray", "frameskip": "frame_skip"}
_READERS = ("digits", "bar", "icon", "sent")
# Values go into `info`, where these names mean something else.
_TAKEN_NAMES = ("episode", "capped", "terminal_observation", "ending")


class Region(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    def of(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]


def _whole_numbers(names: tuple[str, ...], low: int, high: int) -> Reader:
    """A list such as [left, top], also as text or as a mapping with those names."""

    def read(value: Any) -> tuple[int, ...]:
        items = value
        if isinstance(value, dict) and set(value) == set(names):
            items = [value[name] for name in names]
        elif isinstance(value, str):
            items = re.split(r"[\s,;x]+", value.strip("() "))
        if not isinstance(items, list | tuple) or len(items) != len(names):
            raise BadValue(f"expected [{', '.join(names)}], not {brief(value)}.")
        return tuple(map(integer(low, high), items))

    return read


def _region(value: Any, low: int = 0) -> Region:
    region = Region(*_whole_numbers(Region._fields, low, MAX_SIDE)(value))
    if min(region.width, region.height) < 1:
        raise BadValue(f"a region is [left, top, width, height], so {list(region)} is empty.")
    return region


def _color(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch("#?[0-9a-fA-F]{6}", value.strip()):
        return tuple(bytes.fromhex(value.strip().removeprefix("#")))
    if value is None:
        raise BadValue("it has no value. A color such as '#ff8000' needs its quotes.")
    return _whole_numbers(("red", "green", "blue"), 0, 255)(value)


def _button(value: Any) -> str:
    name = text(value).lower()
    if not re.fullmatch(r"[\w.-]+( [\w.-]+)*", name):
        raise BadValue(f"{brief(value)} is not the name of a button. Join buttons with +.")
    return name


def _actions(read_keys: Reader, value: Any) -> tuple[Keys, ...]:
    if not isinstance(value, list) or len(value) < 2:
        raise BadValue(f"expected a list of at least two, such as [none, left, left+space], not {brief(value)}.")
    actions = tuple(map(read_keys, value))
    if len(set(actions)) < len(actions):
        raise BadValue(f"{spell(max(actions, key=actions.count))} is listed twice. Keep one.")
    return actions


def _script(read_keys: Reader, value: Any) -> Script:
    def read(item: Any) -> Keys | float:
        if isinstance(item, dict) and list(item) == ["wait"]:
            return duration(item["wait"])
        wait = re.fullmatch(r"wait[: ]+(.+)", str(item).strip().lower())
        return duration(wait[1]) if wait else read_keys(item)

    return tuple(filter(None, map(read, value if isinstance(value, list) else [value])))


def _format(value: Any) -> None:
    if integer(1)(value) > GAME_FORMAT:
        raise BadValue(f"this rl_zoo reads format {GAME_FORMAT}, not {value}. Upgrade rl_zoo.")


def _positive_duration(value: Any) -> Any:
    return number(0, 86_400, above=True)(duration(value))


def _penalty(value: Any) -> Any:
    if (penalty := number()(value)) < 0:
        raise BadValue(f"it is subtracted from the reward, so write it with no minus: {-penalty:g}")
    return penalty


def _path(value: Any) -> Path:
    return Path(text(value).replace("\\", "/")).expanduser()


def _size(value: Any) -> Any:
    return _whole_numbers(("width", "height"), 2, 2048)([value, value] if isinstance(value, int) else value)


def _key(read: Reader, default: Any = _REQUIRED) -> Any:
    """A field that is read from the file's key of the same name."""
    return field(metadata={"read": read, "default": default})


@dataclass(frozen=True)
class Screen:
    region: Region
    click: tuple[int, ...] | None


@dataclass(frozen=True)
class Socket:
    host: str
    port: int
    max_frame_bytes: int


@dataclass(frozen=True)
class Mark:
    """A picture to look for in a region: the anchor, or the sign of a menu."""

    name: str
    place: str
    keys: Script
    region: Region = _key(_region)
    image: Path = _key(_path)
    tolerance: float = _key(number(0, 1, above=True), 0.25)
    ends: str | None = _key(optional(choice(*ENDINGS)), None)


@dataclass(frozen=True)
class Value:
    """A number that the game shows or sends. One of `digits`, `bar`, `icon` and `sent` is set."""

    name: str
    place: str
    region: Region | None
    digits: Path | None = _key(_path, None)
    bar: Color | None = _key(_color, None)
    icon: Path | None = _key(_path, None)
    sent: str | None = _key(text, None)
    color: Color | None = _key(_color, None)
    tolerance: float = _key(number(0, 1, above=True), 0.25)
    reward: float = _key(number(), 0.0)
    max_change: float = _key(number(0, above=True), float("inf"))
    ends_at_zero: bool = _key(boolean, False)


@dataclass(frozen=True)
class Observation:
    place: str
    region: Region | None = _key(_region, None)
    size: tuple[int, ...] = _key(_size, (84, 84))
    gray: bool = _key(boolean, True)


@dataclass(frozen=True)
class GameFile:
    path: Path
    source: Screen | Socket
    actions: tuple[Keys, ...]
    step_rate: float | None
    observation: Observation
    anchor: Mark | None
    menus: tuple[Mark, ...]
    values: tuple[Value, ...]
    reward_function: str | None
    restart: Script
    pause: Keys
    hotkey: Keys
    frame_skip: int = _key(integer(1, 1000), 1)
    max_steps: int | None = _key(optional(integer(1)), None)
    death_penalty: float = _key(_penalty, 0.0)
    timeout: float = _key(_positive_duration, 10.0)
    retry: float = _key(duration, 60.0)

    @property
    def is_on_screen(self) -> bool:
        return isinstance(self.source, Screen)

    @property
    def frame_rate(self) -> float:
        """Frames in a second of the game's own time. An emulator that is not paced is taken to make 60."""
        return self.step_rate * self.frame_skip if self.step_rate else 60

    @property
    def marks(self) -> tuple[Mark, ...]:
        return (*filter(None, [self.anchor]), *self.menus)

    def all_keys(self) -> Keys:
        """Every key or button that may be pressed."""
        scripts = [self.restart, *(menu.keys for menu in self.menus)]
        taps = [item for script in scripts for item in script if isinstance(item, frozenset)]
        return self.pause.union(*self.actions, *taps)

    def check_fits(self, width: int, height: int) -> None:
        parts: list[Any] = [self.observation, *self.marks, *self.values]
        for part in parts:
            region = part.region
            if region and (region.left + region.width > width or region.top + region.height > height):
                raise ConfigError(
                    f"{part.place}: the region {list(region)} leaves the game's picture, which is {width} by {height}. "
                    "A region is [left, top, width, height], counted from the picture's top left corner."
                )


class _Part:
    """One mapping of the file. It refuses keys that it does not know, and gives each error its line."""

    def __init__(self, document: Document, path: KeyPath, data: Any, known: str | None) -> None:
        self.document, self.path, self.data = document, path, data
        # Paths are counted from here.
        self.folder = Path(document.name).parent
        self.place = f"{document.place(*path)}: {'.'.join(map(str, path))}".removesuffix(": ")
        if not isinstance(data, dict):
            raise ConfigError(f"{self.place}: expected 'key: value' lines{', indented below it' * bool(path)}.")
        self.typed: dict[str, Any] = {}
        for typed in data:
            key = re.sub("[- ]", "_", str(typed).lower())
            key = _SPELLINGS.get(key, key) if known else key
            if known and key not in known.split():
                advice = did_you_mean(key, known.split()) or f" It takes: {', '.join(known.split())}."
                subject = path[-1] if path else "a game file"
                raise ConfigError(f"{document.place(*path, typed)}: {subject} has no key '{typed}'.{advice}")
            if key in self.typed:
                raise self.error(key, f"it is set again as '{typed}'. Keep one of the two.")
            self.typed[key] = typed

    def error(self, key: str, problem: object) -> ConfigError:
        return ConfigError(f"{self.document.place(*self.path, self.typed.get(key))}: {key}: {problem}")

    def get(self, key: str, read: Reader, default: Any = _REQUIRED) -> Any:
        if key not in self.typed:
            if default is _REQUIRED:
                raise ConfigError(f"{self.place} needs '{key}'.")
            return default
        try:
            value = read(self.data[self.typed[key]])
        except BadValue as error:
            raise self.error(key, error) from None
        return self.folder / value if isinstance(value, Path) else value

    def build(self, kind: type[_Kind], **given: Any) -> _Kind:
        """A dataclass, with the fields that are not given read from the keys."""
        keys = {part.name: self.get(part.name, **part.metadata) for part in fields(kind) if part.name not in given}
        return kind(**given, **keys)

    def part(self, key: str, known: str | None) -> "_Part":
        typed = self.typed.get(key, key)
        return _Part(self.document, (*self.path, typed), self.data.get(typed, {}), known)

    def parts(self, key: str, known: str) -> list[tuple[str, "_Part"]]:
        """The entries under `key`, whose names the user chose."""
        outer = self.part(key, None)
        return [(name, outer.part(name, known)) for name in outer.typed]


def _source(top: _Part) -> Screen | Socket:
    if ("screen" in top.typed) == ("socket" in top.typed):
        raise ConfigError(f"{top.place} needs either 'screen' or 'socket', to say where the game is.")
    if "screen" in top.typed:
        part = top.part("screen", "region click")
        # A second monitor may lie left of the first.
        region = part.get("region", partial(_region, low=-MAX_SIDE))
        click = part.get("click", _whole_numbers(("x", "y"), 0, MAX_SIDE), None)
        if click and (click[0] >= region.width or click[1] >= region.height):
            raise part.error("click", "it is outside the game. Count it from the region's top left corner.")
        return Screen(region, click)
    part = top.part("socket", "host port max_frame_bytes")
    host = part.get("host", text, "127.0.0.1")
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", host):
        raise part.error("host", f"expected a name or an address, with no port, not {brief(host)}.")
    return Socket(host, part.get("port", integer(1, 65535)), part.get("max_frame_bytes", integer(1), 2**24))


def _mark(name: str, part: _Part, read_script: Reader) -> Mark:
    return part.build(Mark, name=name, place=part.place, keys=part.get("keys", read_script, ()))


def _value(name: str, part: _Part, source: Screen | Socket) -> Value:
    kinds = [kind for kind in _READERS if kind in part.typed]
    if len(kinds) != 1:
        raise ConfigError(f"{part.place} needs exactly one of: {', '.join(_READERS)}.")
    if name in _TAKEN_NAMES:
        raise ConfigError(f"{part.place}: this name has another meaning in an env's info. Choose another.")
    (kind,) = kinds
    if kind == "sent" and isinstance(source, Screen):
        raise part.error("sent", "only an emulator on a socket sends numbers. Use digits, bar or icon.")
    for key in {"sent": ("region", "color", "tolerance"), "bar": ("color",), "icon": ("color",)}.get(kind, ()):
        if key in part.typed:
            raise part.error(key, f"it has no use beside '{kind}'. Remove it.")
    if kind == "digits" and part.get("reward", number(), 0.0) and "max_change" not in part.typed:
        raise ConfigError(
            f"{part.place} needs 'max_change': the most that it can really change between two frames. "
            "That keeps a misread number from becoming a huge reward."
        )
    region = None if kind == "sent" else part.get("region", _region)
    return part.build(Value, name=name, place=part.place, region=region)


def _function(top: _Part, value: Any) -> str:
    file, found, name = text(value).rpartition(".py:")
    return f"{top.folder / _path(file + '.py')}:{name}" if found else text(value)


def _check_whole(top: _Part, file: GameFile) -> None:
    if file.pause and PAUSE_MENU not in [menu.name for menu in file.menus if menu.keys and not menu.ends]:
        raise top.error("pause", f"it needs a menu named '{PAUSE_MENU}', with no 'ends', whose keys resume the game.")
    if isinstance(file.source, Screen):
        if file.hotkey and file.hotkey <= file.all_keys():
            raise top.error("hotkey", f"the agent presses {spell(file.hotkey)} too. Choose another hotkey.")
        file.check_fits(file.source.region.width, file.source.region.height)


def read_game_file(path: str | Path) -> GameFile:
    """Read and check the file. The pictures that it names are not opened."""
    document = read_yaml(Path(path))
    # The format goes first, as a later one may have keys that this one lacks.
    _Part(document, (), document.data, None).get("format", _format, None)
    known = (
        "format screen socket actions step_rate frame_skip max_steps observation anchor menus values death_penalty "
        "reward_function restart pause hotkey timeout retry"
    )
    top = _Part(document, (), document.data, known)
    source = _source(top)
    on_screen = isinstance(source, Screen)
    read_keys = partial(combination, read_name=key_name if on_screen else _button)
    read_script = partial(_script, read_keys)
    anchor = None
    if "anchor" in top.typed:
        anchor = _mark("anchor", top.part("anchor", "region image tolerance"), read_script)
    elif on_screen:
        raise ConfigError(
            f"{top.place} needs 'anchor': the region and image of something that never changes during play, such as a "
            "label. Without it, keys would go on being pressed after the game has closed."
        )
    values = top.parts("values", "region digits bar icon sent color tolerance reward max_change ends_at_zero")
    observation = top.part("observation", "region size gray")
    file = top.build(
        GameFile,
        path=Path(path),
        source=source,
        actions=top.get("actions", partial(_actions, read_keys)),
        step_rate=top.get("step_rate", number(0.01, 1000), 10.0 if on_screen else None),
        observation=observation.build(Observation, place=observation.place),
        anchor=anchor,
        menus=tuple(_mark(*entry, read_script) for entry in top.parts("menus", "region image tolerance keys ends")),
        values=tuple(_value(*entry, source) for entry in values),
        reward_function=top.get("reward_function", optional(partial(_function, top)), None),
        restart=top.get("restart", read_script, ()),
        pause=top.get("pause", read_keys, frozenset()),
        hotkey=top.get("hotkey", combination, frozenset(["f8"] * on_screen)),
    )
    _check_whole(top, file)
    return file
