"""Sizes past memory, and the choice of a device."""

import json
import shlex
from pathlib import Path

import pytest
import torch

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import machine
from rl_zoo.experiment.building import sizes
from rl_zoo.experiment.building.devices import choose_device, on_earlier_device
from rl_zoo.experiment.building.envs import make_env
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import QUICK, QUICK_REPLAY

SWING = "--env Pendulum-v1"


@pytest.mark.parametrize(
    ("flags", "setting"),
    [
        ("--algo ppo", "n_steps:1e12"),
        ("--algo dqn", "n_steps:1e12"),
        (f"--algo sac {SWING}", "batch_size:1e10"),
        (f"--algo sac {SWING}", "policy_kwargs.n_critics:1e8"),
        ("--algo a2c", "policy_kwargs.net_arch:[1e6,1e6]"),
        ("--algo qrdqn", "policy_kwargs.n_quantiles:1e6"),
        ("--algo ppo_lstm", "policy_kwargs.lstm_hidden_size:1e6"),
        ("--algo ppo_lstm", "policy_kwargs.n_lstm_layers:1e8"),
        ("--algo ars", "n_delta:1e12"),
        ("--algo ppo --vec-env subproc", "n_envs:60000"),
    ],
)
def test_a_size_past_memory_is_refused_before_any_folder_is_made(zoo, monkeypatch, flags, setting):
    monkeypatch.setattr(sizes, "free_memory", lambda: 8_000_000_000)
    key = setting.partition(":")[0]
    zoo.refuses(f"train {flags} -params {shlex.quote(setting)}", f"{key}: ", "needs at least", "8.0 GB is free")
    assert not Path("logs").exists()


def test_many_envs_are_weighed_before_they_are_made(zoo, monkeypatch):
    monkeypatch.setattr(sizes, "free_memory", lambda: 8_000_000_000)
    Path("heavy.py").write_text(
        "import mmap\nfrom gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Heavy(CartPoleEnv):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.map = mmap.mmap(-1, 10**7)\n"
        "        self.map.write(bytes(10**7))\n"
    )
    zoo.refuses("train --env heavy.py:Heavy -params n_envs:2000", "n_envs: 2000 needs at least", "for the envs")


@pytest.mark.parametrize("allocation", ["numpy.ones(10**17)", "torch.ones(10**17)"])
def test_a_refused_allocation_gives_a_short_message(zoo, allocation):
    name = f"greedy_{allocation[:5]}"
    Path(f"{name}.py").write_text(
        "import numpy, torch\nfrom stable_baselines3.common.callbacks import BaseCallback\n"
        f"class Greedy(BaseCallback):\n    def _on_step(self):\n        return {allocation}\n"
    )
    zoo.refuses(f"train --engine sb3 {QUICK} callback:{name}.Greedy", "Out of memory", "allocate", "--resume")


@pytest.mark.parametrize(
    ("line", "root", "limit", "stat"),
    [
        ("0::/job/step", "", "memory.max", "anon"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_free_memory_heeds_the_limit_of_an_outer_control_group(tmp_path, monkeypatch, line, root, limit, stat):
    job = tmp_path / root / "job"
    (job / "step").mkdir(parents=True)
    for folder, most in ((job, "5000"), (job / "step", "max")):
        (folder / limit).write_text(f"{most}\n")
        (folder / "memory.stat").write_text(f"file 3000\n{stat} 1000\n")
    (tmp_path / "own").write_text(f"7:pids:/\n{line}\n")
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    assert machine.free_memory() == 4000


def pretend_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


@pytest.mark.parametrize(
    ("algo", "env", "settings", "device", "expected"),
    [
        ("ppo", "CartPole-v1", {}, "auto", "cpu"),
        ("dqn", "CartPole-v1", {}, "auto", "cpu"),
        ("td3", "Pendulum-v1", {"policy_kwargs": {"net_arch": [400, 300]}}, "auto", "cpu"),
        ("sac", "Pendulum-v1", {}, "cuda", "cuda"),
        ("sac", "Pendulum-v1", {"policy_kwargs": {"net_arch": {"pi": [64], "qf": [2048, 2048]}}}, "auto", "cuda"),
        ("dqn", "PongNoFrameskip-v4", {"policy": "CnnPolicy"}, "auto", "cuda"),
    ],
)
def test_auto_keeps_small_networks_on_the_cpu(monkeypatch, algo, env, settings, device, expected):
    config = RunConfig(algo=algo, env=env, hyperparams={"policy": "MlpPolicy", **settings}, device=device)
    envs = make_env(config, "train", 1, 0)
    pretend_cuda(monkeypatch)
    assert choose_device(config, envs).type == expected


def test_a_run_begun_on_cuda_resumes_there(zoo, monkeypatch):
    path = zoo.train(f"--algo dqn --engine sb3 {QUICK_REPLAY}")
    run = RunDir(path)
    with monkeypatch.context() as patch:
        pretend_cuda(patch)
        assert on_earlier_device(run.config(), run).device == "auto"
        run.update(setup={**json.loads((path / "run.json").read_text())["setup"], "device": "cuda"})
        assert on_earlier_device(run.config(), run).device == "cuda"
    assert "device was cuda and is now cpu" in zoo(f"train --resume {path} -n 256").err
