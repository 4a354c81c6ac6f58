"""Runs the examples of the README, the start and the guides. CONTRIBUTING.md says how to write one."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.deploy.test_hub import hub, server  # noqa: F401
from tests.docs.budget import shrink
from tests.docs.pages import ROOT, WITH_EXAMPLES, WRITTEN, blocks, commands
from tests.helpers import free_port

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


class Reader:
    """Follows one page from top to bottom, in one folder and one Python session."""

    def __init__(self, zoo, monkeypatch):
        self.zoo, self.monkeypatch, self.variables = zoo, monkeypatch, {"__name__": "__main__"}
        self.port = str(free_port())

    def follow(self, page):
        found = list(blocks(page))
        for index, block in enumerate(found):
            try:
                self.take(block, later="".join(other.code for other in found[index + 1 :]))
            except BaseException as error:
                error.add_note(f"In the example at {page}, line {block.line}")
                raise

    def take(self, block, later):
        if block.file_name:
            assert Path(block.file_name).stem in later, f"No later example uses {block.file_name}, so nothing runs it."
            Path(block.file_name).write_text(block.code, encoding="utf-8")
        elif block.language == "python":
            exec(compile(block.code, "<example>", "exec"), self.variables)  # noqa: S102
        elif block.language == "yaml":
            assert isinstance(yaml.safe_load(block.code), dict)
        elif block.language == "sh":
            for words, line in commands(block._replace(code=block.code.replace("PORT", self.port))):
                self.type(words, line)

    def type(self, words, line):
        match words:
            case ["rl-zoo" | "scripts/zoo", *arguments]:
                assert not {"|", ">", "&"} & set(arguments), "rl-zoo runs in this process, where there is no shell."
                (self.zoo.refuses if "# refused" in line else self.zoo)(shlex.join(arguments))
            case ["cd", folder]:
                os.chdir(folder)
            case [*program, "&"]:
                self.zoo.spawn([Path(sys.executable).with_name(program[0]), *program[1:]])
            case ["python", script, *_] if script.endswith(".py"):
                self.monkeypatch.setattr(sys, "argv", words[1:])
                runpy.run_path(script, run_name="__main__")
            case ["pip", "install", target]:
                # scripts/check-install does the installing.
                assert set(re.findall(r"\w+", target.partition("[")[2])) <= EXTRAS.keys()
            case ["scripts/test", *flags]:
                # It is what runs this test.
                assert all(flag in (ROOT / "scripts" / "test").read_text() for flag in flags)
            case _:
                subprocess.run(["bash", "-euo", "pipefail", "-c", line], check=True)


@pytest.fixture
def reader(zoo, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("logs", "__pycache__"))
    monkeypatch.syspath_prepend(Path.cwd())
    shrink(monkeypatch)
    reader = Reader(zoo, monkeypatch)
    for name, old, new in (
        ("games/atari/ms_pacman.yml", "7600", reader.port),
        ("battery/battery.yml", "0-11", "10-11"),
    ):
        Path("examples", name).write_text(Path("examples", name).read_text().replace(old, new))
    return reader


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_the_examples_run(page, reader, request):
    if page.stem == "hub":
        request.getfixturevalue("hub")
    reader.follow(page)


@pytest.mark.parametrize("example", ["sh\nrl-zoo train --no-such-flag", "sh\nfalse", "python\n1 / 0"])
def test_a_broken_example_fails(example, reader):
    Path("page.md").write_text(f"Text.\n\n```{example}\n```\n")
    with pytest.raises((AssertionError, subprocess.CalledProcessError, ZeroDivisionError)) as failure:
        reader.follow(Path("page.md"))
    assert "page.md, line 3" in failure.value.__notes__[-1]


def test_the_written_pages_stay_short():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in WRITTEN) <= 25_000
