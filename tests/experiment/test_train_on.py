"""The "Train on" command of a closing summary does what it says."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from rl_zoo.report.run_logs import logged_metrics
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import QUICK, QUICK_REPLAY, record, weights

BRIEF = "--eval-freq -1 --log-interval 1"
CURRICULUM = "'addons:[{curriculum: {g: {schedule: [[0, 1], [200, 9]]}}}]'"
SAC = f"--algo sac --env Pendulum-v1 {QUICK_REPLAY} policy_kwargs.net_arch:[8]"


def train_on(zoo, said):
    (line,) = re.findall(r"(?:Train on:|further:) +\S+ (.*)", said)
    return zoo(line).err


def only_run():
    (run,) = Path("logs").glob("*/*")
    return RunDir(run)


@pytest.mark.parametrize("engine", ["sb3", "auto"])
def test_the_first_run_of_the_readme_learns_on(zoo, engine):
    said = zoo(f"train --algo ppo --env CartPole-v1 --engine {engine} {BRIEF} {QUICK}").err
    run, finished = only_run(), weights(only_run().final_model)
    train_on(zoo, said)
    # The first two updates after step 128 of 256. Each one's rates are logged with the next rollout.
    logged, remaining = logged_metrics(run), 1 - np.array([160, 192]) / 256
    assert logged["train/learning_rate"].values[-3:-1] == pytest.approx(1e-3 * remaining)
    assert logged["train/clip_range"].values[-3:-1] == pytest.approx(0.2 * remaining)
    assert weights(run.checkpoint(128)).equal(finished) and not weights(run.final_model).equal(finished)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("linear", lambda share: 1 - 0.9 * share), ("exponential", lambda share: 0.1**share)],
)
def test_exploration_goes_on_from_where_the_larger_budget_puts_it(zoo, kind, expected):
    settings = f"exploration:{kind} exploration_fraction:1 exploration_final_eps:0.1"
    train_on(zoo, zoo(f"train --algo dqn {BRIEF} {QUICK_REPLAY} {settings}").err)
    rates = logged_metrics(only_run())["rollout/exploration_rate"]
    later = rates.steps > 128
    assert later.sum() > 2 and rates.values[later] == pytest.approx(expected(rates.steps[later] / 256))


@pytest.mark.parametrize(
    "flags",
    [
        f"{SAC} normalize:true",
        f"--env Pendulum-v1 {QUICK} learning_rate:0.01 {CURRICULUM}",
    ],
)
def test_constant_settings_give_the_weights_of_the_larger_budget(zoo, flags):
    whole = RunDir(zoo.train(f"{flags} --eval-episodes 1 --final-episodes 1 -n 256 -f whole"))
    assert "not exact" not in train_on(zoo, zoo(f"train {flags} --eval-episodes 1 --final-episodes 1").err)
    assert weights(only_run().final_model).equal(weights(whole.final_model))


def test_a_deleted_buffer_refills_and_the_finished_model_stays(zoo):
    said = zoo(f"train {SAC} learning_starts:8 {BRIEF}").err
    run, finished = only_run(), only_run().final_model.read_bytes()
    shutil.rmtree(re.search(r"Buffer: +under 1 MB.* delete (.*)", said)[1])
    said = train_on(zoo, said)
    assert "collects 42 steps before it learns" in said and "damaged" not in said
    assert run.checkpoint(128).read_bytes() == finished and str(run.checkpoint(128)) in said


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ("--max-updates 1", 64),
        ("--max-updates 4", 256),
        ("--eval-freq 32 --stop-reward 1", 256),
        ("--eval-freq 32 --stop-patience 1 -params learning_rate:0 env_kwargs.max_episode_steps:3", 256),
        ("-n 10", 64),
    ],
)
def test_a_run_goes_past_whatever_ended_it(zoo, flags, steps):
    line = f"train {QUICK} --seed 1 --final-episodes 0 {flags}"
    zoo(line)
    train_on(zoo, zoo(f"{line} --resume auto").err)
    assert record(only_run().path)["steps"] == steps
    assert "already finished" in zoo(f"{line} --resume auto").err


def test_a_time_limit_is_doubled(zoo):
    said = zoo(f"train {QUICK} {BRIEF} --max-time 1e-9").err
    limit = shlex.split(re.search(r"Train on: (.*)", said)[1])[-2:]
    assert limit[0] == "--max-time" and float(limit[1]) >= 2 * record(only_run().path)["seconds"]
    train_on(zoo, said)
    assert record(only_run().path)["steps"] > 0


def test_a_population_keeps_its_buffers_and_a_trial_does_not(zoo):
    flags = f"{SAC} --eval-episodes 1 --final-episodes 1 --env-kwargs max_episode_steps:5"
    said = zoo(f"evolve --size 2 --rounds 1 {flags}").err
    assert "delete the 2 folders like" in said
    train_on(zoo, said)
    assert record(only_run().path)["steps"] == 256
    assert [record(member)["resumes"][-1]["inexact"] for member in only_run().path.glob("members/*")] == [[], []]
    zoo(f"tune --n-trials 1 --n-finalists 0 --no-optim-plots --optimization-log-path trials {flags}")
    assert record("trials/trial_0")["status"] == "finished" and not list(Path("trials").glob("*/resume/replay/*"))
