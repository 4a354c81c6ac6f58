"""Text for the terminal: notes, tables, and command lines to paste."""

import functools
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path


def note(message: str) -> None:
    """Print to stderr, so that stdout can be piped as YAML or JSON."""
    print(message, file=sys.stderr, flush=True)


note_once = functools.cache(note)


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


def flags(*arguments: object) -> str:
    """Words of a command line, quoted for this system's shell. Advice that holds a value is spelt by this."""
    # A parser would take a path that starts with a dash for a flag.
    words = [f"./{word}" if isinstance(word, Path) and str(word)[0] == "-" else str(word) for word in arguments]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _by_name(program: str | Path) -> str:
    """A program's bare name if the shell would find it by that, and else its path."""
    found = shutil.which(Path(program).name)
    return Path(program).name if found and Path(found).parent.samefile(Path(program).parent) else str(program)


def _program(name: str) -> list[str]:
    """The words that start one of our commands, where possible in the way that this process was started."""
    if launcher := os.environ.get("RL_ZOO_PROGRAM"):  # Set by scripts/zoo
        return [launcher, name]
    started, package = Path(sys.argv[0]), Path(__file__).resolve().parents[1]
    script = started.parent / f"{name.replace('-', '_')}.py"
    # A user's own train.py may call rl_zoo too, and takes none of our flags.
    if started.suffix == ".py" and script.resolve().parent == package.parent and script.exists():
        return [_by_name(sys.executable), str(script)]
    installed = shutil.which("rl-zoo", path=sysconfig.get_path("scripts"))
    if installed is None or started.resolve() == package / "__main__.py":
        return [_by_name(sys.executable), "-m", "rl_zoo", name]
    return [_by_name(installed), name]


def command(name: str, *arguments: object) -> str:
    """A command line to paste. It ends its line, so that no full stop is copied with it."""
    return flags(*_program(name), *arguments)


def python_command(*arguments: object) -> str:
    return flags(_by_name(sys.executable), *arguments)


def without_password(text: str) -> str:
    return re.sub(r"(://[^:/@\s]*:)\S*@|(password=)[^&\s]*", lambda m: f"{m[1]}***@" if m[1] else f"{m[2]}***", text)


def own_command() -> str:
    """The command line of this process, fit to be recorded."""
    return shlex.join(map(without_password, sys.orig_argv))


def size_text(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
