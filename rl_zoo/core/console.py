"""Remarks for the user. They go to stderr, so that stdout can be piped as YAML or JSON."""

import io
import os
import re
import shlex
import sys
from pathlib import Path


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def use_utf8() -> None:
    """Output may be piped into a config file, and those are UTF-8 on every system."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


def command(name: str, *arguments: object) -> str:
    """A command line to paste, spelt the way this process was started."""
    script = Path(sys.argv[0]).with_name(f"{name.replace('-', '_')}.py") if Path(sys.argv[0]).suffix == ".py" else None
    if script is not None and Path(sys.argv[0]).stem in ("train", "enjoy", "record_video") and script.exists():
        start = ["python", str(script)]
    elif Path(sys.argv[0]).name == "__main__.py":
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
