import subprocess
import sys

import pytest

from rl_zoo.cli.main import COMMANDS
from tests.helpers import QUICK, ROOT, TOYS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_heavy_import(command):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rl_zoo", command, "--help"], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.split()[:3]) == (0, ["usage:", "rl-zoo", command])
    assert not {"torch", "numpy", "optuna"} & {line.split()[-1] for line in result.stderr.splitlines()}


@pytest.mark.parametrize("script", ["train", "enjoy", "record_video"])
def test_the_scripts_report_a_bad_flag(script):
    result = subprocess.run([sys.executable, ROOT / f"{script}.py", "--algo", "x"], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


def test_runs_and_diff(zoo):
    low, high = (zoo.train(f"--env {TOYS}:Walk {QUICK} --env-kwargs reward:{reward}") for reward in (1, 2))
    zoo.crash(f"train {QUICK}", at_step=2)
    rows = zoo.json("runs --sort score")
    assert [(row["status"], row["steps"], row["score"]) for row in rows] == [
        ("finished", 128, 20),
        ("finished", 128, 10),
        ("interrupted", 0, None),
    ]
    assert zoo("runs logs --sort score --reverse").out.splitlines()[1].startswith(str(low))
    assert zoo.json(f"diff {low} {high}") == {"env_kwargs.reward": [1, 2]}
    assert "same settings" in zoo(f"diff {low} {low}").out
    zoo.refuses("runs nowhere", "no folder nowhere")
    zoo.refuses("trian", "Did you mean 'train'")
