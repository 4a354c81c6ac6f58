"""Limits on a metric: learning under them, and ranking by them."""

import csv
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.monitor import Monitor

from rl_zoo.addons.constraints import Constraints, _PenalisedReplay
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import read_setting
from rl_zoo.envs.vector.base import VecOptions
from rl_zoo.envs.vector.local import LocalVecEnv
from tests import decisions
from tests.helpers import QUICK, QUICK_REPLAY, assert_resumes_exactly, weights

ENV = f"--env {decisions.__file__}:Throttle --metrics cost:sum speed:mean"
LEARN = "-n 6000 --seed 0 --eval-freq 1000 -params n_steps:128 batch_size:64 learning_rate:3e-3 gamma:0.5 n_epochs:4"


def test_ppo_uses_its_limit_and_no_more(zoo):
    said = zoo(f"train {ENV} {LEARN} constraints.cost.max:2").err
    score = zoo.json("evaluate logs/ppo/Throttle_1")
    # A speed of 0.5 costs 2 and earns 4. With no limit, both would be 8.
    assert 1.4 < score["metrics"]["cost"] < 2.4 and score["mean_return"] > 3.3
    assert ("cost at most 2 is kept" in said) == (score["metrics"]["cost"] <= 2)


@pytest.mark.parametrize("flags", [QUICK, f"--algo sac {QUICK_REPLAY} policy_kwargs.net_arch:[8]"], ids=["ppo", "sac"])
def test_the_units_of_a_cost_do_not_matter_and_a_run_resumes_exactly(zoo, flags):
    def limited(unit):
        limits = f"constraints:'{{cost: {{max: {unit}}}, speed: {{min: 0.1}}}}'"
        return f"{ENV} --save-freq 64 --env-kwargs unit:{unit} {flags} {limits}"

    whole, _ = assert_resumes_exactly(zoo, limited(1), crash_at=100, resume_from=64)
    scaled, free = zoo.train(limited(1024)), zoo.train(f"{ENV} {flags}")
    torch.testing.assert_close(weights(scaled / "Throttle.zip"), weights(whole / "Throttle.zip"))
    assert not torch.allclose(weights(free / "Throttle.zip"), weights(whole / "Throttle.zip"))


@pytest.mark.parametrize("reduction", ["sum", "last", "min", "max", "mean"])
def test_the_costs_of_an_episodes_steps_add_up_to_its_metric(reduction):
    settings, metrics = {"constraints": {"cost": {"min": 0.25}}, "n_timesteps": 100}, {"cost": reduction}
    addon = Constraints(settings)
    addon.context = SimpleNamespace(
        config=RunConfig(hyperparams=settings, metrics=metrics), model=SimpleNamespace(num_timesteps=8)
    )
    env = addon.wrap_vec(
        LocalVecEnv([lambda: Monitor(gym.Wrapper(decisions.Throttle()))], VecOptions(metrics=metrics)), "train"
    )
    env.reset()
    actions = np.random.default_rng(0).uniform(-1, 1, (8, 1, 1))
    total = sum(env.step(action)[3][0]["limit_costs"][0] for action in actions)
    costs = ((actions.ravel() + 1) / 2) ** 2
    expected = {"last": costs[-1], "mean": (costs - 0.25).sum()}.get(reduction) or getattr(costs, reduction)()
    assert total == pytest.approx(-expected)


def test_a_replayed_step_pays_the_present_weights():
    batch = SimpleNamespace(
        rewards=torch.ones(2, 1), limit_costs=torch.tensor([[1.0, 0], [2, -1]]), _replace=lambda rewards: rewards
    )
    (replay := _PenalisedReplay(2)).weights.copy_(torch.tensor([0.5, 3]))
    assert replay.loss("critic_loss", batch, lambda rewards: rewards).tolist() == [[0.5], [3]]


def test_a_limit_that_is_out_of_reach_is_said_and_the_nearest_model_is_best(zoo):
    said = zoo(f"train {ENV} --eval-freq 64 {QUICK} learning_rate:0.02 constraints.cost.max:-1 -n 512").err
    assert "cost at most -1 is not kept" in said and "no evaluation kept the limits" in said
    logged = np.load("logs/ppo/Throttle_1/evaluations.npz")
    (costs,) = (logged[name].mean(axis=1) for name in logged if name.endswith("cost"))
    assert zoo.json("evaluate logs/ppo/Throttle_1 --load-best")["metrics"]["cost"] == pytest.approx(
        costs.min(), abs=0.1
    )
    assert costs.max() > costs.min() + 0.3


def test_a_search_and_a_report_put_those_that_keep_the_limit_first(zoo):
    # The reward is the speed, so the best return breaks any limit. In one episode's steps, no penalty has begun.
    # A rate of 0 stays at a speed of a half.
    fast = f"{ENV} --final-episodes 3 {QUICK} n_envs:8 n_steps:8 n_epochs:8 gamma:0"
    for label, rate, limit in (("still", 0, 2.1), ("fast", 0.02, 2.11)):
        zoo.train(f"{fast} learning_rate:{rate} constraints.cost.max:{limit} -n 64 --label {label}")
    table = zoo("report logs -o report").out.splitlines()
    assert "still" in table[1] and "fast" in table[2] and float(table[2].split()[-1]) > float(table[1].split()[-1])
    verdicts = {
        row["method"].split()[1]: row["verdict"]
        for row in csv.DictReader(Path("report/limits.csv").read_text().splitlines())
    }
    assert verdicts == {"still": "kept", "fast": "not kept"}
    assert Path("report/trade_off_Throttle_cost.png").exists()

    Path("space.yml").write_text("learning_rate: {choices: [0, 0.02]}")
    said = zoo(
        f"tune {fast} constraints.cost.max:2.1 -n 64 --search-space space.yml --finalist-seeds 1 --no-optim-plots"
    ).out
    rows = list(csv.DictReader(next(Path("logs").rglob("trials.csv")).open()))
    (winner,) = (row for row in rows if row["rank"] == "1")
    assert winner["keeps_limits"] == "True" and float(winner["mean_cost"]) <= 2.1
    assert float(winner["value"]) < max(float(row["value"]) for row in rows) and "breaks a limit" in said


@pytest.mark.parametrize(
    "typed", ["{cost: {max: 25}}", "{cost: {Max: '25'}}", [{"cost": {"maximum": 25.0}}], "dict(cost=dict(max=25))"]
)
def test_a_limit_is_read_as_people_type_it(typed):
    assert read_setting("constraints", typed) == {"cost": {"max": 25}}


def test_mistakes_are_refused(zoo):
    for flags, words in {
        "-params constraints.cots.max:1": "Did you mean 'cost'",
        "-params constraints.cost:1": "say which side",
        "-params constraints.cost.min:2 constraints.cost.max:1": "never be kept",
        "--algo ars -params constraints.cost.max:1": "can't keep a limit",
        "--algo sac -params constraints.cost.max:1 n_steps:3": "n_steps: 1",
    }.items():
        zoo.refuses(f"train {ENV} {flags}", words)
