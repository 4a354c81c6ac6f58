"""Envs that hang. The commands run with shorter waits, which their jobs take up when they import the env."""

import signal
import time
from pathlib import Path

import psutil
import pytest

from rl_zoo.core.process import watchdog
from tests.helpers import QUICK, is_alive, record, wait_for

ENV = """
import time
from gymnasium.envs.classic_control import CartPoleEnv
from rl_zoo.core.process import watchdog
from rl_zoo.experiment import stopping

watchdog.STALL_SECONDS, watchdog.KILL_SECONDS, stopping.HUNG_SECONDS = 2, {kill}, 1

class Hangs(CartPoleEnv):
    def step(self, action):
        open("hung", "w").close()
        {hang}
"""
ASLEEP = "time.sleep(600)"
IN_C = "sum(range(10**15))"
FLAGS = f"--env hangs.py:Hangs --engine sb3 {QUICK}"


def stop_once_stalled(process, notice):
    wait_for(lambda: Path("hung").exists() and notice in process.output())
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGTERM)
    code = process.wait(15)
    wait_for(lambda: not any(map(is_alive, family)), 10)
    return code


def test_a_run_names_the_line_where_its_env_hangs_and_stops_on_a_signal(zoo):
    Path("hangs.py").write_text(ENV.format(hang=ASLEEP, kill=12))
    process = zoo.start(f"train {FLAGS}")
    assert stop_once_stalled(process, "hangs.py:12) for") == 143
    assert "ppo Hangs seed 0 has stalled: its env has not returned (in step, " in process.output()
    assert record("logs/ppo/Hangs_1")["status"] == "interrupted"


def test_a_run_stops_though_its_worker_holds_the_gil(zoo):
    Path("hangs.py").write_text(ENV.format(hang=IN_C, kill=12))
    process = zoo.start(f"train --n-workers 1 --eval-freq -1 {FLAGS}")
    assert stop_once_stalled(process, "(in a worker process)") == 143


def test_a_sweep_names_the_run_that_holds_the_gil_and_ends(zoo):
    Path("hangs.py").write_text(ENV.format(hang=IN_C, kill=1))
    process = zoo.start(f"sweep --algo ppo {FLAGS.replace('--seed 0', '--seeds 3')}")
    assert stop_once_stalled(process, "Hangs_1: ppo Hangs seed 3 has stalled") == 143


@pytest.mark.parametrize(("module", "stalls"), [("gymnasium.envs.registration", True), ("torch.optim", False)])
def test_only_a_wait_for_the_env_is_a_stall(capfd, monkeypatch, module, stalls):
    monkeypatch.setattr(watchdog, "STALL_SECONDS", 1.5)
    wait = type(stop_once_stalled)((lambda sleep: sleep(3)).__code__, {"__name__": module})
    with watchdog.watching("the run", lambda _: None):
        wait(time.sleep)
    assert ("the run has stalled" in capfd.readouterr().err) == stalls
