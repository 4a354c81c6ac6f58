"""A run uses the cores that it may, and gives the same results on any number of them."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

from rl_zoo.core import machine
from rl_zoo.core.errors import ZooError
from rl_zoo.core.process.forks import Fork
from rl_zoo.experiment.building import workers
from rl_zoo.experiment.callbacks import evaluator
from rl_zoo.jobs.job import Job
from rl_zoo.jobs.pool import LocalPool
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores
from tests.helpers import TOYS, record
from tests.resume_cases import fingerprint

SMALL = "-n 256 --seed 0 --eval-episodes 2 --max-episode-steps 30 -params n_envs:2 n_steps:16 batch_size:32 n_epochs:1"


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    return lambda count: monkeypatch.setattr(machine, "usable_cores", lambda: count)


@pytest.fixture
def forks(monkeypatch):
    made, start = [], Fork.__init__
    monkeypatch.setattr(Fork, "__init__", lambda self, work: made.append(work) or start(self, work))
    monkeypatch.setattr(evaluator, "FORK_SECONDS", 0)
    return made


def results(run):
    """The rows of an evaluation beside training come later in the logs."""
    found = {key: x for key, x in fingerprint(run).items() if key not in ("csv", "tensorboard")}
    scores = Scores.read(RunDir(run))
    return found, scores and scores.sets


@pytest.mark.parametrize("env", ["HopperBulletEnv-v0", "BipedalWalker-v3", "BreakoutNoFrameskip-v4"])
def test_a_slow_simulator_gets_workers_and_the_same_results(zoo, cores, monkeypatch, env):
    flags = f"--env {env} --eval-freq 0 --final-episodes 0 --num-threads 1 --save-freq 64 {SMALL} -n 128"
    monkeypatch.setattr(workers, "seconds_saved", lambda *_: 1.0)
    cores(1)
    alone = zoo.train(f"{flags} -f alone")
    cores(2)
    assert "worker" not in zoo(f"train {flags} --dry-run --vec-env dummy").err
    assert "2 worker processes" in zoo(f"train {flags} --dry-run").err
    zoo.crash(f"train {flags}", at_step=100)
    cores(1)
    said = zoo(f"train {flags} --resume auto").err
    (resumed,) = Path("logs").glob("*/*")
    assert "1 worker" in said and "not exact" not in said and record(resumed)["resumes"][0]["steps"] == 64
    assert results(resumed) == results(alone)


def test_workers_are_worth_it_only_for_slow_steps_and_long_runs():
    assert workers.seconds_saved(500e-6, 10**6, 16, 2) == pytest.approx(216, abs=1)
    assert workers.seconds_saved(50e-6, 10**6, 16, 2) == workers.seconds_saved(500e-6, 10**4, 16, 2) == 0


class Stiffer(HopperEnv):
    """A user's subclass."""


class Tiring(HopperEnv):
    """Its episodes depend on how many came before."""

    episodes = 0

    def reset(self, **options):
        self.episodes += 1
        self._healthy_reward = 1 / self.episodes
        return super().reset(**options)


@pytest.mark.parametrize(
    "env", ["Hopper-v5", f"{__file__}:Stiffer", f"{__file__}:Tiring"], ids=["own", "sub", "tiring"]
)
def test_evaluation_and_scoring_on_spare_cores_give_the_same_results(zoo, cores, forks, env):
    flags = f"--env {env} --env-kwargs max_episode_steps:40 --eval-freq 32 --final-episodes 15 {SMALL}"
    cores(1)
    alone = zoo.train(flags)
    assert not forks
    cores(3)
    beside = zoo.train(flags)
    # All the periodic evaluations but the first, and two parts of the final score.
    assert len(forks) == 6 + 2 and results(beside) == results(alone)
    logged = [row for row in fingerprint(beside)["tensorboard"] if "eval/mean_reward" in row]
    assert logged == [row for row in fingerprint(alone)["tensorboard"] if "eval/mean_reward" in row] and logged


def test_a_run_that_stops_during_such_an_evaluation_resumes_exactly(zoo, cores, forks):
    flags = f"--env Hopper-v5 --eval-freq 32 --save-freq 96 --final-episodes 2 {SMALL}"
    cores(2)
    whole = zoo.train(f"{flags} -f whole")
    zoo.crash(f"train {flags}", at_step=170)
    zoo(f"train {flags} --resume auto")
    assert results(Path("logs/ppo/Hopper-v5_1")) == results(whole)
    assert len(np.load(whole / "evaluations.npz")["timesteps"]) == 8


def test_a_fork_hands_back_its_error_or_its_death():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        Fork(lambda: 1 / 0).result(lambda: None)
    with pytest.raises(ZooError, match="exit code 3"):
        Fork(lambda: os._exit(3)).result(lambda: None)


@pytest.mark.parametrize(("n_jobs", "share"), [(1, 2), (2, 1)])
def test_jobs_share_the_cores_out(tmp_path, monkeypatch, n_jobs, share):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("rl_zoo.jobs.pool.usable_cores", lambda: 2)
    pool = LocalPool(n_jobs)
    pool.submit(0, Job(machine.allowed_cores, tmp_path / "log.txt"))
    while not (ended := pool.collect()):
        pass
    assert ended[0][1].value == min(share, machine.usable_cores())


def test_a_users_slow_env_is_told_what_workers_would_save(zoo, cores, monkeypatch):
    cores(2)
    monkeypatch.setattr(workers, "seconds_saved", lambda *_: 90.0)
    line = f"train --env {TOYS}:Walk --final-episodes 1 {SMALL} n_envs:1"
    flags = re.search(r"Speed: +(--n-workers 2 -params n_envs:2) would save about 90 s", zoo(line).err)[1]
    assert "Speed:" not in zoo(f"{line} {flags}").err
