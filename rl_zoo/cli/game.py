"""`rl-zoo game check`."""

import argparse
import re
from pathlib import Path

from rl_zoo.cli.parsing import Parser, add_list, add_value, checked
from rl_zoo.config.values import MAX_COUNT, choice, integer
from rl_zoo.core.errors import BadValue, ConfigError, errors_at


def _name(text: str) -> str:
    return re.sub("[- ]", "_", text.strip().lower())


def _shown_number(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(.+)[=:] *(-?[0-9][0-9,. ]*)", text)):
        raise BadValue(f"expected a value's name and the number that it shows, such as score=0120, not '{text}'.")
    return _name(match[1]), match[2]


def add_arguments(parser: Parser) -> None:
    parser.add_argument("action", type=checked(choice("check")), metavar="check")
    parser.add_argument("file", metavar="GAME.yml")
    add_value(parser, "-o --output", "FOLDER", "where the pictures go", default="game-check")
    taken = parser.add_mutually_exclusive_group()
    add_value(taken, "--image", "FILE", "read this screenshot in place of the running game")
    add_value(taken, "--play", "N", "on a socket, first take N random steps", integer(0, MAX_COUNT), default=0)
    add_list(parser, "--cut", "NAME", "save the picture of the anchor, a menu or an icon from its region", _name)
    add_list(
        parser, "--digits", "NAME=NUMBER", "save digit templates from a value that shows this number", _shown_number
    )


def run(args: argparse.Namespace) -> None:
    from rl_zoo.games import check
    from rl_zoo.games.game_file import read_game_file
    from rl_zoo.games.rewards import Scorer
    from rl_zoo.games.sources.base import Frame
    from rl_zoo.games.vision.images import read_image, write_image

    file, folder = read_game_file(Path(args.file).expanduser()), Path(args.output).expanduser()
    if args.play and file.is_on_screen:
        raise ConfigError("--play is for an emulator on a socket. Play this game yourself, and pause it.")
    with errors_at("--image"):
        if args.image:
            frame, advice = Frame(read_image(Path(args.image).expanduser())), ""
        else:
            frame, advice = check.take_screenshot(file, args.play)
    file.check_fits(frame.pixels.shape[1], frame.pixels.shape[0])
    if not args.image:
        write_image(folder / "screenshot.png", frame.pixels)
        print(f"Saved {folder / 'screenshot.png'}")
    for name in args.cut or ():
        print(f"Saved {check.cut_picture(file, name, frame)}")
    for name, number in args.digits or ():
        print(f"Saved {check.cut_number(file, name, number, frame)}")

    findings = check.inspect_frame(file, frame)
    write_image(folder / "regions.png", check.draw(file, frame, findings))
    print(f"Saved {folder / 'regions.png'}")
    for finding in findings:
        print(f"  {finding.name}: {finding.result}")
    if frame.numbers:
        print("The emulator sends: " + ", ".join(f"{name} = {value}" for name, value in frame.numbers.items()))
    if advice:
        print(advice)
    # While templates are being cut one by one, those still missing are no failure.
    if not (args.cut or args.digits):
        if problems := [finding.problem for finding in findings if finding.problem]:
            raise ConfigError("\n".join(problems))
        Scorer(file)
