"""One window for every kind of env."""

import os
import sys

import numpy as np

from rl_zoo.core.errors import ZooError

_SMALLEST_SIDE = 400


class NoDisplay(ZooError):
    pass


class Window:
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

    def show(self, frame: np.ndarray, rate: float) -> bool:
        """Draw a frame, at most `rate` times a second. Returns False once the user has closed the window."""
        import pygame

        height, width, _ = frame.shape
        if self.screen is None:
            zoom = max(_SMALLEST_SIDE // min(height, width), 1)
            self.screen = pygame.display.set_mode((width * zoom, height * zoom), pygame.RESIZABLE)
            pygame.display.set_caption(self.title)
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        self.screen.blit(pygame.transform.scale(picture, self.screen.get_size()), (0, 0))
        pygame.display.flip()
        self.clock.tick(rate)
        return not any(
            event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE)
            for event in pygame.event.get()
        )

    def close(self) -> None:
        import pygame

        pygame.display.quit()
