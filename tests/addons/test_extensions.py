"""An add-on that changes the losses, with a network and a column of its own."""

import csv
from pathlib import Path

import pytest
import stable_baselines3
import torch

from tests.addons import extended
from tests.helpers import QUICK, QUICK_REPLAY, assert_resumes_exactly, record, weights

FILE = Path(extended.__file__)
SMALL = "policy_kwargs.net_arch:[4]"
ON, OFF = f"{QUICK} {SMALL}", f"--log-interval 1 {QUICK_REPLAY} {SMALL} n_envs:2 n_steps:1"
PENDULUM = "--env Pendulum-v1 --env-kwargs max_episode_steps:16"


def with_probe(flags, weight=0.1):
    Path("probe.yml").write_text(f"default:\n  addons:\n  - {FILE}:Probing: {{weight: {weight}}}\n")
    return f"-conf probe.yml --final-episodes 0 {flags}"


def logged(run, name):
    return [float(row[name]) for row in csv.DictReader((run / "progress.csv").open()) if row.get(name)]


@pytest.mark.parametrize(
    "flags",
    [
        f"--algo ppo --engine compiled {ON}",
        f"--algo ppo_lstm --engine sb3 {ON} policy_kwargs.lstm_hidden_size:4",
        f"--algo dqn --engine compiled {OFF} prioritized_replay:true",
        f"--algo td3 --engine sb3 {PENDULUM} {OFF} n_steps:3",
    ],
    ids=lambda flags: flags.split()[1],
)
def test_a_batch_has_the_columns_of_its_own_steps(zoo, flags):
    run = zoo.train(with_probe(flags))
    assert record(run)["setup"]["engine"] == flags.split()[3]
    assert set(logged(run, "train/mismatch")) == {0}


def test_only_its_term_changes_what_the_algorithm_learns(zoo):
    plain, idle, active = (
        zoo.train(with_probe(f"--engine sb3 {ON} learning_rate:0.05", weight) + more) / "CartPole-v1.zip"
        for weight, more in ((0, " addons:[]"), (0, ""), (1, ""))
    )
    torch.testing.assert_close(weights(idle), weights(plain))
    assert weights(active).norm() < weights(plain).norm()
    errors = logged(active.parent, "train/head_error")
    assert errors[-1] < errors[0] / 1.5
    assert not hasattr(stable_baselines3.PPO.load(active), "extensions")


def test_it_resumes_exactly(zoo):
    flags = with_probe(f"--engine compiled --save-freq 64 --algo sac {PENDULUM} {OFF} learning_starts:16 train_freq:2")
    assert_resumes_exactly(zoo, flags, crash_at=100, resume_from=64)


def test_an_algorithm_that_would_ignore_it_is_refused(zoo):
    zoo.refuses(f"train {with_probe('--algo trpo')}", "trpo is not one of them")
    zoo.refuses(f"train {with_probe(f'--algo {FILE}:OwnTrain {ON}')}", "has its own `train`")
