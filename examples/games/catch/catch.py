"""Catch: a game that knows nothing of rl_zoo. Left and Right move, Enter starts, P pauses, Esc gives up, Q quits."""

import argparse
import os
import random

import pygame

WIDTH, HEIGHT, TOP = 240, 280, 40
BASKET, FRUIT = 70, 20
# Pixels per second.
BASKET_SPEED, FALL_SPEED = 400, 300
LIVES, TARGET = 3, 25
WHITE, GOLD, RED, PANEL = (255, 255, 255), (255, 220, 90), (230, 70, 70), (30, 40, 70)
BANNERS = {"title": "Press Enter", "paused": "Paused", "lost": "Game over", "won": "You win!"}


class Catch:
    def __init__(self) -> None:
        self.font = pygame.font.Font(None, 28)
        self.start()
        self.scene = "title"

    def start(self) -> None:
        self.scene, self.score, self.lives, self.basket = "play", 0, LIVES, WIDTH / 2
        self.drop()

    def drop(self) -> None:
        self.fruit = pygame.Vector2(random.uniform(FRUIT / 2, WIDTH - FRUIT / 2), TOP + FRUIT / 2)

    def press(self, key: int) -> None:
        if key == pygame.K_RETURN and self.scene in ("title", "lost", "won"):
            self.start()
        elif key == pygame.K_p and self.scene in ("play", "paused"):
            self.scene = "play" if self.scene == "paused" else "paused"
        elif key == pygame.K_ESCAPE:
            self.scene = "title"

    def advance(self, seconds: float) -> None:
        held = pygame.key.get_pressed()
        self.basket += (held[pygame.K_RIGHT] - held[pygame.K_LEFT]) * BASKET_SPEED * seconds
        self.basket = min(max(self.basket, BASKET / 2), WIDTH - BASKET / 2)
        self.fruit.y += FALL_SPEED * seconds
        if self.fruit.y < HEIGHT - FRUIT:
            return
        if abs(self.fruit.x - self.basket) <= (BASKET + FRUIT) / 2:
            self.score += 1
        else:
            self.lives -= 1
        self.scene = "lost" if self.lives == 0 else "won" if self.score == TARGET else "play"
        self.drop()

    def draw(self, window: pygame.Surface) -> None:
        window.fill("black")
        window.fill(PANEL, (0, 0, WIDTH, TOP))
        window.blit(self.font.render("SCORE", True, WHITE), (8, 11))
        window.blit(self.font.render(str(self.score), True, GOLD), (90, 11))
        for life in range(self.lives):
            pygame.draw.circle(window, RED, (176 + 22 * life, 20), 8)
        window.fill(GOLD, (self.fruit.x - FRUIT / 2, self.fruit.y - FRUIT / 2, FRUIT, FRUIT))
        window.fill(WHITE, (self.basket - BASKET / 2, HEIGHT - 14, BASKET, 14))
        if self.scene != "play":
            window.fill(PANEL, (40, 120, 160, 60))
            banner = self.font.render(BANNERS[self.scene], True, WHITE)
            window.blit(banner, banner.get_rect(center=(120, 150)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="fixes where the fruit falls")
    random.seed(parser.parse_args().seed)
    os.environ.setdefault("SDL_VIDEO_WINDOW_POS", "100,100")
    pygame.display.init()
    pygame.font.init()
    pygame.display.set_caption("Catch")
    window, game, clock = pygame.display.set_mode((WIDTH, HEIGHT), pygame.NOFRAME), Catch(), pygame.time.Clock()
    while True:
        seconds = min(clock.tick(60) / 1000, 0.05)
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_q):
                return
            if event.type == pygame.KEYDOWN:
                game.press(event.key)
        if game.scene == "play":
            game.advance(seconds)
        game.draw(window)
        pygame.display.flip()


if __name__ == "__main__":
    main()
