"""Showing how a game file reads a screenshot, and cutting its templates from one."""

import contextlib
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from rl_zoo.core.errors import ConfigError, did_you_mean, errors_at
from rl_zoo.games.game import claim, make_source
from rl_zoo.games.game_file import GameFile, Mark, Region, Value
from rl_zoo.games.sources.base import Frame, GameError, Unavailable
from rl_zoo.games.sources.screen import ScreenSource
from rl_zoo.games.vision.digits import cut_digits, ink_of
from rl_zoo.games.vision.images import Picture, write_image
from rl_zoo.games.vision.reading import ValueReader, load_picture, observe

_GOOD, _ABSENT, _BAD, _PLAIN = (60, 220, 90), (150, 150, 150), (255, 80, 70), (90, 170, 255)
_LEAST_SIDE = 600
_PANEL_WIDTH, _LINE_HEIGHT = 300, 24


@dataclass(frozen=True)
class Finding:
    name: str
    region: Region | None
    result: str
    color: tuple[int, int, int]
    # Why the file can't be used yet.
    problem: str = ""


def _where_else(file: GameFile, source: ScreenSource) -> str:
    """Advice for a game whose anchor is on the desktop, but not where the file says."""
    assert file.anchor is not None
    anchor, desktop = file.anchor, source.desktop
    with contextlib.suppress(ConfigError):
        picture = load_picture(file, anchor)
        if picture.find(anchor.region.of(source.look().pixels)) is None and (at := picture.find(source.grab(desktop))):
            moved = source.screen.region._replace(
                left=desktop.left + at[0] - anchor.region.left, top=desktop.top + at[1] - anchor.region.top
            )
            return f"The anchor is elsewhere on the desktop. Move the window, or set screen.region to {list(moved)}."
    return ""


def take_screenshot(file: GameFile, random_steps: int) -> tuple[Frame, str]:
    """The game's present frame, and any advice on where its window is. No key is pressed on a screen."""
    with contextlib.closing(make_source(file)) as source, contextlib.ExitStack() as cleanup:
        try:
            if isinstance(source, ScreenSource):
                source.open()
                return source.look(), _where_else(file, source)
            cleanup.callback(claim(source).release)
            source.open()
            for _ in range(random_steps):
                if source.look().ends:
                    source.restart(None)
                source.press(random.choice(file.actions))
                source.wait(file.frame_skip / file.frame_rate)
            return source.look(), ""
        except Unavailable as error:
            raise GameError(f"{file.path}: {error}. Start the game, or give a screenshot with --image.") from None


def _named(name: str, parts: Iterable[Mark | Value], problem: str) -> Any:
    by_name = {part.name: part for part in parts}
    if name not in by_name:
        raise ConfigError(f"{problem}.{did_you_mean(name, by_name)} It has: {', '.join(by_name) or 'none'}.")
    return by_name[name]


def cut_picture(file: GameFile, name: str, frame: Frame) -> str:
    """Save the region of the anchor, a menu or an icon as its picture."""
    icons = [value for value in file.values if value.icon]
    part = _named(name, [*file.marks, *icons], f"--cut: {file.path} has no picture '{name}'")
    pixels, path = part.region.of(frame.pixels), part.image if isinstance(part, Mark) else part.icon
    if part in icons:
        # The first icon of the row, with a pixel of background around it.
        ink = ink_of(pixels)
        across = 0 if part.region.width >= part.region.height else 1
        inked = ink.max(axis=across)
        end = int(inked.argmax() + np.append(inked[inked.argmax() :], False).argmin())
        left, top, width, height = cv2.boundingRect((ink[:end] if across else ink[:, :end]).astype(np.uint8))
        pixels = pixels[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    with errors_at(part.place):
        Picture(pixels, part.region, part.tolerance)
    write_image(path, pixels)
    return str(path)


def cut_number(file: GameFile, name: str, number: str, frame: Frame) -> str:
    """Save the digits of a value that shows `number` in this frame."""
    numbers = [value for value in file.values if value.digits]
    value = _named(name, numbers, f"--digits: {file.path} reads no value '{name}' from digits")
    with errors_at(value.place):
        paths = cut_digits(ink_of(value.region.of(frame.pixels), value.color, value.tolerance), number, value.digits)
    return f"{', '.join(path.name for path in paths)} in {value.digits}"


def _finding(file: GameFile, part: Mark | Value, frame: Frame) -> Finding:
    try:
        if isinstance(part, Mark):
            is_seen = load_picture(file, part).find(part.region.of(frame.pixels)) is not None
            absent = _BAD if part is file.anchor else _ABSENT
            return Finding(part.name, part.region, "seen" if is_seen else "not seen", _GOOD if is_seen else absent)
        if part.sent and not frame.numbers:
            return Finding(part.name, None, "no numbers came with this frame", _ABSENT)
        reading = ValueReader(file, part).read(frame)
    except (ConfigError, GameError) as error:
        return Finding(part.name, part.region, "not ready", _BAD, str(error))
    if reading is None:
        return Finding(part.name, part.region, "unreadable", _BAD)
    return Finding(part.name, part.region, str(round(reading, 3)), _GOOD)


def inspect_frame(file: GameFile, frame: Frame) -> list[Finding]:
    parts: list[Mark | Value] = [*file.marks, *file.values]
    observation = Finding("observation", file.observation.region, " by ".join(map(str, file.observation.size)), _PLAIN)
    return [*(_finding(file, part, frame) for part in parts), observation]


def draw(file: GameFile, frame: Frame, findings: list[Finding]) -> np.ndarray:
    """The frame, enlarged, with numbered regions. Beside it: what each one reads, and what the learner sees."""
    zoom = max(-(-_LEAST_SIDE // max(frame.pixels.shape)), 1)
    picture = frame.pixels.repeat(zoom, axis=0).repeat(zoom, axis=1)
    seen = observe(frame.pixels, file.observation)
    scale = (_PANEL_WIDTH - 20) / max(seen.shape[:2])
    seen = np.atleast_3d(cv2.resize(seen, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST))
    text_height = _LINE_HEIGHT * (len(findings) + 1)
    canvas_height = max(len(picture), text_height + len(seen) + 10)
    canvas = np.full((canvas_height, picture.shape[1] + _PANEL_WIDTH, 3), 40, np.uint8)
    canvas[: len(picture), : picture.shape[1]] = picture
    panel = picture.shape[1] + 10
    canvas[text_height : text_height + len(seen), panel : panel + seen.shape[1]] = seen

    def write(text: str, left: int, bottom: int, color: tuple[int, int, int]) -> None:
        cv2.putText(canvas, text, (left, bottom), cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)

    for number, finding in enumerate(findings, 1):
        write(f"{number}  {finding.name}: {finding.result}", panel, _LINE_HEIGHT * number, finding.color)
        if finding.region is not None:
            left, top, width, height = (zoom * side for side in finding.region)
            cv2.rectangle(canvas, (left, top), (left + width - 1, top + height - 1), finding.color)
            earlier = sum(other.region == finding.region for other in findings[: number - 1])
            write(str(number), left + 3 + 20 * earlier, top + 14, finding.color)
    return canvas
