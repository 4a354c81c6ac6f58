"""A game in a window: a region of the screen, and real keys."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from rl_zoo.core.errors import describe, require
from rl_zoo.games.game_file import GameFile, Mark, Region, Screen
from rl_zoo.games.keyboard import KeyPresser, Keys, need_desktop
from rl_zoo.games.sources.base import NO_KEYS, Frame, GameError, Metronome, Source, Unavailable
from rl_zoo.games.sources.focus import Windows, open_windows
from rl_zoo.games.sources.key_guard import KeyGuard

# A held key repeats into whichever window has the focus, some 30 times a second.
_FOCUS_POLL_SECONDS = 0.01
_PURPOSE = "A game on the screen"


@contextlib.contextmanager
def _desktop_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except GameError:
        raise
    except Exception as error:  # Each platform's library has errors of its own.
        raise Unavailable(f"{doing} failed ({describe(error)[:120]})") from None


class ScreenSource(Source):
    def __init__(self, file: GameFile, screen: Screen) -> None:
        need_desktop(_PURPOSE)
        self._mss = require("mss", "games", _PURPOSE)
        self.file, self.screen = file, screen
        self.address = f"the keyboard of display {os.environ.get('DISPLAY', '')}".removesuffix(" of display ")
        self._metronome = Metronome(file.frame_rate)
        self._camera: Any = None
        self._presser: KeyPresser | None = None
        self._guard: KeyGuard | None = None
        self._windows: Windows | None = None
        self._window: int | None = None

    def open(self) -> None:
        with _desktop_errors("opening the screen"):
            self._camera = self._mss.MSS()
        whole, part = self.desktop, self.screen.region
        is_inside = 0 <= part.left - whole.left <= whole.width - part.width
        if not (is_inside and 0 <= part.top - whole.top <= whole.height - part.height):
            raise GameError(
                f"{self.file.path}: screen: the region {list(part)} leaves the desktop, which is {list(whole)}. "
                "A region is [left, top, width, height]."
            )

    @property
    def desktop(self) -> Region:
        return Region(*(self._camera.monitors[0][name] for name in Region._fields))

    def grab(self, region: Region) -> np.ndarray:
        with _desktop_errors("capturing the screen"):
            pixels = cv2.cvtColor(np.asarray(self._camera.grab(region._asdict())), cv2.COLOR_BGRA2RGB)
        if pixels.shape[:2] == (region.height, region.width):
            return pixels
        # A Retina screen has several pixels to a point.
        return cv2.resize(pixels, (region.width, region.height), interpolation=cv2.INTER_AREA)

    def look(self) -> Frame:
        return Frame(self.grab(self.screen.region))

    def _window_at(self, x: int, y: int) -> int | None:
        """The point is counted from the game's corner."""
        with _desktop_errors("finding the game's window"):
            self._windows = self._windows or open_windows(_PURPOSE)
            return self._windows.at(self.screen.region.left + x, self.screen.region.top + y)

    def locate(self, mark: Mark) -> None:
        left, top, width, height = mark.region
        self._window = self._window_at(left + width // 2, top + height // 2)

    def has_focus(self) -> bool:
        if self._windows is None or self._window is None:
            return False
        with _desktop_errors("finding the focus"):
            return self._windows.focused() == self._window

    def take_control(self) -> None:
        if self._presser is None:
            self._presser, self._guard = KeyPresser(_PURPOSE), KeyGuard(self.file.all_keys())
        # Another window may cover the point.
        if self.screen.click is None or self._window_at(*self.screen.click) != self._window:
            return
        mouse = require("pynput.mouse", "games", _PURPOSE)
        with _desktop_errors("clicking on the game"):
            pointer = mouse.Controller()
            pointer.position = tuple(np.add(self.screen.region[:2], self.screen.click).tolist())
            pointer.click(mouse.Button.left)
        time.sleep(0.1)

    def press(self, keys: Keys) -> None:
        if self._presser is not None:
            keys = keys if keys and self.has_focus() else NO_KEYS
            with _desktop_errors("pressing keys"):
                self._presser.hold(keys)

    def tick(self) -> None:
        self._metronome.wait(self.wait)

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _FOCUS_POLL_SECONDS))
            self.press(self._presser.held if self._presser else NO_KEYS)

    def close(self) -> None:
        presser, guard, others = self._presser, self._guard, filter(None, (self._camera, self._windows))
        self._presser = self._guard = self._camera = self._windows = None
        for finish in (presser and presser.release, guard and guard.dismiss, *(part.close for part in others)):
            with contextlib.suppress(Unavailable), _desktop_errors("closing"):
                if finish:
                    finish()
