import shlex
from pathlib import Path

import numpy as np
import pytest

import rl_zoo
from rl_zoo.report.run_logs import logged_metrics
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, record
from tests.resume_cases import CASES, case_flags, fingerprint, tensorboard_scalars

WALK = f"--env {TOYS}:Walk"


@pytest.mark.parametrize("case", CASES)
def test_a_run_stopped_twice_equals_one_never_stopped(zoo, case):
    flags, steps = case_flags(case)
    line = f"{shlex.join(flags)} --save-freq {steps // 5}"
    whole = zoo.train(f"{line} -f whole")
    stopped = Path("stopped", *whole.parts[1:])
    zoo.crash(f"train {line} -f stopped", at_step=0.47 * steps)
    zoo.crash(f"train --resume {stopped}", at_step=0.87 * steps)
    zoo(f"train --resume {stopped}")
    resumes = record(stopped)["resumes"]
    assert 0 < resumes[0]["steps"] < resumes[1]["steps"] < steps
    assert [part["inexact"] for part in resumes] == [[], []]
    assert fingerprint(stopped) == fingerprint(whole)


def test_the_fingerprint_tells_seeds_apart(zoo):
    first, second = (fingerprint(zoo.train(f"{QUICK} normalize:true --seed {seed}")) for seed in (0, 1))
    assert all(first[key] != second[key] for key in first)


def test_a_callbacks_state_goes_on(zoo):
    line = f"{QUICK} callback:{TOYS}:Counter --save-freq 32"
    whole = zoo.train(line)
    zoo.crash(f"train {line}", at_step=80)
    assert "from step 64 of 128" in zoo("train --resume logs/ppo/CartPole-v1_2").err
    assert fingerprint(Path("logs/ppo/CartPole-v1_2")) == fingerprint(whole)
    assert logged_metrics(RunDir(whole))["counter/calls"].values[-1] == 64


def test_auto_starts_continues_and_then_changes_nothing(zoo):
    line, run = f"train {QUICK} --seed -1 --save-freq 32 --resume auto", Path("logs/ppo/CartPole-v1_1")
    zoo.crash(line, at_step=80)
    assert "Resuming" in zoo(line).err
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert "already finished" in zoo(line).err
    assert "already finished" in zoo(f"train --resume {run}").err
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before
    zoo(f"{line} -params gamma:0.5")
    assert [path.name for path in sorted(run.parent.iterdir())] == ["CartPole-v1_1", "CartPole-v1_2"]


def test_a_raised_budget_moves_the_schedules_of_a_stopped_run(zoo):
    run = Path("logs/ppo/CartPole-v1_1")
    zoo.crash(f"train {QUICK} learning_rate:lin_1e-3 --save-freq 64", at_step=80)
    zoo(f"train --resume {run} -n 320")
    rates = logged_metrics(RunDir(run))["train/learning_rate"]
    # Each update's rate is logged with the next rollout.
    assert rates.values[:8] == pytest.approx([7.5e-4, 5e-4, *(1e-3 * (1 - np.arange(3, 9) / 10))])
    scalars = [(step, tag) for step, tag, _ in tensorboard_scalars(run)]
    assert len(scalars) == len(set(scalars))
    assert record(run)["steps"] == 320


@pytest.mark.parametrize("damage", [lambda raw: raw[:-9], lambda raw: b"", lambda raw: raw[:200] + b"?" + raw[201:]])
def test_a_damaged_point_gives_way_to_the_one_before(zoo, damage):
    whole, run = zoo.train(f"{QUICK} --save-freq 32"), Path("logs/ppo/CartPole-v1_2")
    zoo.crash(f"train {QUICK} --save-freq 32", at_step=110)
    _, newest = sorted((run / "resume").glob("point-*"))
    newest.write_bytes(damage(newest.read_bytes()))
    said = zoo(f"train --resume {run}").err
    assert "is damaged" in said
    assert "from step 64" in said
    assert fingerprint(run) == fingerprint(whole)


def test_an_env_that_cannot_be_restored_resumes_and_says_so(zoo):
    zoo.crash(f"train --env {TOYS}:Live {QUICK} --save-freq 32", at_step=80)
    said = zoo("train --resume logs/ppo/Live_1").err
    assert "not exact: Live can't be pickled or replayed" in said
    assert record("logs/ppo/Live_1")["status"] == "finished"


def test_another_setup_or_a_threaded_callback_is_reported(zoo):
    callback = "callback:\"[{'rl_zoo3.callbacks.ParallelTrainCallback': {'gradient_steps': 1}}]\""
    zoo.crash(f"train --algo sac --env Pendulum-v1 {QUICK_REPLAY} {callback} --save-freq 32", at_step=110)
    said = zoo("train --resume logs/sac/Pendulum-v1_1 --num-threads 3").err
    assert "and is now 3" in said
    assert "ParallelTrainCallback depends on timing" in said
    assert record("logs/sac/Pendulum-v1_1")["updates"] > 0


def test_resume_refuses_other_settings(zoo):
    run = zoo.train(QUICK)
    zoo.refuses(f"train --resume {run} -params gamma:0.5", "gamma can't change", "-i")
    zoo.refuses(f"train --resume {run} -n 64", "can only go up")
    zoo.refuses("train --resume logs", "not a run folder", str(run))


def test_a_newer_format_is_refused(zoo):
    run = zoo.train(QUICK)
    (run / "run.json").write_text((run / "run.json").read_text().replace('"format": 1', '"format": 99'))
    for command in (f"train --resume {run}", f"evaluate {run}", f"diff {run} {run}"):
        zoo.refuses(command, "newer rl_zoo", "Upgrade")


def test_resume_from_python(zoo):
    zoo.crash(f"train {WALK} {QUICK} --save-freq 32", at_step=80)
    assert record(rl_zoo.resume("logs/ppo/Walk_1", n_timesteps=160))["steps"] == 160
