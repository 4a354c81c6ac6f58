"""Starting from a rule or a run, recording a rule, and cloning with a teacher."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces

import rl_zoo
from rl_zoo.addons import teacher
from rl_zoo.addons.prefill import Prefill
from rl_zoo.datasets.opening import open_dataset
from rl_zoo.envs.vector.rescaling import rescaling_of
from rl_zoo.envs.vector.standard_spaces import agent_action_of, agent_actions, standard_action_space
from tests import decisions
from tests.helpers import QUICK, QUICK_REPLAY, ROOT, assert_resumes_exactly, record

FILE = decisions.__file__
SIGNAL, RULE = f"--env {FILE}:OneOfTen", f"{FILE}:by_signal"


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(teacher, "UPDATES", 60)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_training_starts_at_the_teachers_level(zoo, brief, algo):
    more = "n_steps:64 batch_size:64" if algo == "ppo" else "batch_size:32"
    run = zoo.train(
        f"--algo {algo} {SIGNAL} -n 800 --seed 0 --eval-freq 100 -params teacher:{RULE} teaching.steps:600 {more}"
    )
    logged = np.load(run / "evaluations.npz")
    # The rule gets 16, and random play 8.
    assert logged["results"].mean(axis=1).min() > 13.5 and logged["timesteps"][0] > 600
    assert record(run)["setup"]["engine"] == "compiled" and not record(run).get("torch_fallbacks")


@pytest.mark.parametrize("case", ["memory", "sac", "agent"])
def test_it_resumes_exactly(zoo, case):
    flags = f"{SIGNAL} {QUICK} teacher:{FILE}:Alternate"
    if case == "sac":
        flags = (
            f"--algo sac --env {FILE}:Throttle {QUICK_REPLAY} policy_kwargs.net_arch:[8] teacher:{FILE}:half_throttle"
        )
    elif case == "agent":
        flags = f"{SIGNAL} {QUICK} teacher:{zoo.train(f'{SIGNAL} -f teacher {QUICK} frame_stack:4')}"
    assert_resumes_exactly(
        zoo, f"--save-freq 64 {flags} teaching.steps:10 teaching.fade:1", crash_at=110, resume_from=74
    )


def test_the_losses_are_those_of_the_papers():
    observations, advice = torch.randn(5, 4), torch.tensor([[0.0], [1], [1], [0], [1]])
    model = stable_baselines3.DQN("MlpPolicy", "CartPole-v1", buffer_size=1)
    values = model.q_net(observations).tolist()
    expected = [max(row[a], row[1 - a] + 0.01) - row[a] for row, a in zip(values, advice.long().ravel(), strict=True)]
    assert teacher.disagreement(model, observations, advice, margin=0.01).item() == pytest.approx(
        np.mean(expected), abs=1e-6
    )
    model = stable_baselines3.PPO("MlpPolicy", "Pendulum-v1")
    errors = (model.predict(observations[:, :3], deterministic=True)[0] - advice.numpy()) / 2
    assert teacher.disagreement(model, observations[:, :3], advice).item() == pytest.approx(np.mean(errors**2))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(2, 6, (2, 2)),
        spaces.Discrete(3, start=-1),
        spaces.Dict(z=spaces.Discrete(4, start=2), a=spaces.Box(0, 9, (2,))),
    ],
)
def test_a_teachers_action_reaches_the_env_unchanged(space):
    space.seed(0)
    (own, convert), action = agent_actions(space, True, True), space.sample()
    row = agent_action_of(action, space, rescaling_of(standard_action_space(space)), True)
    again = convert(row.reshape(own.shape).astype(own.dtype))
    np.testing.assert_allclose(spaces.flatten(space, again), spaces.flatten(space, action), atol=1e-5)


def test_a_rule_is_recorded_and_a_large_agent_becomes_a_small_one_that_sees_less(zoo, brief):
    zoo(f"collect {SIGNAL} --teacher {RULE} -o data --episodes 12 --n-envs 2")
    assert open_dataset("data").mean_return == 16 and "scripted" in Path("data/index.jsonl").read_text()
    taught = zoo.json(f"clone {SIGNAL} --teacher {RULE} -n 8")
    assert record(taught["run"])["steps"] == 8
    large = json.loads(zoo(f"clone data --teacher {RULE} -n 600 --seed 0 --json").out)
    assert large["evaluation"]["mean_return"] > 14 and record(large["run"])["steps"] == 600
    small = f"-params policy_kwargs.net_arch:[8] env_wrapper:{FILE}:HideTheRest"
    student = zoo.json(f"clone --teacher {large['run']} -n 600 --seed 0 {small}")
    assert student["evaluation"]["mean_return"] > 14
    assert rl_zoo.load(student["run"]).model.observation_space.shape == (2,)


@pytest.mark.parametrize("buffer", ["n_steps:1", "n_steps:3", "prioritized_replay:true"])
def test_recorded_steps_stay_in_each_batch_after_the_buffer_has_lost_them(zoo, monkeypatch, buffer):
    zoo(f"collect {SIGNAL} --teacher {RULE} -o data --episodes 1")
    recorded, shares, mix = np.concatenate([x.observations[:, 0] for x in pieces("data")]), [], Prefill.on_batch

    def on_batch(addon, batch):
        shares.append(np.isin((batch := mix(addon, batch)).observations[:, 0], recorded).mean())
        return batch

    monkeypatch.setattr(Prefill, "on_batch", on_batch)
    flags = f"--algo dqn {SIGNAL} --save-freq 64 {QUICK_REPLAY} buffer_size:32 normalize:false {buffer}"
    flags += " addons:'[{prefill: {data: data}}]'"
    assert_resumes_exactly(zoo, f"{flags} --seed 5", crash_at=100, resume_from=64)
    assert set(shares) == {0.5}


def pieces(folder):
    return [SimpleNamespace(**np.load(path)) for path in Path(folder).glob("pieces/*.npz")]


def test_mistakes_are_refused(zoo):
    rescaled = "env_wrapper:'{gymnasium.wrappers.RescaleAction: {min_action: 0, max_action: 5}}'"
    for line, words in {
        f"train {SIGNAL} -params teacher:{FILE}:by_signl": "by_signal",
        f"train {SIGNAL} -params teacher:logs/nowhere": "nowhere",
        f"train {SIGNAL} -params teacher:{FILE}:half_throttle teaching.fade:2": "fade",
        f"train {SIGNAL} -params teaching.steps:5": "there is no teacher",
        f"train --algo trpo {SIGNAL} -params teacher:{RULE}": "can't learn from one",
        f"train --env {FILE}:Throttle -params teacher:{FILE}:half_throttle {rescaled}": "has changed the actions",
        f"clone --teacher {RULE}": "Add --env",
        "clone data -n 5": "Use --epochs",
        f"collect -conf {ROOT}/examples/golf.yml --env {ROOT}/examples/golf.py:Golf -o data": "Add --teacher",
        f"clone --teacher {RULE} --epochs 3": "give -n",
    }.items():
        zoo.refuses(line, words)
