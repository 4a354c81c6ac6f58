"""Which window of the desktop is where, and which one gets the keys. Windows are given by their numbers."""

import ctypes
import sys
from typing import Any

from rl_zoo.core.errors import require


class X11Windows:
    """A window is the root's child, which under a window manager is the frame around a program's own."""

    def __init__(self, purpose: str) -> None:
        self._display = require("Xlib.display", "games", purpose).Display()
        self._root = self._display.screen().root

    def at(self, x: int, y: int) -> int | None:
        return getattr(self._root.translate_coords(self._root, x, y).child, "id", None)

    def focused(self) -> int | None:
        from Xlib import X, error

        window = self._display.get_input_focus().focus
        if window == X.NONE:
            return None
        # With no window manager, keys usually go to the window under the pointer.
        if window in (X.PointerRoot, self._root):
            return getattr(self._root.query_pointer().child, "id", None)
        try:
            while (parent := window.query_tree().parent) != self._root:
                window = parent
        except error.BadWindow:  # It has just been closed.
            return None
        return int(window.id)

    def close(self) -> None:
        self._display.close()


class Win32Windows:
    def __init__(self, purpose: str) -> None:
        self._user32 = ctypes.windll.user32  # type: ignore[attr-defined]

    def at(self, x: int, y: int) -> int | None:
        from ctypes.wintypes import POINT

        top_level = 2  # GA_ROOT
        return int(self._user32.GetAncestor(self._user32.WindowFromPoint(POINT(x, y)), top_level)) or None

    def focused(self) -> int | None:
        return int(self._user32.GetForegroundWindow()) or None

    def close(self) -> None:
        pass


class QuartzWindows:
    def __init__(self, purpose: str) -> None:
        self._quartz = require("Quartz", "games", purpose)

    def _front_to_back(self) -> list[Any]:
        """Those of programs, without the menu bar and the Dock."""
        quartz = self._quartz
        windows = quartz.CGWindowListCopyWindowInfo(quartz.kCGWindowListOptionOnScreenOnly, quartz.kCGNullWindowID)
        return [window for window in windows if window["kCGWindowLayer"] == 0]

    def at(self, x: int, y: int) -> int | None:
        for window in self._front_to_back():
            box = window["kCGWindowBounds"]
            if 0 <= x - box["X"] < box["Width"] and 0 <= y - box["Y"] < box["Height"]:
                return int(window["kCGWindowNumber"])
        return None

    def focused(self) -> int | None:
        return next((int(window["kCGWindowNumber"]) for window in self._front_to_back()), None)

    def close(self) -> None:
        pass


Windows = X11Windows | Win32Windows | QuartzWindows


def open_windows(purpose: str) -> Windows:
    kinds: dict[str, type[Windows]] = {"win32": Win32Windows, "darwin": QuartzWindows}
    return kinds.get(sys.platform, X11Windows)(purpose)
