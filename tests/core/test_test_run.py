"""The test run itself: a test that hangs fails with its stack, and no test leaves anything for the next."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import PPO

import rl_zoo
from rl_zoo.algos import table
from rl_zoo.config import user_modules
from rl_zoo.config.imports import import_object
from tests.helpers import ROOT
from tests.isolation import isolated

HANGING = """
import signal, threading

def waits_for_ever():
    threading.Event().wait()

def test_in_python():
    waits_for_ever()

def test_next():
    pass

def test_deaf_to_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    waits_for_ever()
"""


def run_pytest(folder, *flags):
    plugins = ["-p", "pytest_timeout", "-p", "random_order.plugin", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", *plugins, "-c", ROOT / "pyproject.toml"]
    line = [*command, "--rootdir", folder, *flags, folder]
    return subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=100)


def test_a_test_that_hangs_fails_with_its_stack(tmp_path, pytestconfig):
    assert 0 < float(pytestconfig.getini("timeout")) < float(pytestconfig.getini("faulthandler_timeout"))
    (tmp_path / "test_hanging.py").write_text(HANGING)
    result = run_pytest(tmp_path, "--tb=short", "-o", "timeout=1", "-k", "not deaf")
    assert "1 failed, 1 passed" in result.stdout
    assert "in waits_for_ever" in result.stdout and "Timeout" in result.stdout
    result = run_pytest(tmp_path, "-o", "timeout=0.5", "-o", "faulthandler_timeout=1", "-k", "deaf")
    assert result.returncode == 1
    assert "in waits_for_ever" in result.stdout and "in test_deaf_to_signals" in result.stdout


@pytest.mark.parametrize("steps", [1, 2])
def test_what_a_test_does_to_the_process_is_undone(tmp_path, steps):
    def state():
        tables = (sys.path, sys.meta_path, gym.registry, table.ALGORITHMS, user_modules._imported, os.environ.items())
        return [*map(list, tables), Path.cwd(), torch.get_num_threads(), torch.is_grad_enabled()]

    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "part.py").write_text(f"STEPS = {steps}")
    (tmp_path / "mine.py").write_text(
        "import gymnasium\nfrom own.part import STEPS\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    )
    before = state()
    with isolated([table, user_modules]):
        os.chdir(tmp_path)
        assert import_object("mine.py:STEPS") == steps
        rl_zoo.register_algorithm("mine", type("Mine", (PPO,), {}))
        os.environ["LEFT_BEHIND"] = "1"
        torch.set_num_threads(2)
        torch.set_grad_enabled(False)
        assert all(old != new for old, new in zip(before, state(), strict=True))
    assert state() == before
    assert not {"mine", "own", "own.part"} & sys.modules.keys()
