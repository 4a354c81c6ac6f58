"""Labels in scripts that matplotlib's own font lacks."""

import warnings

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import Image

from rl_zoo.report.plots import fonts
from tests.helpers import QUICK, TOYS


@pytest.fixture(autouse=True)
def only_font(tmp_path, monkeypatch):
    """The system has one font, in which 学 is a solid square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "square"])
    font.setupCharacterMap({ord("学"): "square"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": "Square", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "square.ttf")
    bundled = [entry for entry in font_manager.fontManager.ttflist if "mpl-data" in entry.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "square.ttf")])
    monkeypatch.setattr(fonts, "_said_to_be_missing", set())
    fonts._fallback_families.cache_clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        yield
    fonts._fallback_families.cache_clear()


def has_square(path):
    black = np.asarray(Image.open(path).convert("L")) < 10
    return np.lib.stride_tricks.sliding_window_view(black, (9, 9)).all(axis=(2, 3)).any()


def test_a_font_that_has_the_text_is_used(zoo, tmp_path):
    (tmp_path / "envs.py").write_text(f"import runpy\n学 = runpy.run_path({str(TOYS)!r})['Walk']", encoding="utf-8")
    assert "installed font" not in zoo(f"train --env envs.py:学 {QUICK}").err
    assert has_square("logs/ppo/学_1/learning_curve.png")
    assert zoo("plot").err == ""
    assert has_square("plot.png")


def test_one_line_says_what_no_font_has(zoo):
    zoo.train(QUICK)
    (line,) = (zoo("plot -l 日本語 -o plot.pdf").err + zoo("plot -l 日本語").err).splitlines()
    assert "No installed font has the characters '日本語'" in line
    assert not has_square("plot.png")
