"""Finding, in the source, each place that prints a command to run or a flag to add."""

import ast
import itertools
import re
from dataclasses import dataclass
from pathlib import Path

HELPERS = ("command", "flags", "python_command")
# The words that offer a flag. Advice to leave a flag out is not of this kind.
_OFFER = re.compile(r"(\b(add|use|give|anyway with|data with|train with)|[a-z]:) `?--?[a-z]", re.IGNORECASE)
# What the helpers should have spelt: one of our commands with its arguments, or a flag with a path.
_BY_HAND = re.compile(r"(?<!usage): (rl-zoo [a-z]|(-i|-f|-conf|--resume|--env) \0$)")
_FLAG = re.compile(r"(?<=[ `(])--[a-z][a-z-]*[a-z](?![\w*\0-])")


@dataclass(frozen=True)
class Site:
    path: Path
    line: int
    # A string's text, with a NUL for each value. A call of a helper has none.
    text: str
    # The text of its statement and, if that only sets a variable, of the next.
    around: str

    @property
    def is_advice(self):
        return not self.text or bool(_OFFER.search(self.text))

    @property
    def is_spelt_by_hand(self):
        return bool(_BY_HAND.search(self.text))

    @property
    def flags(self):
        return _FLAG.findall(self.text)

    def __repr__(self):
        return f"{self.path.name}:{self.line}: {(self.text or self.around).replace(chr(0), '{}')}"


def _own_nodes(node):
    """Those of a statement, without the statements inside it, a docstring, and the parts of an f-string."""
    yield node
    for child in ast.iter_child_nodes(node):
        is_part = isinstance(child, ast.Constant) and isinstance(node, ast.Expr | ast.JoinedStr)
        if not is_part and not isinstance(child, ast.stmt):
            yield from _own_nodes(child)


def _text(node):
    parts = node.values if isinstance(node, ast.JoinedStr) else [node] if isinstance(node, ast.Constant) else []
    return "".join(str(part.value) if isinstance(part, ast.Constant) else "\0" for part in parts)


def _statements(tree):
    """Each statement, with the one that follows it."""
    for node in ast.walk(tree):
        for block in (getattr(node, name, None) for name in ("body", "orelse", "finalbody")):
            if isinstance(block, list) and block:
                yield from itertools.pairwise([*block, ast.Pass()])


def _called(node):
    return getattr(node.func, "id", None) if isinstance(node, ast.Call) else None


def scan(folder):
    """Each string in the source, and each call of a helper."""
    paths = sorted(set(folder.rglob("*.py")) - {folder / "core" / "console.py"})
    statements = [(path, *pair) for path in paths for pair in _statements(ast.parse(path.read_text()))]
    # A function that ends by returning a command is a helper too, and its callers give the advice.
    ends = {
        part.body[-1]: (path, part.name)
        for path, part, _ in statements
        if isinstance(part, ast.FunctionDef) and isinstance(part.body[-1], ast.Return)
        if _called(part.body[-1].value) in HELPERS
    }
    for path, statement, after in statements:
        helpers = {*HELPERS, *(name for home, name in ends.values() if home == path or name[0] != "_")}
        nodes = [] if statement in ends else list(_own_nodes(statement))
        found = [node for node in nodes if _text(node) or _called(node) in helpers]
        near = [*nodes, *(_own_nodes(after) if found and isinstance(statement, ast.Assign) else ())]
        yield from (Site(path, node.lineno, _text(node), " ".join(filter(None, map(_text, near)))) for node in found)
