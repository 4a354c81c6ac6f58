"""MkDocs hooks: they generate the reference, and bring in the files of the clone that the pages link to."""

import argparse
import html
import importlib
import inspect
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

import rl_zoo
from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.cli.main import COMMANDS, parser_of
from rl_zoo.config.imports import import_object
from rl_zoo.config.settings import HARNESS_KEYS
from rl_zoo.experiment.building.addons import ADDONS

ROOT = Path(__file__).resolve().parent.parent
ROOT_PAGES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
PUBLIC = ("mujoco", "addons", "wrappers", "callbacks", "policies")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = ([" ".join(str(cell).split()).replace("|", "&#124;") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells]) + "\n"


def commands() -> Iterator[str]:
    for name, summary in COMMANDS.items():
        yield f"## {name}\n\n{summary}\n"
        parser = parser_of(name)
        formatter = parser._get_formatter()
        actions = [
            part for part in parser._actions if part.help not in (None, argparse.SUPPRESS) and part.dest != "help"
        ]
        rows = [
            (f"`{formatter._format_action_invocation(x)}`", html.escape(formatter._expand_help(x))) for x in actions
        ]
        yield table(["Argument", "Meaning"], rows)


def keys() -> Iterator[str]:
    yield "## Our own keys\n"
    yield table(["Key", "Meaning"], ((f"`{key}`", text) for key, text in HARNESS_KEYS.items()))
    yield "## Each algorithm's keys\n\nSB3's own manual explains them, and a [guide](../guides/algorithms.md) ours.\n"
    for name, spec in ALGORITHMS.items():
        own = (
            f"`{key}`" + ("" if x in (None, inspect.Parameter.empty) else f" ({x})")
            for key, x in spec.defaults().items()
        )
        ours = f" We add {', '.join(f'`{key}`' for key in spec.extra_keys)}." if spec.extra_keys else ""
        yield f"### {name}\n\n{', '.join(own)}.{ours}\n"


def addons() -> Iterator[str]:
    for name, path in ADDONS.items():
        kind = import_object(path)
        texts = " ".join(inspect.cleandoc(base.__doc__ or "") for base in kind.__mro__[::-1])
        meanings = dict(re.findall(r":param (\w+): (.*(?:\n    .*)*)", texts))
        yield f"### {name}\n\n{inspect.cleandoc(kind.__doc__).partition(':param')[0]}"
        if settings := [part for part in inspect.signature(kind).parameters.values() if part.kind != part.VAR_KEYWORD]:
            rows = (
                (f"`{x.name}`", "" if x.default in (None, x.empty) else x.default, meanings[x.name]) for x in settings
            )
            yield table(["Setting", "Default", "Meaning"], rows)


def python() -> Iterator[str]:
    for module in (rl_zoo, *(importlib.import_module(f"rl_zoo.{name}") for name in PUBLIC)):
        yield f"## {module.__name__}\n"
        found = {name: getattr(module, name) for name in module.__all__}
        found |= {"Agent": import_object("rl_zoo.experiment.agent.Agent")} if module is rl_zoo else {}
        for name, part in found.items():
            if part.__module__.startswith("rl_zoo."):
                yield f"::: {part.__module__}.{name}\n    options: {{show_root_full_path: false}}\n"


GENERATED = {part.__name__: part for part in (commands, keys, addons, python)}


def _source_of(page: File) -> str:
    """Its path in the clone."""
    return page.src_uri.removeprefix("about/") if page.src_uri.startswith("about/") else f"docs/{page.src_uri}"


def _target(link: str, page: File) -> tuple[str, str]:
    """A link's path in the clone, and in the site."""
    path = posixpath.normpath(posixpath.join(posixpath.dirname(_source_of(page)), link))
    if path.startswith("docs/"):
        return path, path.removeprefix("docs/")
    return path, f"about/{path}" if path in ROOT_PAGES else f"source/{path}.txt"


def on_files(files: Any, config: Any) -> None:
    for name in ROOT_PAGES:
        files.append(File.generated(config, f"about/{name}", abs_src_path=str(ROOT / name)))
    targets = {
        _target(link, page) for page in files.documentation_pages() for link in LINK.findall(page.content_string)
    }
    for path, in_site in sorted(targets):
        if in_site.startswith("source/") and (ROOT / path).is_file():
            files.append(File.generated(config, in_site, abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    folder = posixpath.dirname(page.file.src_uri) or "."
    markdown = LINK.sub(lambda link: posixpath.relpath(_target(link[0], page.file)[1], folder), markdown)
    return re.sub(r"<!-- generated: (\w+) -->", lambda found: "\n".join(GENERATED[found[1]]()), markdown)
