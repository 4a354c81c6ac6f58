"""Digits, bars, icons, and the rewards that come from them."""

import ale_py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from rl_zoo.core.errors import BadValue
from rl_zoo.games.game_file import Region, Value
from rl_zoo.games.rewards import Tracker
from rl_zoo.games.vision.digits import DigitReader, cut_digits, ink_of
from rl_zoo.games.vision.images import Picture, bar_level

FONT = ImageFont.load_default(22)


def written(text, color="white", background="navy", advance=14, left=4, top=2):
    image = Image.new("RGB", (200, 34), background)
    for character in text:
        ImageDraw.Draw(image).text((left, top), character, color, FONT)
        left += advance if character.isdigit() else 11
    return np.array(image)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    cut_digits(ink_of(written("1,234,567,890")), "1,234,567,890", folder)
    return DigitReader(folder, 0.25)


@given(
    st.integers(-(10**7), 10**9),
    st.sampled_from(["{}", "{:,}", "{:06}"]),
    st.sampled_from([("white", "navy"), ("black", "orange"), ("#a0a0a0", "#606060")]),
    st.integers(2, 20),
    st.integers(0, 6),
)
def test_numbers_are_read_in_any_color_and_place(reader, number, form, colors, left, top):
    assert reader.read(ink_of(written(form.format(number), *colors, left=left, top=top))) == number


def test_digits_that_touch_are_read(reader, tmp_path):
    ink = ink_of(written("2048"))
    ink = ink[:, ink.any(axis=0)]
    assert reader.read(ink) == 2048
    with pytest.raises(BadValue, match="1 separate shapes, but 2048 has 4"):
        cut_digits(ink, "2048", tmp_path)


def test_noise_and_a_busy_background_are_seen_through(reader):
    random = np.random.default_rng(0)
    noisy = np.clip(written("90817") + random.normal(0, 8, (34, 200, 3)), 0, 255).astype(np.uint8)
    assert reader.read(ink_of(noisy)) == 90817
    busy = random.integers(0, 200, (34, 200, 3), np.uint8)
    busy[ink_of(written("365"))] = 255, 255, 0
    assert reader.read(ink_of(busy)) is None
    assert reader.read(ink_of(busy, (255, 255, 0), 0.25)) == 365


@pytest.mark.parametrize("text", ["", "PAUSE", "12x", "1.5", "12,34", "1-2", "-", "3:07"])
def test_what_is_not_a_whole_number_is_unreadable(reader, text):
    assert reader.read(ink_of(written(text))) is None


@given(st.integers(100, 99_999), st.integers(0, 2), st.integers(8, 14))
def test_a_covered_digit_is_unreadable(reader, number, digit, top):
    pixels = written(str(number))
    pixels[top : top + 10, 4 + 14 * digit : 18 + 14 * digit] = 255
    assert reader.read(ink_of(pixels)) is None


def test_a_digit_with_no_template_is_not_taken_for_another(tmp_path):
    cut_digits(ink_of(written("0")), "0", tmp_path)
    reader = DigitReader(tmp_path, 0.25)
    assert [reader.read(ink_of(written(digit))) for digit in "0123456789"] == [0, *[None] * 9]


def test_a_block_is_not_read_as_a_row_of_ones(tmp_path):
    ink = np.zeros((12, 30), bool)
    ink[2:10, 2:4] = True
    cut_digits(ink, "1", tmp_path)
    ink[2:10, 6:8] = True
    assert DigitReader(tmp_path, 0.25).read(ink) == 11
    ink[2:10, 2:20] = True
    assert DigitReader(tmp_path, 0.25).read(ink) is None


def test_a_real_health_bar_follows_the_emulators_memory():
    ale = ale_py.ALEInterface()
    ale.loadROM(ale_py.roms.get_rom_path("seaquest"))
    levels, oxygen = [], []
    for _ in range(120):
        ale.act(ale_py.Action.NOOP)
        levels.append(bar_level(Region(49, 170, 63, 5).of(ale.getScreenRGB()), (214, 214, 214), 0.25))
        oxygen.append(ale.getRAM()[102] / 64)
    assert max(oxygen) - min(oxygen) > 0.5
    assert np.abs(np.subtract(levels, oxygen)).max() < 0.04


def test_an_upright_bar_and_a_row_of_icons():
    pixels = np.zeros((40, 6, 3), np.uint8)
    pixels[30:] = 250, 10, 0
    assert bar_level(pixels, (255, 0, 0), 0.25) == 0.25
    icon = Picture(written("8")[4:28, 3:18], Region(0, 0, 200, 34), 0.25)
    assert [icon.count(written(text, advance=16)) for text in ("", "8", "8888", "8187")] == [0, 1, 4, 2]


def tracker(first, max_change=5):
    return Tracker(Value("score", "", None, None, None, None, None, None, 0.25, 1, max_change, True), first)


@pytest.mark.parametrize(
    ("readings", "changes"),
    [
        ([17, 77, 18], [0, 1]),  # A misread digit.
        ([17, None, None, 19], [0, 0, 2]),  # Hidden for a while.
        ([17, 19, 17], [2, -2]),  # A small misreading is paid back.
        ([999, 0, 0, 0, 1], [0, 0, 0, 1]),  # The counter wraps.
        ([None, 500, 501], [0, 1]),  # Hidden at the start.
    ],
)
def test_only_believable_changes_are_rewarded(readings, changes):
    assert list(map(tracker(readings[0]).update, readings[1:])) == changes


@given(st.lists(st.none() | st.integers(0, 12) | st.integers(0, 10**9)))
def test_no_reading_gives_a_huge_reward(readings):
    assert all(abs(change) <= 5 for change in map(tracker(0).update, readings))


def test_a_bar_that_blinks_is_not_a_death():
    health, deaths = tracker(1), []
    for reading in (0, 0, 1, 0, 0, 0):
        health.update(reading)
        deaths.append(health.has_run_out)
    assert deaths == [False] * 5 + [True]
