"""What differs on Windows and macOS, as far as Linux can stand in for them."""

import os
import signal
import sys
from functools import partial

import gymnasium as gym
import pytest

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import files
from rl_zoo.jobs import pool
from rl_zoo.jobs.job import Job
from rl_zoo.jobs.runs import finish_run
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import record, wait_for


def test_a_bullet_env_without_pybullet_gives_the_install_command(zoo, monkeypatch):
    for name in [name for name in gym.registry if "Bullet" in name]:
        monkeypatch.delitem(gym.registry, name)
    monkeypatch.setitem(sys.modules, "pybullet_envs_gymnasium", None)
    zoo.refuses("train --env HopperBulletEnv-v0", "pip install", "pybullet>=")


@pytest.mark.parametrize(("refusals", "content"), [(2, "new"), (1000, "old")])
def test_a_write_waits_for_a_reader_and_never_harms_the_file(tmp_path, monkeypatch, refusals, content):
    path, replace, answers = tmp_path / "run.json", os.replace, iter(range(refusals))
    path.write_text("old")

    def replace_unless_open(source, target):
        if next(answers, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(files, "_READER_SECONDS", 1)
    monkeypatch.setattr(os, "replace", replace_unless_open)
    try:
        files.write_text(path, "new")
    except PermissionError:
        assert content == "old"
    assert [part.read_text() for part in tmp_path.iterdir()] == [content]


def test_a_job_saves_where_terminate_would_kill_it(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_TERMINATE_KILLS", True)
    settings = {"n_timesteps": 10**9, "n_steps": 16, "batch_size": 16}
    config, run = RunConfig(hyperparams=settings, seed=0, engine="sb3", eval_freq=-1), RunDir(tmp_path / "run")
    jobs = pool.LocalPool(1)
    jobs.submit(0, Job(partial(finish_run, config, run), run.path / "output.txt"))
    ((_, process, _),) = jobs.jobs.values()
    process.terminate = partial(os.kill, process.pid, signal.SIGKILL)
    try:
        wait_for(lambda: record(run.path).get("steps"))
    finally:
        jobs.close()
    saved = record(run.path)
    assert saved["status"] == "interrupted"
    assert saved["resume_steps"] == saved["steps"] > 0
