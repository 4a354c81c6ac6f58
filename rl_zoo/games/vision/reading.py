"""What one frame shows: a menu or play, the values, and the learner's observation."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from rl_zoo.core.console import command, note
from rl_zoo.core.errors import BadValue, ConfigError, did_you_mean
from rl_zoo.games.game_file import GameFile, Mark, Observation, Value
from rl_zoo.games.sources.base import Frame, GameError
from rl_zoo.games.vision.digits import DigitReader, ink_of
from rl_zoo.games.vision.images import Picture, bar_level, read_image

Readings = dict[str, float | None]


@contextlib.contextmanager
def _advising_to_cut(file: GameFile, part: Mark | Value) -> Iterator[None]:
    try:
        yield
    except BadValue as error:
        flag = ["--digits", f"{part.name}=NUMBER"] if getattr(part, "digits", None) else ["--cut", part.name]
        advice = command("game", "check", file.path, *flag)
        raise ConfigError(f"{part.place}: {error} To cut it from the game: {advice}") from None


def load_picture(file: GameFile, mark: Mark) -> Picture:
    with _advising_to_cut(file, mark):
        return Picture(read_image(mark.image), mark.region, mark.tolerance)


def _pixel_reader(value: Value) -> Callable[[np.ndarray], float | None]:
    assert value.region is not None
    if (color := value.bar) is not None:
        return lambda pixels: bar_level(pixels, color, value.tolerance)
    if value.icon is not None:
        return Picture(read_image(value.icon), value.region, value.tolerance).count
    assert value.digits is not None
    digits = DigitReader(value.digits, value.tolerance)
    if digits.missing:
        note(f"Warning: {value.place} can't read a number with {', '.join(digits.missing)} in it: no template yet.")
    return lambda pixels: digits.read(ink_of(pixels, value.color, value.tolerance))


class ValueReader:
    """Gives one value from a frame, or None if it can't be read there."""

    def __init__(self, file: GameFile, value: Value) -> None:
        self.value = value
        if value.region is not None:
            with _advising_to_cut(file, value):
                self._read_pixels = _pixel_reader(value)
        self._seen = b""
        self._reading: float | None = None

    def read(self, frame: Frame) -> float | None:
        value = self.value
        if value.region is None:
            if value.sent not in frame.numbers:
                raise GameError(
                    f"{value.place}: the emulator sent no number '{value.sent}'."
                    f"{did_you_mean(value.sent, frame.numbers)} It sent: {', '.join(frame.numbers)[:200] or 'none'}."
                )
            return frame.numbers[str(value.sent)]
        pixels = value.region.of(frame.pixels)
        # From one frame to the next, most regions don't change.
        if (seen := pixels.tobytes()) != self._seen:
            self._seen, self._reading = seen, self._read_pixels(pixels)
        return self._reading


@dataclass(frozen=True)
class Sight:
    """A frame shows play, a menu, or something unknown. Only play has values."""

    frame: Frame
    menu: Mark | None = None
    values: Readings | None = None

    @property
    def ending(self) -> str | None:
        return (self.menu and self.menu.ends) or self.frame.ends


class FrameReader:
    def __init__(self, file: GameFile) -> None:
        self.file = file
        self._pictures = {mark: load_picture(file, mark) for mark in file.marks}
        self._values = [ValueReader(file, value) for value in file.values]
        self._shape: tuple[int, ...] = ()

    def _shows(self, frame: Frame, mark: Mark) -> bool:
        return self._pictures[mark].find(mark.region.of(frame.pixels)) is not None

    def read(self, frame: Frame) -> Sight:
        if frame.pixels.shape != self._shape:
            self.file.check_fits(frame.pixels.shape[1], frame.pixels.shape[0])
            self._shape = frame.pixels.shape
        for menu in self.file.menus:
            if self._shows(frame, menu):
                return Sight(frame, menu)
        if self.file.anchor is not None and not self._shows(frame, self.file.anchor):
            return Sight(frame)
        return Sight(frame, values={reader.value.name: reader.read(frame) for reader in self._values})


def observe(pixels: np.ndarray, observation: Observation) -> np.ndarray:
    """The learner's picture: height by width by 1 or 3."""
    pixels = observation.region.of(pixels) if observation.region else pixels
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if observation.gray else pixels
    return np.atleast_3d(cv2.resize(pixels, observation.size, interpolation=cv2.INTER_AREA))
