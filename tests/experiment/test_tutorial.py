"""The tutorial's commands, with small budgets. benchmarks/tutorial.py runs them as they are written."""

import inspect
import shutil
from pathlib import Path

from rl_zoo.config.imports import import_object
from tests.helpers import ROOT

PAGE, EXAMPLE = (ROOT / "docs" / "start" / "tutorial.md").read_text(), ROOT / "examples" / "battery"
SMALLER = {"--n-trials 20": "--n-trials 2", "--n-finalists 2": "--n-finalists 0", "10-14": "10-11"}


def test_the_page_shows_the_files_as_they_are():
    assert (EXAMPLE / "battery.yml").read_text().partition("\n")[2] in PAGE
    assert inspect.getsource(import_object(f"{EXAMPLE}/battery.py:rule")) in PAGE


def test_the_commands_lead_to_an_answer_and_a_policy(zoo):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("logs"))
    config = Path("battery.yml")
    config.write_text(config.read_text().replace("200k", "2k").replace("0-11", "10-11"))
    for line in PAGE.splitlines():
        if line.startswith("rl-zoo "):
            for old, new in SMALLER.items():
                line = line.replace(old, new)
            zoo(line.removeprefix("rl-zoo "))
    assert "over 2 runs and 2 common episodes" in Path("report/index.html").read_text()
    assert Path("policy.onnx").stat().st_size
