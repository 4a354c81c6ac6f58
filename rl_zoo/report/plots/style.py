"""The look shared by all figures."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rl_zoo.core import files
from rl_zoo.report.plots.fonts import choose_fonts

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")


class Style(NamedTuple):
    """What the user may choose: the size in inches, the font's size in points, and steps written in full."""

    size: tuple[float, float] | None = None
    font_size: float | None = None
    full_steps: bool = False


_style = ContextVar("style", default=Style())  # noqa: B039


@contextlib.contextmanager
def styled(style: Style) -> Iterator[None]:
    """For the figures that are made and saved inside."""
    token = _style.set(style)
    try:
        with matplotlib.rc_context({"font.size": style.font_size} if style.font_size else {}):
            yield
    finally:
        _style.reset(token)


def font_scale() -> float:
    return float(matplotlib.rcParams["font.size"]) / 10


def new_figure(width: float, height: float) -> Figure:
    """Unless the user chose a size, it grows with the font."""
    return Figure(figsize=_style.get().size or (width * font_scale(), height * font_scale()), layout="constrained")


def make_room(figure: Figure, inches: float) -> None:
    if not _style.get().size:
        figure.set_figheight(figure.get_figheight() + inches * font_scale())


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def dashes(index: int) -> str:
    return _DASHES[index // len(_COLOURS) % len(_DASHES)]


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as maths, or from hiding a label that starts with _."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def label_axes(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(literal(title), fontsize=11 * font_scale(), y=1)
    axes.set_xlabel(x)
    axes.set_ylabel(literal(y))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if x == "steps":
        axes.xaxis.set_major_formatter("{x:,.0f}" if _style.get().full_steps else EngFormatter(sep=""))


def draw_levels(axes: Axes, levels: dict[str, float]) -> None:
    """A grey line for each baseline."""
    for index, (name, level) in enumerate(levels.items()):
        axes.axhline(level, color="#555555", linestyle=_DASHES[1 + index % 3], linewidth=1.2, label=literal(name))


def figure_bytes(figure: Figure, kind: str) -> bytes:
    content = io.BytesIO()
    choose_fonts(figure)
    with warnings.catch_warnings():
        # choose_fonts has said so in one line.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(content, format=kind, dpi=130)
    return content.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    files.write_bytes(path, figure_bytes(figure, path.suffix[1:]))
