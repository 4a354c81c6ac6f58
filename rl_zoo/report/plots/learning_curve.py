"""The learning curve that every run ends with. Pillow draws it in 0.04 s, where matplotlib takes 0.5 to 0.7 s."""

import io
import math
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rl_zoo.core import files
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.report.run_logs import Series, evaluations, training_episodes
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores

# Drawn at twice the size and then shrunk, which smooths the lines.
_SIZE = (1400, 800)
_LEFT, _TOP, _RIGHT, _BOTTOM = 150, 110, 1350, 690
_BLUE, _PALE_BLUE, _ORANGE, _GRID, _INK = "#0072B2", "#B3D5E8", "#D55E00", "#E6E6E6", "#222222"
_MAX_POINTS = 2000


def _ticks(low: float, high: float) -> np.ndarray:
    """Round values that span the range."""
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        low, high = low - max(abs(low) / 10, 1), high + max(abs(high) / 10, 1)
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 7)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step


def _short(value: float) -> str:
    scale, suffix = (1e6, "M") if 1e6 <= abs(value) < 1e10 else (1e3, "k") if 1e4 <= abs(value) < 1e6 else (1, "")
    return f"{value / scale:.5g}{suffix}"


class _Chart:
    def __init__(self, series: list[Series], levels: Iterable[float]) -> None:
        self.image = Image.new("RGB", _SIZE, "white")
        self.draw, self.font = ImageDraw.Draw(self.image), ImageFont.load_default(26)
        values = np.array([*(end for part in series for end in (part.values.min(), part.values.max())), *levels] or [0])
        self.x = _ticks(0, max((part.steps[-1] for part in series), default=1))
        self.y = _ticks(values.min(), values.max())
        for tick, x in zip(self.x, np.linspace(_LEFT, _RIGHT, len(self.x)), strict=True):
            self.draw.line([(x, _TOP), (x, _BOTTOM)], _GRID, 2)
            self.write(x, _BOTTOM + 30, _short(tick))
        for tick, y in zip(self.y, np.linspace(_BOTTOM, _TOP, len(self.y)), strict=True):
            self.draw.line([(_LEFT, y), (_RIGHT, y)], _GRID, 2)
            self.write(_LEFT - 14, y, _short(tick), "rm")

    def write(self, x: float, y: float, text: str, anchor: str = "mm", colour: str = _INK) -> None:
        self.draw.text((x, y), text, colour, self.font, anchor)

    def plot(self, series: Series, colour: str, *, width: int = 0, radius: int = 0) -> None:
        rows = slice(None, None, max(len(series) // _MAX_POINTS, 1))
        xs = np.interp(series.steps[rows], self.x[[0, -1]], (_LEFT, _RIGHT)).tolist()
        ys = np.interp(series.values[rows], self.y[[0, -1]], (_BOTTOM, _TOP)).tolist()
        points = list(zip(xs, ys, strict=True))
        if width:
            self.draw.line(points, colour, width)
        for x, y in points if radius else ():
            self.draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)

    def level(self, name: str, value: float) -> None:
        y = float(np.interp(value, self.y[[0, -1]], (_BOTTOM, _TOP)))
        for x in range(_LEFT, _RIGHT, 24):
            self.draw.line([(x, y), (x + 12, y)], _INK, 2)
        self.write(_RIGHT - 6, y - 18, name, "rm")


def draw_learning_curve(run: RunDir, title: str) -> None:
    try:
        training, evaluated = training_episodes(run).get("train/return"), evaluations(run).get("eval/return")
        levels = scores.levels("return") if (scores := Scores.read(run)) else {}
    except ZooError as error:
        # The run itself is sound.
        return note(f"The learning curve is not drawn: {error}")
    window = min(max(len(training or ()) // 10, 1), 100)
    if not "".join([title, *levels]).isascii():
        # Pillow's font has few other characters, and matplotlib can borrow them from the system's fonts.
        from rl_zoo.report.plots.metric import plot_learning_curve

        lines = {
            f"training (mean of {window} episodes)": training and training.smoothed(window),
            "evaluation": evaluated,
        }
        drawn = {name: line for name, line in lines.items() if line}
        return plot_learning_curve(run.learning_curve, title, drawn, levels)
    chart = _Chart([series for series in (training, evaluated) if series], levels.values())
    chart.write(_SIZE[0] / 2, 30, title)
    chart.write((_LEFT + _RIGHT) / 2, _BOTTOM + 76, "steps")
    chart.write(_LEFT - 14, _TOP - 38, "return", "rm")
    if training:
        chart.plot(training, _PALE_BLUE, radius=4)
        chart.plot(training.smoothed(window), _BLUE, width=4)
        chart.write(_RIGHT - 170, _TOP - 38, f"training (line: mean of {window} episodes)", "rm", _BLUE)
    if evaluated:
        chart.plot(evaluated, _ORANGE, width=4, radius=7)
        chart.write(_RIGHT, _TOP - 38, "evaluation", "rm", _ORANGE)
    for name, value in levels.items():
        chart.level(name, value)
    if not training and not evaluated:
        chart.write(_SIZE[0] / 2, _SIZE[1] / 2, "No episode ended")
    content = io.BytesIO()
    chart.image.reduce(2).save(content, "png")
    files.write_bytes(run.learning_curve, content.getvalue())
