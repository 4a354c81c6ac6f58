import re
from pathlib import Path

import pytest
import torch

import rl_zoo
from rl_zoo.config.settings import read_setting
from tests.helpers import QUICK, QUICK_REPLAY, ROOT, record, weights

TOYS = "tests.addons.toy_addons"


@pytest.mark.parametrize(
    "typed", ["a, b-c", "['A', 'b_c']", ["a", {"B-C": None}], {"a": None, "b_c": {}}, [{"a": {}}, "b c"]]
)
def test_ways_to_type_the_list(typed):
    assert read_setting("addons", typed) == ["a", "b_c"]


@pytest.mark.parametrize("vec_env", ["dummy", "subproc"])
def test_env_wrappers_know_their_role(zoo, vec_env):
    run = zoo.train(f"--vec-env {vec_env} {QUICK} addons:{TOYS}.Brief")
    assert record(run)["train_return"] == 5
    assert record(run)["evaluation"]["mean_return"] == rl_zoo.load(run).evaluate(2).mean_return == 3


def test_combined_add_ons_resume_exactly(zoo):
    flags = f"--save-freq 32 --keep-checkpoints 1 {QUICK} addons:{TOYS}.Wobble,{TOYS}.Sparring addons.Wobble.scale:2"
    whole = zoo.train(flags)
    zoo.crash(f"train -f cut {flags}", at_step=80)
    cut = Path("cut/ppo/CartPole-v1_1")
    assert "not exact" not in zoo(f"train --resume {cut}").err
    assert record(cut)["resumes"][0]["steps"] == 64
    assert torch.equal(weights(whole / "CartPole-v1.zip"), weights(cut / "CartPole-v1.zip"))
    assert (whole / "CartPole-v1.partner.bin").read_bytes() == (cut / "CartPole-v1.partner.bin").read_bytes()
    assert (cut / "CartPole-v1.steps.txt").read_text() == "128"
    assert [path.name for path in cut.glob("rl_model*.txt")] == ["rl_model_128_steps.steps.txt"]


def test_fine_tuning_finds_the_parents_files(zoo):
    parent = zoo.train(f"{QUICK} addons:{TOYS}.Wobble")
    child = zoo.train(f"-i {parent}")
    assert (child / "CartPole-v1.steps.txt").read_text() == "256"


def test_batches_pass_through_the_hook(zoo):
    run = zoo.train(f"--algo dqn --save-replay-buffer {QUICK_REPLAY} gradient_steps:32 addons:{TOYS}.Punish")
    assert rl_zoo.load(run).model.q_net(torch.zeros(1, 4)).max() < -1


def test_the_manuals_own_add_on(zoo):
    manual = (ROOT / "docs" / "guides" / "addons.md").read_text()
    Path("visits.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    flags = f"--env FrozenLake-v1 {QUICK}"
    plain, counted = zoo.train(flags), zoo.train(f"{flags} addons:visits.py:VisitBonus addons.VisitBonus.scale:2")
    assert not torch.equal(weights(plain / "FrozenLake-v1.zip"), weights(counted / "FrozenLake-v1.zip"))
    assert record(counted)["train_return"] <= 1
    zoo.refuses("train -params addons:visits.py:VisitBonus", "Discrete observations")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("addons:nothing", "no such add-on"),
        ("addons:gymnasium.Env", "Subclass rl_zoo.addons.Addon"),
        (f"addons:{TOYS}.Wobble addons.Wobble.scal:2", "Did you mean 'scale'"),
        (f"addons:{TOYS}.Wobble,{TOYS}.Wobble", "twice"),
        (f"addons:{TOYS}.Punish", "ppo has no replay buffer"),
        (f"addons:{TOYS}.Punish callback:rl_zoo.callbacks.ParallelTrainCallback --algo dqn", "thread"),
        (f"addons:{TOYS}.Brief --env Pendulum-v1", "addons: Brief: it needs discrete actions"),
    ],
)
def test_refusals_come_before_any_folder(zoo, flags, message):
    zoo.refuses(f"train -params {flags}", message)
    assert not Path("logs").exists()
