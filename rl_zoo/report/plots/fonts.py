"""Fonts for the characters that matplotlib's own lacks, such as Chinese and Japanese ones."""

import contextlib
import functools
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from rl_zoo.core.console import note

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
