"""Reading a number by digit templates, and cutting those templates from a picture."""

import re
from pathlib import Path

import cv2
import numpy as np

from rl_zoo.core.errors import BadValue
from rl_zoo.games.game_file import Color
from rl_zoo.games.vision.images import distance, has_color, read_image, write_image

DIGITS = "0123456789"

_LEAST_CONTRAST = 24
_NUMBER = re.compile(r"-?(\d{1,15}|\d{1,3}(,\d{3}){1,4})")


def ink_of(pixels: np.ndarray, color: Color | None = None, tolerance: float = 0) -> np.ndarray:
    """Which pixels are writing: those of `color`, or else those far from the color of the picture's edge."""
    if color is not None:
        return has_color(pixels, color, tolerance)
    edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    contrast = distance(pixels, np.median(edge, axis=0))
    return contrast > max(contrast.max() / 2, _LEAST_CONTRAST)


def _trimmed(ink: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(ink.astype(np.uint8))
    return ink[top : top + height, left : left + width]


def _glyphs(ink: np.ndarray) -> list[np.ndarray]:
    """The shapes that blank columns set apart."""
    edges = np.flatnonzero(np.diff(ink.any(axis=0), prepend=False, append=False))
    return [_trimmed(ink[:, start:end]) for start, end in edges.reshape(-1, 2)]


def cut_digits(ink: np.ndarray, number: str, folder: Path) -> list[Path]:
    """Save a template for each digit of `number`, which is what `ink` shows."""
    glyphs = _glyphs(ink)
    tallest = max((len(glyph) for glyph in glyphs), default=0)
    # Separators and the minus sign are low.
    glyphs = [glyph for glyph in glyphs if len(glyph) > tallest / 2]
    digits = re.sub(r"\D", "", number)
    if len(glyphs) != len(digits):
        raise BadValue(
            f"its region holds {len(glyphs)} separate shapes, but {number} has {len(digits)} digits. Type leading "
            "zeros too, keep labels out of the region, and choose a moment when no two digits touch."
        )
    by_digit = dict(zip(digits, glyphs, strict=True))
    templates = {folder / f"{digit}.png": by_digit[digit] for digit in sorted(by_digit)}
    for path, glyph in templates.items():
        write_image(path, np.pad(glyph, 2).astype(np.uint8) * 255)
    return list(templates)


class DigitReader:
    """Explains all the ink of a region, from left to right, by templates. What it can't explain is unreadable."""

    def __init__(self, folder: Path, tolerance: float) -> None:
        paths = {digit: folder / f"{digit}.png" for digit in DIGITS}
        inks = {digit: ink_of(read_image(path)) for digit, path in paths.items() if path.exists()}
        self.templates = {digit: _trimmed(ink).astype(np.float32) for digit, ink in inks.items()}
        if not self.templates:
            raise BadValue(f"{folder} holds none of the templates 0.png to 9.png.")
        for digit, template in self.templates.items():
            if template.size == 0:
                raise BadValue(f"{paths[digit]} shows no digit. It needs one, with a margin of plain background.")
        self.missing = [digit for digit in DIGITS if digit not in self.templates]
        # With no template of its own, an 8 would pass for a 0.
        self.tolerance = tolerance / 5 if self.missing else tolerance
        self._width = max(template.shape[1] for template in self.templates.values())
        self._height = max(map(len, self.templates.values()))

    def _digit_at(self, ink: np.ndarray, left: int) -> tuple[str, int] | None:
        """The digit that starts at this column, or one before it, and the column after its end."""
        matches = []
        for digit, template in self.templates.items():
            width, own = template.shape[1], template.sum()
            window = ink[:, left - 1 : left + width + 1]
            columns = window.sum(axis=0)
            overlaps = cv2.matchTemplate(window, template, cv2.TM_CCORR).max(axis=0).round()
            for start in (0, 1):
                wrong = own + columns[start : start + width].sum() - 2 * overlaps[start]
                # A 1 that is a plain stroke would fit the side of any shape.
                is_cut_out = own == template.size and columns[start + width] > 0
                if wrong <= self.tolerance * own and not is_cut_out and start + width > 1:
                    matches.append((overlaps[start] - 2 * wrong, digit, left - 1 + start + width))
        if not matches:
            return None
        merit, digit, end = max(matches)
        is_tied = any(other[0] == merit and other[1] != digit for other in matches)
        return None if is_tied else (digit, end)

    def _sign_at(self, ink: np.ndarray, left: int) -> tuple[str, int] | None:
        """A minus or a thousands separator: a low shape, at the digits' middle or at their foot."""
        end = left + int(ink[:, left:].any(axis=0).argmin())
        rows, top = np.flatnonzero(ink[:, left:end].any(axis=1)), int(ink.any(axis=1).argmax())
        if rows[-1] - rows[0] >= self._height / 2 or end - left > self._width:
            return None
        if rows[-1] - top >= self._height - 2:
            return ",", end
        return ("-", end) if rows[0] - top >= self._height / 4 and end - left > len(rows) else None

    def read(self, ink: np.ndarray) -> int | None:
        ink = np.pad(_trimmed(ink), ((2, max(self._height // 2, 2)), (1, self._width + 2))).astype(np.float32)
        if len(ink) < self._height:
            return None
        inked, text, column = np.flatnonzero(ink.any(axis=0)), "", 0
        while len(inked := inked[inked >= column]):
            found = self._digit_at(ink, inked[0]) or self._sign_at(ink, inked[0])
            if found is None:
                return None
            text, column = text + found[0], found[1]
        return int(text.replace(",", "")) if _NUMBER.fullmatch(text) else None
