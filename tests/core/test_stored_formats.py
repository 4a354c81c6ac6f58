"""Folders written in each released format must open in every later release. Never write these archives again."""

import shutil

import pytest

from tests.helpers import ROOT, record


@pytest.fixture(autouse=True)
def format_1(zoo):
    """Two runs killed at step 80 of 128, with a resume point at 64, and a finished search of three trials."""
    shutil.unpack_archive(ROOT / "tests" / "data" / "format-1.tar.xz", filter="data")


@pytest.mark.parametrize("run", ["logs/ppo/LunarLander-v3_1", "logs/dqn/CartPole-v1_1"])
def test_a_stopped_run_plays_and_resumes(zoo, run):
    assert zoo.json(f"evaluate {run} --episodes 1")["episodes"] == 1
    said = zoo(f"train --resume {run}").err
    assert "from step 64 of 128" in said
    assert "was not kept" not in said
    assert (record(run)["status"], record(run)["steps"]) == ("finished", 128)


def test_the_command_that_started_a_run_still_finds_it(zoo):
    command = record("logs/dqn/CartPole-v1_1")["command"].removeprefix("rl-zoo ")
    assert "Resuming logs/dqn/CartPole-v1_1" in zoo(f"{command} --resume auto").err


def test_a_search_goes_on_and_its_trials_train(zoo):
    flags = "-n 128 --seed 0 --eval-episodes 1 --n-finalists 0 --no-optim-plots --study-name old -params n_envs:1"
    assert "[4/4] Trial 3" in zoo(f"tune {flags} --n-trials 4").err
    assert record(zoo.train("--study-name old --trial-id 2 -n 32"))["status"] == "finished"
