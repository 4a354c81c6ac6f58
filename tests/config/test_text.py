"""Text that is not plain ASCII, and Python's ways to write it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rl_zoo.config.expressions import parse_assignments
from rl_zoo.core.errors import BadValue
from tests.helpers import QUICK, ROOT, record

ASCII = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": str(ROOT)}


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        (r"r'C:\data\new'", r"C:\data\new"),
        (r'R"C:\Users\me"', r"C:\Users\me"),
        (r"'C:\\data'", r"C:\data"),
        (r"C:\data\new", r"C:\data\new"),
        ("u'é'", "é"),
        ("r'''a'b'''", "a'b"),
        (r"[r'C:\new', 'it\'s a/b, no']", [r"C:\new", "it's a/b, no"]),
        (r"dict(path=r'C:\new')", {"path": r"C:\new"}),
        ("rock'n'roll", "rock'n'roll"),
        ("0x1F", 31),
        ("0xygen", "0xygen"),
        ("-np.inf", float("-inf")),
    ],
)
def test_python_literals_in_flags(typed, value):
    assert parse_assignments([f"path:{typed}"]) == {"path": value}


@pytest.mark.parametrize(("typed", "cause"), [("b'x'", "Use text"), ("f'{x}'", "never run"), ("r'C:", "unterminated")])
def test_other_literals_are_refused(typed, cause):
    with pytest.raises(BadValue, match=cause):
        parse_assignments([f"path:{typed}"])


def test_an_ascii_locale_changes_nothing(zoo):
    Path("conf.yml").write_text("default:  # 设置\n  label: 学习\n  wandb_group: größe\n", encoding="utf-8")
    process = zoo.start(f"train -conf conf.yml {QUICK} --engine sb3", env=ASCII)
    assert process.wait(120) == 0, process.output()
    config = record("logs/ppo/CartPole-v1_1")["config"]
    assert (config["label"], config["wandb_group"]) == ("学习", "größe")


def test_a_file_name_that_the_locale_lacks_gets_the_fix(zoo):
    Path("conf.yml").write_text("default:\n  log_folder: résultats\n", encoding="utf-8")
    process = zoo.start(f"train -conf conf.yml {QUICK} --engine sb3", env=ASCII)
    assert process.wait(120) == 2
    assert "PYTHONUTF8=1" in process.output()
    assert "Traceback" not in process.output()


def test_output_is_utf8_whatever_the_pipe_is_set_to():
    code = "from rl_zoo.core.console import use_utf8; use_utf8(); print('label: 学习')"
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(ROOT)}
    assert yaml.safe_load(subprocess.check_output([sys.executable, "-c", code], env=environment)) == {"label": "学习"}
