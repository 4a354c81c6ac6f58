"""The real keyboard: names of keys as people type them, hearing what is held, and pressing keys."""

import contextlib
import os
import re
import string
import sys
from collections.abc import Callable, Iterable
from typing import Any

from rl_zoo.core.errors import BadValue, ZooError, brief, did_you_mean, require

Keys = frozenset[str]

_CHARACTERS = frozenset(string.ascii_lowercase + string.digits + "`-=[]\\;',./")
_NAMED = (
    "up", "down", "left", "right", "space", "enter", "esc", "tab", "backspace", "delete", "insert", "home", "end",
    "page_up", "page_down", "pause", "shift", "ctrl", "alt", "cmd", *(f"f{number}" for number in range(1, 13)),
)  # fmt: skip
# Looked up with spaces, dashes and underscores removed.
_SPELLINGS = {
    **{name.replace("_", ""): name for name in _NAMED},
    **{form.format(name): name for name in _NAMED[:4] for form in ("{}arrow", "arrow{}")},
    **dict(zip("↑↓←→", _NAMED[:4], strict=True)),
    "spacebar": "space", "return": "enter", "escape": "esc", "del": "delete", "control": "ctrl", "option": "alt",
    "command": "cmd", "super": "cmd", "win": "cmd", "pgup": "page_up", "pgdn": "page_down",
    "comma": ",", "period": ".", "minus": "-", "slash": "/",
}  # fmt: skip
_WORDS_FOR_NO_KEYS = ("", "none", "noop", "nothing")


def key_name(value: Any) -> str:
    """One key, such as `a`, `left` or `f8`, from any usual spelling."""
    word = str(value).strip().lower()
    if word in _CHARACTERS:
        return word
    if name := _SPELLINGS.get(re.sub("[-_ ]", "", word)):
        return name
    raise BadValue(
        f"{brief(value)} is not a key.{did_you_mean(word, _NAMED)} "
        "Use a letter, a digit or a name such as left, space, enter or f1, and join keys with +."
    )


def combination(value: Any, read_name: Callable[[Any], str] = key_name) -> Keys:
    """Keys held together, from `ctrl+c` or `[ctrl, c]`. `none` and `[]` are no key at all."""
    if isinstance(value, list | tuple):
        return frozenset().union(*(combination(part, read_name) for part in value))
    if value is None or str(value).strip().lower() in _WORDS_FOR_NO_KEYS:
        return frozenset()
    if isinstance(value, bool | dict):
        raise BadValue(f"expected keys such as left+space, not {brief(value)}.")
    return frozenset(map(read_name, str(value).split("+")))


def _modifiers_first(keys: Iterable[str]) -> list[str]:
    return sorted(keys, key=lambda name: (name not in ("ctrl", "alt", "shift", "cmd"), name))


def spell(keys: Iterable[str]) -> str:
    """The text that `combination` reads back."""
    return "+".join(_modifiers_first(keys)) or "none"


def need_desktop(purpose: str) -> None:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise ZooError(f"{purpose} needs a desktop, and DISPLAY is not set. Use an X11 session, or start Xvfb.")


def _pynput(purpose: str) -> Any:
    need_desktop(purpose)
    try:
        return require("pynput.keyboard", "games", purpose)
    except ZooError as error:
        # pynput connects to the display as it is imported, and reports a failure as an ImportError.
        if "X connection" in str(error):
            raise ZooError(f"{purpose} can't open the display {os.environ['DISPLAY']}. Check DISPLAY.") from None
        raise


def _name_of(key: Any) -> str | None:
    """Our name for a pynput key. Left and right modifiers are one key, as are `a` and `A`."""
    if name := getattr(key, "name", None):
        return re.sub("_[lr]$", "", name)
    character = getattr(key, "char", None)
    # Windows reports ctrl+a as the control character 1.
    return character and (chr(ord(character) + 96) if character < " " else character.lower())


class KeyListener:
    """Hears the keyboard, whichever window has the focus. Close it after use."""

    def __init__(self, purpose: str = "Reading the keyboard") -> None:
        self.held: Keys = frozenset()
        self._tapped: list[str] = []
        self._hotkeys: list[tuple[Keys, Callable[[], object]]] = []
        self._listener = _pynput(purpose).Listener(on_press=self._on_press, on_release=self._on_release)
        self._listener.start()
        self._listener.wait()

    def on_hotkey(self, keys: Keys, action: Callable[[], object]) -> None:
        """Call `action`, in the listener's thread, each time the last of `keys` goes down."""
        self._hotkeys.append((keys, action))

    def poll(self) -> Keys:
        """The keys held now, and those tapped since the last call, so that a short tap is not lost between steps."""
        tapped, self._tapped = self._tapped, []
        return self.held.union(tapped)

    def _on_press(self, key: Any) -> None:
        name = _name_of(key)
        if name is None or name in self.held:  # A held key repeats.
            return
        self.held |= {name}
        if name not in self._tapped:
            self._tapped.append(name)
        for keys, action in self._hotkeys:
            if name in keys and keys <= self.held:
                action()

    def _on_release(self, key: Any) -> None:
        self.held -= {_name_of(key)}

    def close(self) -> None:
        with contextlib.suppress(Exception):  # The display may be gone, which each platform reports in its own way.
            self._listener.stop()
            # On X11, pynput asks to stop on the connection that is busy listening, and so lingers until the next key.
            if display := getattr(self._listener, "_display_stop", None):
                display.record_disable_context(self._listener._context)
                display.flush()
            self._listener.join(1)


class KeyPresser:
    """Holds real keys down, for the window that has the focus."""

    def __init__(self, purpose: str = "Pressing keys") -> None:
        self.held: Keys = frozenset()
        self._pynput = _pynput(purpose)
        self._controller = self._pynput.Controller()

    def _key(self, name: str) -> Any:
        if name not in _CHARACTERS:
            return self._pynput.Key[name]
        # Given a character, pynput sends X11 windows a synthetic event, which games ignore. A code is a real press.
        return self._pynput.KeyCode.from_vk(ord(name)) if sys.platform == "linux" else name

    def hold(self, keys: Keys) -> None:
        """Make `keys` the only ones down. One that is down already stays down."""
        for name in self.held - keys:
            self._controller.release(self._key(name))
            self.held -= {name}
        for name in _modifiers_first(keys - self.held):
            self.held |= {name}
            self._controller.press(self._key(name))

    def release(self) -> None:
        self.hold(frozenset())
