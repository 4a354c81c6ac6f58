"""Finding things in a frame: a known picture, copies of an icon, the length of a bar. Frames are RGB arrays."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from rl_zoo.core import files
from rl_zoo.core.errors import BadValue
from rl_zoo.games.game_file import Color, Region

# Below this standard deviation of its colours, a picture would match any plain area.
_LEAST_STD = 4


def read_image(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB"))
    except FileNotFoundError:
        raise BadValue(f"there is no file {path}.") from None
    except (OSError, Image.DecompressionBombError):
        raise BadValue(f"{path} can't be read as a picture. Save it as PNG.") from None


def write_image(path: Path, pixels: np.ndarray) -> None:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    files.write_bytes(path, content.getvalue())


def distance(pixels: np.ndarray, color: Color | np.ndarray) -> np.ndarray:
    """Each pixel's largest difference from `color`, over red, green and blue."""
    return np.abs(pixels.astype(np.int16) - np.asarray(color, np.int16)).max(axis=2)


def has_color(pixels: np.ndarray, color: Color, tolerance: float) -> np.ndarray:
    return distance(pixels, color) <= 160 * tolerance


def bar_level(pixels: np.ndarray, color: Color, tolerance: float) -> float:
    """The share of the region's length that has the color, from 0 to 1."""
    across = int(pixels.shape[0] > pixels.shape[1])
    return float((has_color(pixels, color, tolerance).mean(axis=across) >= 0.5).mean())


class Picture:
    """A template. It matches where the root mean square difference is under `tolerance` times its own std."""

    def __init__(self, pixels: np.ndarray, region: Region, tolerance: float) -> None:
        self.pixels = pixels
        self.height, self.width = pixels.shape[:2]
        std = float(np.sqrt(pixels.reshape(-1, 3).var(axis=0).mean()))
        if std < _LEAST_STD:
            raise BadValue("the picture is all one color, which would match too much. Choose text or an outline.")
        if self.width > region.width or self.height > region.height:
            raise BadValue(f"the picture is {self.width} by {self.height}, and does not fit its region {list(region)}.")
        self._limit = (tolerance * std) ** 2 * pixels.size

    def _errors(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape == self.pixels.shape:
            return np.array([[cv2.norm(pixels, self.pixels, cv2.NORM_L2SQR)]])
        return cv2.matchTemplate(pixels, self.pixels, cv2.TM_SQDIFF)

    def find(self, pixels: np.ndarray) -> tuple[int, int] | None:
        """The left and top of the best match."""
        error, _, (left, top), _ = cv2.minMaxLoc(self._errors(pixels))
        return (left, top) if error <= self._limit else None

    def count(self, pixels: np.ndarray) -> int:
        errors, found = self._errors(pixels), 0
        reach_x, reach_y = self.width // 2, self.height // 2
        while errors.min() <= self._limit:
            left, top = cv2.minMaxLoc(errors)[2]
            errors[max(top - reach_y, 0) : top + reach_y + 1, max(left - reach_x, 0) : left + reach_x + 1] = 1e30
            found += 1
        return found
