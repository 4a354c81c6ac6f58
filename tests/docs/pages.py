"""The written pages, and the blocks of code in them."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
WRITTEN = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# tests/experiment/test_tutorial.py runs the tutorial's.
WITH_EXAMPLES = [
    x for x in WRITTEN if (x.parent.name in ("start", "guides") or x.stem == "README") and x.stem != "tutorial"
]

_SWAP = re.compile(r"<!-- test: (.+?) => (.*?) ?-->")
_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|//) ([\w/-]+\.\w+)\n")


class Block(NamedTuple):
    language: str
    code: str
    line: int

    @property
    def file_name(self) -> str | None:
        """A block whose first line is a comment with only a file's name is that file."""
        found = _FILE_NAME.match(self.code)
        return found[1] if found else None


def blocks(page: Path, *, with_swaps: bool = True) -> Iterator[Block]:
    """:param with_swaps: whether each `<!-- test: OLD => NEW -->` changes the blocks below it"""
    text = page.read_text(encoding="utf-8")
    for found in _BLOCK.finditer(text):
        code, above = re.sub(f"(?m)^{found[1]}", "", found[3]), text[: found.start()]
        for old, new in _SWAP.findall(above) if with_swaps else ():
            code = code.replace(old, new)
        yield Block({"bash": "sh", "shell": "sh", "py": "python"}.get(found[2], found[2]), code, above.count("\n") + 1)


def commands(block: Block) -> Iterator[tuple[list[str], str]]:
    """The words of each command of a shell block, and the command as it is written."""
    for line in block.code.replace("\\\n", " ").splitlines():
        for part in line.split(" && "):
            if words := shlex.split(part, comments=True):
                yield words, part
