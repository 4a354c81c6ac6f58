"""Folders written in each released format must open in every later release. Never write these archives again."""

import shutil
from pathlib import Path

import pytest
import torch

from tests.helpers import ROOT, record


@pytest.fixture(autouse=True)
def format_1(zoo):
    """`logs` has two runs killed at step 80 of 128, with a resume point at 64, and a finished search of three trials.

    `methods` has a run killed after its first resume point for each add-on, population and replay buffer.
    """
    for name in ("format-1", "methods-format-1"):
        shutil.unpack_archive(ROOT / "tests" / "data" / f"{name}.tar.xz")


@pytest.mark.parametrize("run", ["logs/ppo/LunarLander-v3_1", "logs/dqn/CartPole-v1_1"])
def test_a_stopped_run_plays_and_resumes(zoo, run):
    assert zoo.json(f"evaluate {run} --episodes 1")["episodes"] == 1
    said = zoo(f"train --resume {run}").err
    assert "from step 64 of 128" in said
    assert "was not kept" not in said
    assert (record(run)["status"], record(run)["steps"]) == ("finished", 128)


@pytest.mark.parametrize("method", ["curiosity", "adversary", "self_play", "pbt", "shared_replay", "frames"])
def test_a_stopped_run_of_each_method_plays_and_resumes(zoo, method):
    (run,) = Path("methods", method).glob("*/*")
    assert zoo.json(f"evaluate {run} --episodes 1 --load-best")["episodes"] == 1
    assert record(run)["status"] == "running"
    said = zoo(f"train --resume {run}").err
    assert "Resuming" in said
    assert "was not kept" not in said
    assert (record(run)["status"], record(run)["steps"]) == ("finished", 192)


def test_a_saved_addon_network_starts_a_new_run(zoo):
    (run,) = Path("methods/curiosity").glob("*/*")
    frozen = zoo.train(f"-i {run}/best_model.zip -n 32 --seed 1 -params addons.icm.learning_rate:1e-12")
    old, new = (torch.load(path / "best_model.icm.pt")["network"] for path in (run, frozen))
    torch.testing.assert_close(new["encoder.head.0.weight"], old["encoder.head.0.weight"])


def test_the_command_that_started_a_run_still_finds_it(zoo):
    command = record("logs/dqn/CartPole-v1_1")["command"].removeprefix("rl-zoo ")
    assert "Resuming logs/dqn/CartPole-v1_1" in zoo(f"{command} --resume auto").err


def test_a_search_goes_on_and_its_trials_train(zoo):
    flags = "-n 128 --seed 0 --eval-episodes 1 --n-finalists 0 --no-optim-plots --study-name old -params n_envs:1"
    assert "[4/4] Trial 3" in zoo(f"tune {flags} --n-trials 4").err
    assert record(zoo.train("--study-name old --trial-id 2 -n 32"))["status"] == "finished"
