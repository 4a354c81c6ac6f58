"""Real processes, stopped in each way that a run can be."""

import multiprocessing
import os
import resource
import signal
import time
from pathlib import Path

import psutil
import pytest
import torch

from rl_zoo.config.run_config import RunConfig
from rl_zoo.envs.vector.workers import EnvWorkerError
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, is_alive, record, wait_for, weights
from tests.resume_cases import fingerprint

SLOW = f"--env {TOYS}:Walk --env-kwargs delay:0.003 {QUICK} normalize:true -n 1024 --eval-freq 256"
RUN = Path("logs/ppo/Walk_1")


def wait_for_steps(run, episodes=5):
    monitor = run / "0.monitor.csv"
    wait_for(lambda: monitor.exists() and monitor.read_text().count("\n") > episodes)


def test_kills_and_signals_end_in_the_same_weights_and_leave_no_orphans(zoo):
    line = f"{SLOW} --vec-env subproc -params vec_env_kwargs.start_method:fork --resume-interval 0.2"
    for part, (number, code) in enumerate([(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)], 1):
        process = zoo.start(f"train {line} -n 2048 --resume auto")
        wait_for_steps(RUN, episodes=22 * part)
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) >= 3
        assert RunDir(RUN).status() == "running"
        # A terminal or a scheduler signals the whole group; the kernel kills one process.
        (os.kill if number == signal.SIGKILL else os.killpg)(process.pid, number)
        assert process.wait(60) == code
        wait_for(lambda children=children: not any(map(is_alive, children)), 10)
        assert zoo.json("runs")[0]["status"] == "interrupted"
        if number != signal.SIGKILL:
            assert f"train --resume {RUN}" in process.output()
            assert "Traceback" not in process.output()
            assert record(RUN)["resume_steps"] == record(RUN)["steps"] > 0
    assert zoo.start(f"train --resume {RUN}", fresh=True).wait(120) == 0
    assert zoo.start(f"train {line} -n 2048").wait(120) == 0
    assert fingerprint(RUN) == fingerprint(Path("logs/ppo/Walk_2"))


def test_a_second_ctrl_c_exits_at_once_and_the_folder_has_one_trainer(zoo):
    process = zoo.start(f"train {SLOW} -params n_steps:100000 -n 1e6")
    wait_for_steps(RUN)
    zoo.refuses(f"train --resume {RUN}", "Another process is training")
    process.send_signal(signal.SIGINT)
    wait_for(lambda: "Press Ctrl-C again" in process.output())
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == 130
    assert "Stopped by" not in process.output()


def test_a_full_disk_leaves_a_resumable_run(zoo):
    line = f"--algo dqn --env {TOYS}:Walk --env-kwargs size:500 {QUICK_REPLAY} policy_kwargs.net_arch:[] -n 512"
    line += " --save-freq 64"

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    process, run = zoo.start(f"train {line}", preexec_fn=limit_files), Path("logs/dqn/Walk_1")
    assert process.wait(120) == 1
    assert "The disk is full" in process.output()
    assert "Traceback" not in process.output()
    assert record(run)["resume_steps"] > 0
    zoo(f"train --resume {run}")
    assert fingerprint(run) == fingerprint(zoo.train(line))


def faulty(kind):
    Path("fault").touch()
    return f"--env {TOYS}:Faulty --env-kwargs kind:{kind} at:40 {QUICK} normalize:true --save-freq 32"


def assert_recovers(zoo, line):
    run = Path("logs/ppo/Faulty_1")
    assert record(run)["status"] == "failed"
    assert weights(run / "Faulty.zip").isfinite().all()
    Path("fault").unlink()
    assert "from step 64" in zoo(f"train --resume {run}").err
    assert fingerprint(run) == fingerprint(zoo.train(line))


@pytest.mark.parametrize(("kind", "what"), [("reward", "a reward"), ("observation", "an observation")])
def test_nan_from_the_env_stops_the_run(zoo, kind, what):
    line = faulty(kind)
    zoo.refuses(f"train {line}", f"Faulty (env 0) gave {what}", "at step 80", "--resume")
    assert_recovers(zoo, line)


@pytest.mark.parametrize("engine", ["compiled", "sb3"])
def test_nan_weights_are_never_saved(zoo, engine):
    line = f"train {QUICK} callback:{TOYS}:PoisonWeights --engine {engine} --save-freq 32 --eval-freq 32"
    zoo.refuses(line, "CartPole-v1", "NaN", "step 96")
    models = RunDir(Path("logs/ppo/CartPole-v1_1")).models()
    assert models
    assert all(torch.isfinite(weights(path)).all() for path in models)


def test_weights_that_overflow_the_outputs_are_not_saved(zoo):
    zoo.refuses(f"train --env Pendulum-v1 {QUICK} learning_rate:1e10 --engine sb3", "Pendulum-v1", "learning_rate")
    assert not Path("logs/ppo/Pendulum-v1_1/Pendulum-v1.zip").exists()


@pytest.mark.parametrize(("vec_env", "error"), [("dummy", RuntimeError), ("subproc", EnvWorkerError)])
def test_an_error_in_the_users_env_keeps_its_traceback(zoo, vec_env, error):
    line = f"{faulty('raise')} --vec-env {vec_env}"
    with pytest.raises(error, match="the gearbox broke") as raised:
        zoo(f"train {line}")
    assert "toys.py" in str(raised.getrepr())
    assert "--resume" in raised.value.__notes__[0]
    assert not multiprocessing.active_children()
    assert_recovers(zoo, line)


def test_a_worker_that_dies_is_named(zoo):
    line = f"{faulty('die')} --vec-env subproc"
    zoo.refuses(f"train {line}", "worker process of env 0 died (exit code 9)", "--resume")
    assert not multiprocessing.active_children()
    assert_recovers(zoo, line)


def claim(barrier):
    barrier.wait()
    (RunDir.claim(RunConfig()).path / str(os.getpid())).touch()


def test_twenty_runs_at_once_get_twenty_folders(zoo):
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(20)
    processes = [context.Process(target=claim, args=(barrier,)) for _ in range(20)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [len(list(Path(f"logs/ppo/CartPole-v1_{n}").iterdir())) for n in range(1, 21)] == [1] * 20
