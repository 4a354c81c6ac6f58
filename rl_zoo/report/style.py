"""The look shared by all figures."""

import io
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rl_zoo.core import files

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def dashes(index: int) -> str:
    return _DASHES[index // len(_COLOURS) % len(_DASHES)]


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as maths, or from hiding a label that starts with _."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def dress(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(literal(title), fontsize=11, y=1)
    axes.set_xlabel(x)
    axes.set_ylabel(literal(y))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if x == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def save_figure(figure: Figure, path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:], dpi=130)
    files.write_bytes(path, content.getvalue())
