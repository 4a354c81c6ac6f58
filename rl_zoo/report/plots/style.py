"""The look shared by all figures, with fonts for the characters that matplotlib's own lacks."""

import contextlib
import functools
import io
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter

from rl_zoo.core import files
from rl_zoo.core.console import note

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


def save_figure(figure: Figure, path: Path) -> None:
    content = io.BytesIO()
    choose_fonts(figure)
    with warnings.catch_warnings():
        # choose_fonts has said so in one line.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(content, format=path.suffix[1:], dpi=130)
    files.write_bytes(path, content.getvalue())


# A report has many figures with the same labels.
_said_to_be_missing: set[str] = set()


def _lacking(font: FT2Font, characters: frozenset[str]) -> frozenset[str]:
    return frozenset(character for character in characters if not font.get_char_index(ord(character)))


@functools.cache
def _fallback_families(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Installed font families that have these characters, and the characters that none has."""
    manager, families = font_manager.fontManager, []
    # matplotlib's own list is cached on disk, and lacks a font that was installed later.
    paths = {*font_manager.findSystemFonts(), *(entry.fname for entry in manager.ttflist)}
    for path in sorted(paths):
        # A font may be damaged, or hold only bitmaps.
        with contextlib.suppress(OSError, RuntimeError):
            font = FT2Font(path)
            left = _lacking(font, characters)
            # The "last resort" fonts have a box for every character.
            if left != characters and "lastresort" not in Path(path).name.lower():
                manager.addfont(path)
                families.append(font.family_name)
                characters = left
    return families, characters


def choose_fonts(figure: Figure) -> None:
    """Give each text the fonts that it needs, and say once what no font can draw."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    characters = frozenset(character for text in texts for character in text.get_text() if not character.isascii())
    if not characters:
        return
    wanted = _lacking(font_manager.get_font(font_manager.findfont(font_manager.FontProperties())), characters)
    families, missing = _fallback_families(wanted) if wanted else ([], wanted)
    for text in texts:
        text.set_fontfamily([*matplotlib.rcParams["font.family"], *families])
    if missing and _said_to_be_missing.isdisjoint(missing):
        note(
            f"No installed font has the characters {''.join(sorted(missing)[:10])!r}, so figures show boxes for them. "
            "Install one that does, such as Noto Sans CJK for Chinese, Japanese and Korean."
        )
    _said_to_be_missing.update(missing)
