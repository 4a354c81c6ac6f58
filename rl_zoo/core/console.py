"""Text for the terminal: notes, tables, and command lines to paste."""

import io
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path


def note(message: str) -> None:
    """Print to stderr, so that stdout can be piped as YAML or JSON."""
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns are never cut or wrapped, so that paths can be copied and lines piped."""
    # Control characters in a user's text would be commands to the terminal.
    lines = [
        ["-" if cell is None else "".join(c if c.isprintable() else "?" for c in str(cell)) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def use_utf8() -> None:
    """Output may be piped into a config file, and those are UTF-8 on every system."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


def command(name: str, *arguments: object) -> str:
    """A command line to paste, spelt the way this process was started."""
    program = Path(sys.argv[0])
    script = program.parent / f"{name.replace('-', '_')}.py"
    if program.name in ("train.py", "enjoy.py", "record_video.py") and script.exists():
        start = ["python", str(script)]
    elif program.name == "__main__.py":
        start = ["python", "-m", "rl_zoo", name]
    else:
        # scripts/zoo names itself here, since the rl-zoo that it runs is not on the PATH.
        start = [os.environ.get("RL_ZOO_PROGRAM", "rl-zoo"), name]
    return shlex.join([*start, *map(str, arguments)])


def without_password(text: str) -> str:
    return re.sub(r"(://[^:/@\s]*:)\S*@|(password=)[^&\s]*", lambda m: f"{m[1]}***@" if m[1] else f"{m[2]}***", text)


def own_command() -> str:
    """The command line of this process, fit to be recorded."""
    return shlex.join(map(without_password, sys.orig_argv))


def size_text(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
