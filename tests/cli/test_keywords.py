"""`rl_zoo.train` takes the flags of `rl-zoo train`."""

from pathlib import Path

import pytest
import yaml

import rl_zoo
from rl_zoo.cli import train
from rl_zoo.cli.parsing import Parser
from tests.helpers import record

SMALL = {"n_envs": 1, "n_steps": 16, "batch_size": 16, "n_epochs": 1}


def test_every_flag_is_a_keyword(zoo, capfd):
    parser = Parser(prog="train")
    train.add_arguments(parser)
    Path("c.yml").write_text("Pendulum-v1: {n_timesteps: 77, env_kwargs: {g: 1, max_episode_steps: 9}}\n")
    keywords = {**vars(parser.read([])), "conf_file": Path("c.yml"), "env_kwargs": {"g": 5}, "n_timesteps": -1}
    rl_zoo.train(**{**keywords, "dry_run": True})
    settings = yaml.safe_load(capfd.readouterr().out)["Pendulum-v1"]
    assert (settings["n_timesteps"], settings["env_kwargs"]) == (77, {"g": 5, "max_episode_steps": 9})
    assert not Path("logs").exists()


def test_resume_is_a_keyword(zoo):
    keywords = {"hyperparams": SMALL, "seed": 0, "eval_freq": -1, "engine": "sb3", "resume": "auto"}
    run = rl_zoo.train(n_timesteps=16, **keywords)
    assert rl_zoo.train(n_timesteps=16, **keywords) == run
    assert record(rl_zoo.train(resume=run, n_timesteps=32))["steps"] == 32
    assert len(list(run.parent.iterdir())) == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"env_kwarg": {}}, "Did you mean 'env_kwargs'"),
        ({"env_kwargs": 3}, "expected a mapping"),
        ({"n_trials": 3}, "is for a search"),
        ({"trial_rank": 0}, "trial_rank: must be at least 1"),
        ({"trial_rank": 1, "trial_id": 0}, "Keep one"),
    ],
)
def test_a_wrong_keyword(zoo, keywords, message):
    with pytest.raises(rl_zoo.ZooError, match=message):
        rl_zoo.train(**keywords)
