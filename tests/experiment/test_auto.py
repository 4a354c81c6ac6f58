"""`--algo auto`: what it chooses, and that a run keeps its choice."""

import time
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from gymnasium.envs.classic_control import PendulumEnv

from rl_zoo.experiment.resolution import auto
from rl_zoo.experiment.resolution.resolve import Request, resolve
from tests.helpers import ROOT, record
from tests.resume_cases import fingerprint

SMALL = "-n 64 --seed 0 --eval-episodes 1 --final-episodes 1 --max-episode-steps 20 -params learning_starts:32"


class Own(PendulumEnv):
    pass


class Slow(PendulumEnv):
    def step(self, action):
        time.sleep(0.003)
        return super().step(action)


class Hardware(PendulumEnv):
    metadata = {"replayable": False}  # noqa: RUF012

    def step(self, action):
        raise AssertionError("a trial action reached the hardware")


class Named(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Dict({"state": env.observation_space})

    def observation(self, observation):
        return {"state": observation}


@pytest.fixture
def quick_steps(monkeypatch):
    """A busy machine must not make a step count as slow."""
    monkeypatch.setattr(auto, "SLOW_STEP_SECONDS", 1)


@pytest.mark.parametrize(
    ("env", "algo", "words"),
    [
        ("Hopper-v5", "sac", "continuous"),
        ("Ant-v5", "ppo", "105 numbers"),
        ("CartPole-v1", "ppo", "discrete"),
        ("Taxi-v4", "maskable_ppo", "valid"),
        ("MiniGrid-Empty-5x5-v0", "ppo", "discrete"),
        ("PongNoFrameskip-v4", "ppo", "pictures"),
        (f"{ROOT}/examples/golf.py:Golf", "ppo", "no off-policy"),
    ],
    ids=lambda value: value[-12:],
)
def test_it_chooses_by_the_spaces_and_says_why(zoo, quick_steps, env, algo, words):
    said = []
    assert resolve(Request({"algo": "Auto", "env": env}), said.append).algo == algo
    assert said[0].startswith(f"auto: {algo}") and words in said[0]


@pytest.mark.parametrize("env", ["Slow", "Hardware"])
def test_a_slow_env_gets_more_from_each_step(zoo, env):
    assert resolve(Request({"algo": "auto", "env": f"{__file__}:{env}"})).algo == "xqc"


def test_a_small_task_keeps_its_tuned_settings(zoo, quick_steps):
    chosen, named = (resolve(Request({"algo": x, "env": "MountainCarContinuous-v0"})) for x in ("auto", "sac"))
    assert chosen.hyperparams == named.hyperparams and chosen.hyperparams["use_sde"]


def test_the_users_settings_go_on_top_and_the_run_can_be_repeated(zoo, quick_steps):
    env = f"{__file__}:Own"
    Path("own.yml").write_text(
        yaml.safe_dump({env: {"algo": "auto", "gamma": 0.9, "env_wrapper": f"{__file__}:Named"}})
    )
    run = zoo.train(f"-conf own.yml {SMALL}")
    settings = record(run)["config"]["hyperparams"]
    assert (settings["gamma"], settings["train_freq"], settings["rescale_actions"]) == (0.9, 2, True)
    assert fingerprint(
        zoo.train(f"-conf {run} --seed 0 --eval-episodes 1 --final-episodes 1 --max-episode-steps 20")
    ) == fingerprint(run)
    zoo("evaluate --algo auto --episodes 1")
    zoo.refuses(f"train --algo auto -i {run}", "Leave out --algo")


def test_a_resume_finds_its_run_although_the_env_is_timed_differently(zoo, quick_steps, monkeypatch):
    line = f"train --algo auto --env Hopper-v5 --save-freq 40 --resume auto {SMALL}"
    zoo.crash(line, at_step=50)
    monkeypatch.setattr(auto, "SLOW_STEP_SECONDS", 0)
    zoo(line)
    (run,) = Path("logs").glob("*/*")
    assert run.parent.name == "sac" and record(run)["status"] == "finished"
