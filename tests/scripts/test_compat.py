"""Scripts, configs and logs that were written for RL Baselines3 Zoo or for plain SB3."""

import argparse
import csv
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

import rl_zoo
from rl_zoo import compat
from tests.helpers import QUICK, QUICK_REPLAY, ROOT, assert_resumes_exactly, score_in_sb3

PUBLISHED = ROOT.parent / "shared" / "published-agents"
WRAPPED = "normalize:true frame_stack:2 env_wrapper:rl_zoo3.wrappers.HistoryWrapper --env-kwargs g:3"


@pytest.mark.parametrize(("algo", "flags"), [("ppo", QUICK), ("sac", f"{QUICK_REPLAY} policy_kwargs.net_arch:[8]")])
def test_an_enjoy_script_plays_as_evaluate_does(zoo, algo, flags):
    zoo.train(f"--algo {algo} --env Pendulum-v1 {flags}")
    run = zoo.train(f"--algo {algo} --env Pendulum-v1 --save-freq 64 {flags} {WRAPPED}")
    assert compat.get_latest_run_id(f"logs/{algo}", "Pendulum-v1") == 2
    name, path, folder = compat.get_model_path(0, "logs", algo, "Pendulum-v1")
    assert (name, folder) == (f"final-model-{algo}-Pendulum-v1", str(run))
    settings, statistics = compat.get_saved_hyperparams(f"{folder}/Pendulum-v1", test_mode=True)
    assert settings["normalize_kwargs"] == {"norm_obs": True, "norm_reward": False}
    env = compat.create_test_env("Pendulum-v1", 1, statistics, 5, should_render=False, hyperparams=settings)
    score = score_in_sb3(compat.ALGOS[algo].load(path), env, seeds=(5, 6))
    assert score == pytest.approx(rl_zoo.load(run).evaluate(2, seed=5).mean_return)
    chosen = compat.get_model_path(2, "logs", algo, "Pendulum-v1", load_last_checkpoint=True)
    assert chosen[:2] == (f"checkpoint-128-{algo}-Pendulum-v1", str(run / "rl_model_128_steps.zip"))
    with pytest.raises(ValueError, match="rl_model_7_steps"):
        compat.get_model_path(2, "logs", algo, "Pendulum-v1", load_checkpoint="7")


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published agents")
def test_the_env_of_a_published_agent_has_its_statistics():
    _, _, folder = compat.get_model_path(0, str(PUBLISHED), "ppo", "Acrobot-v1")
    settings, statistics = compat.get_saved_hyperparams(f"{folder}/Acrobot-v1")
    env = compat.create_test_env("Acrobot-v1", stats_path=statistics, should_render=False, hyperparams=settings)
    assert np.array_equal(env.reset(), rl_zoo.load(folder).make_env().reset())
    assert env.obs_rms.count > 1e5


def test_the_small_helpers(capfd):
    assert compat.get_saved_hyperparams("nowhere") == ({}, None)
    assert [compat.linear_schedule("1e-2")(left) for left in (1, 0.5, -0.1)] == pytest.approx([0.01, 0.005, 0])
    assert pickle.loads(b"crl_zoo3.utils\nSimpleLinearSchedule\n.")(0.2)(0.5) == 0.1
    parser = argparse.ArgumentParser()
    parser.add_argument("--env-kwargs", type=str, nargs="+", action=compat.StoreDict)
    assert parser.parse_args(["--env-kwargs", "g:1e-1", "a:dict(b=[1])"]).env_kwargs == {"g": 0.1, "a": {"b": [1]}}
    with pytest.raises(SystemExit):
        parser.parse_args(["--env-kwargs", "g"])
    assert "expected key:value" in capfd.readouterr().err


CONFIG = """
import numpy as np
from rl_zoo3.utils import linear_schedule
from rl_zoo3.wrappers import FrameSkip
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

hyperparams = {"Pendulum-v1": dict(
    n_timesteps=128, policy="MlpPolicy", policy_kwargs=dict(net_arch=[8]), learning_starts=32, batch_size=8,
    learning_rate=linear_schedule(1e-2), env_wrapper=[{FrameSkip: {"skip": 10}}],
    action_noise=OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.7)),
)}
"""


def test_a_python_config_needs_no_peer_and_may_hold_noise(zoo):
    Path("config.py").write_text(CONFIG)
    flags = "--algo td3 --env Pendulum-v1 -conf config.py --seed 0 --save-freq 50"
    run, _ = assert_resumes_exactly(zoo, flags, crash_at=70, resume_from=50)
    check = (
        f"import sys; from stable_baselines3 import TD3; model = TD3.load('{run}/Pendulum-v1.zip'); "
        "print(model.action_noise._sigma, model.lr_schedule(0.5), model._episode_num, 'rl_zoo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[0.7] 0.005 6 False\n"
    zoo.refuses(f"train {flags} -params noise_type:normal noise_std:0.1", "action_noise", "Keep one")
    zoo.refuses("train --algo ppo --env Pendulum-v1 -conf config.py", "PPO has no setting")


def play(env, steps):
    env.reset()
    for _ in range(steps):
        env.step(np.zeros(env.num_envs, int))
    env.close()


def test_report_and_plot_read_bare_monitor_files(zoo):
    for name in ("ppo/seed0", "ppo/seed7", "A2C_1", "A2C_2", "width_64", "width_128"):
        play(make_vec_env("CartPole-v1", 2, seed=len(name), monitor_dir=f"mine/{name}"), 60)
    PPO("MlpPolicy", Monitor(gym.make("CartPole-v1"), "mine/alone"), n_steps=64).learn(64).env.close()
    zoo.train("--algo a2c -n 128 -f mine/ours")
    result = zoo("report mine -o report --score train")
    assert "Taking ppo/seed0, ppo/seed7 for repeats of ppo" in result.err
    rows = list(csv.DictReader(Path("report/runs.csv").read_text().splitlines()))
    assert len(rows) == 8
    assert sorted({row["method"] for row in rows}) == ["A2C", "a2c", "alone", "ppo", "width_128", "width_64"]
    (row,) = [row for row in rows if row["method"] == "width_64"]
    returns = [np.loadtxt(path, delimiter=",", skiprows=2, usecols=0) for path in Path("mine/width_64").iterdir()]
    assert float(row["return"]) == pytest.approx(np.concatenate(returns).mean())
    zoo("plot mine/ppo/seed0 mine/A2C_1 -e CartPole -o plot.png")
    assert Path("plot.png").stat().st_size > 5000
