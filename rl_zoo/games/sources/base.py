"""What a game's screen and an emulator's socket have in common."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rl_zoo.core.errors import ZooError
from rl_zoo.games.game_file import Mark
from rl_zoo.games.keyboard import Keys

NO_KEYS: Keys = frozenset()


class GameError(ZooError):
    """The game can't be played any further. The learner is unharmed."""


class Unavailable(GameError):
    """The game is closed, hidden or silent, and may come back."""


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray
    numbers: dict[str, float] = field(default_factory=dict)
    ends: str | None = None


class Source:
    """Where frames come from and keys go. Any method but `close` may raise Unavailable."""

    # What no two players can share, in words.
    address: str

    def open(self) -> None:
        """Make `look` possible."""

    def locate(self, mark: Mark) -> None:
        """Take whatever shows this mark, which has just been seen, to be the game."""

    def take_control(self) -> None:
        """Make `press` reach the game, which has been located."""

    def has_focus(self) -> bool:
        """Whether keys would reach the game. If not, `press` holds none."""
        return True

    def restart(self, seed: int | None) -> None:
        """Start a new game, if the source has a way of its own."""

    def press(self, keys: Keys) -> None:
        """Hold these keys, and no others, from now on."""

    def tick(self) -> None:
        """Let one frame pass."""

    def wait(self, seconds: float) -> None:
        """Let this much of the game's time pass."""

    def look(self) -> Frame:
        """The present frame."""
        raise NotImplementedError

    def close(self) -> None:
        """Release all keys. The source can be opened again."""


class Metronome:
    """Keeps a steady rate, counting the time that the caller spends between beats."""

    def __init__(self, rate: float) -> None:
        self.period = 1 / rate
        self._last = 0.0

    def wait(self, sleep: Callable[[float], None] = time.sleep) -> None:
        now = time.monotonic()
        # A caller who is late gets a whole period: the keys that it has just pressed must still have their effect.
        self._last = (self._last if now - self._last < self.period / 2 else now) + self.period
        sleep(self._last - now)
