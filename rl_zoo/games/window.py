"""One window for every kind of env."""

import contextlib
import os
import re
import sys

import numpy as np

from rl_zoo.core.errors import BadValue, ZooError
from rl_zoo.games.keyboard import Keys, key_name

_SMALLEST_SIDE = 400


class NoDisplay(ZooError):
    pass


class Window:
    """It hears only the keys that are pressed while it has the focus."""

    def __init__(self, title: str) -> None:
        if sys.platform == "linux" and not any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")):
            raise NoDisplay("There is no display")
        import pygame

        try:
            pygame.display.init()
        except pygame.error as error:
            raise NoDisplay(f"There is no display ({error})") from None
        if pygame.display.get_driver() in ("offscreen", "dummy"):
            raise NoDisplay("There is no display that answers")
        self.title = title
        self.clock = pygame.time.Clock()
        self.screen: pygame.Surface | None = None
        self.held: Keys = frozenset()
        self._tapped: Keys = frozenset()

    def show(self, frame: np.ndarray, rate: float) -> bool:
        """Draw a frame, at most `rate` times a second (0 for no limit). Returns False once the user has closed it."""
        import pygame

        height, width, _ = frame.shape
        # Closing an env that draws with pygame takes every window with it.
        if self.screen is None or pygame.display.get_surface() is None:
            pygame.display.init()
            pygame.display.set_caption(self.title)
            zoom = max(_SMALLEST_SIDE // min(height, width), 1)
            self.screen = pygame.display.set_mode((width * zoom, height * zoom), pygame.RESIZABLE)
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        self.screen.blit(pygame.transform.scale(picture, self.screen.get_size()), (0, 0))
        pygame.display.flip()
        self.clock.tick(rate)
        is_open = True
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                is_open = False
            elif event.type in (pygame.KEYDOWN, pygame.KEYUP):
                self._on_key(pygame.key.name(event.key), is_down=event.type == pygame.KEYDOWN)
        return is_open

    def _on_key(self, pygame_name: str, is_down: bool) -> None:
        with contextlib.suppress(BadValue):
            # `left shift` is shift, and the keypad's `[1]` is 1.
            key = {key_name(re.sub(r"^(?:left|right) (.+)|^\[(.+)\]$", r"\1\2", pygame_name))}
            self.held = self.held | key if is_down else self.held - key
            self._tapped = self._tapped | key if is_down else self._tapped

    def taps(self) -> Keys:
        """The keys that went down since the last call, which may be up again."""
        tapped, self._tapped = self._tapped, frozenset()
        return tapped

    def close(self) -> None:
        import pygame

        pygame.display.quit()
