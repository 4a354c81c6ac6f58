"""Each diagnosis is given to a real run that was broken in that way, and none to a run that learns."""

from pathlib import Path

import pytest

from tests.helpers import ROOT, record

FOLDER = ROOT / "examples" / "battery"
BATTERY = f"--env {FOLDER}/battery.py:Battery --env-kwargs prices:{FOLDER}/train.csv"
BROKEN = {
    "no better than random": ("--env Pendulum-v1 -n 8k -params learning_rate:1e-9", "a larger n_timesteps"),
    "No reward was ever seen": (
        "--env FrozenLake8x8-v1 --env-kwargs is_slippery:false --max-episode-steps 20 -n 2k",
        "addons: [rnd]",
    ),
    "No training episode ended": ("--env Acrobot-v1 -n 256 -params n_envs:1 n_steps:128", "time limit"),
    "of their range": (f"{BATTERY} -n 4k --sb3-defaults", "rescale_actions: true"),
    "entropy collapsed": ("--algo a2c --env CartPole-v1 -n 8k -params learning_rate:0.3", "ent_coef: 0.01"),
    "stuck at their bounds": (
        "--algo td3 --env Pendulum-v1 -n 1500 -params learning_rate:0.1 learning_starts:100 "
        "policy_kwargs:dict(net_arch=[32,32])",
        "learning_rate: 0.0003",
    ),
    # It only ever sells, which earns nothing but beats random play.
    "bounds 100% of the time": (
        f"--algo sac {BATTERY} -n 600 --sb3-defaults -params learning_rate:0.01 policy_kwargs.net_arch:[32,32]",
        "normalize: true",
    ),
    "values diverge": (
        "--algo dqn --env CartPole-v1 -n 6k -params gamma:1.0 learning_rate:0.05 target_update_interval:1 "
        "train_freq:1 gradient_steps:1 n_steps:1 learning_starts:100",
        "a larger target_update_interval",
    ),
    "still improving": (f"{BATTERY} -n 24k", "n_timesteps: 48000"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_run_is_told_what_to_try(zoo, fault):
    flags, advice = BROKEN[fault]
    said = zoo(f"train {flags} --seed 0 --eval-freq 0 -f logs")
    (run,) = Path("logs").glob("*/*")
    (line,) = [line for line in record(run)["diagnosis"] if fault in line]
    assert advice in line
    assert line in said.out + said.err


@pytest.mark.parametrize(
    "task", ["--env CartPole-v1", "--env MountainCarContinuous-v0", "--algo dqn --env CartPole-v1"]
)
def test_a_run_that_learns_gets_none(zoo, task):
    assert record(zoo.train(f"{task} --seed 0 --eval-freq 0 --final-episodes 10"))["diagnosis"] == []
