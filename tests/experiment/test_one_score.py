"""A run has one score, on episodes that count, wherever it is shown."""

import itertools
import json
import math
import re
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl_zoo
from rl_zoo.core.errors import ZooError
from rl_zoo.experiment.scoring import final
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores

FIRST_SEED = 2_000_000_000
TINY = "--engine sb3 -n 32 --eval-episodes 2 -params n_envs:1 n_steps:16 batch_size:16 n_epochs:1"
ENV = f"{__file__}:Market"


class Market(gym.Env):
    """An episode pays `price` at each of its steps, and the action on top. With no price given, it draws one."""

    observation_space, action_space = spaces.Box(0, 1000, (1,)), spaces.Discrete(2)

    def __init__(self, price=None, days=2, bonus=0, reward_range=None):
        self.fixed, self.days, self.bonus = price, days, bonus
        if reward_range:
            self.reward_range = reward_range

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.price = 0, self.np_random.integers(100) if self.fixed is None else self.fixed
        return np.float32([self.price]), {}

    def step(self, action):
        self.day += 1
        return np.float32([self.price]), float(self.price + self.bonus * action), self.day == self.days, False, {}


class LateLuck(Market):
    """It always starts and pays alike, but shows chance as it goes."""

    def step(self, action):
        return np.float32([self.np_random.random()]), *super().step(action)[1:]


def hold(observation):
    return 0


def drawn(episodes, seed=FIRST_SEED):
    return [2.0 * np.random.default_rng(seed + episode).integers(100) for episode in range(episodes)]


def write_sets(validation, test, more=""):
    sets = f"  eval_sets:\n    validation: {validation}\n    test: {test}\n"
    Path("market.yml").write_text(f"{ENV}:\n  baselines: [{__file__}:hold]\n{sets}  {more}\n")


def test_every_command_gives_the_same_score_and_each_mean_one_interval(zoo):
    line = f"--env {ENV} {TINY} --final-episodes"
    said = zoo(f"train {line} 7 --seed 0").err
    # Another method has fewer episodes, which must not shorten those of the first.
    zoo(f"train {line} 7 --seed 1")
    zoo(f"train {line} 3 --seed 0 --label short")
    run, expected = "logs/ppo/Market_1", np.mean(drawn(7))
    assert np.mean(drawn(3)) != expected
    assert said.count(f"return {expected:.{1 if expected >= 100 else 2}f} ") == 2
    assert [(row["score"], row["from"]) for row in zoo.json("runs")][:2] == [(expected, "7 common episodes")] * 2
    assert zoo.json(f"evaluate {run}")["mean_return"] == expected
    assert [row["mean_return"] for row in zoo.json("evaluate logs")["runs"]] == [expected, expected, np.mean(drawn(3))]
    assert rl_zoo.load(run).evaluate().returns == drawn(7)
    assert rl_zoo.load(run).evaluate(2).returns == drawn(2)
    assert rl_zoo.results("logs")["return"].tolist() == [expected, expected, np.mean(drawn(3))]
    finals, printed = rl_zoo.results("logs", "final_scores").iloc[0], zoo.json("evaluate logs")["groups"][0]
    assert (finals["mean"], finals["low"], finals["high"]) == (expected, printed["low"], printed["high"])
    # The runs are equal, so all the doubt is that of the episodes.
    assert finals["high"] - finals["low"] > 2 * 2.44 * np.std(drawn(7), ddof=1) / math.sqrt(7)
    assert rl_zoo.results("logs", "improvement")["probability"].tolist() == [0.5]


def test_the_number_of_episodes_does_not_depend_on_the_clock_and_a_long_score_shows_progress(zoo, monkeypatch):
    # Four seconds pass at each look at the clock.
    monkeypatch.setattr("time.monotonic", itertools.count(time.monotonic(), 4).__next__)
    said = zoo(f"train --env {ENV} {TINY} -n 160").err
    # A tenth of the budget, in episodes of two steps.
    assert "over 8 common episodes" in said
    assert re.search(r"Scoring agent: [1-7] of 8 episodes, about \d+ s left", said) and "Scoring random: " in said
    assert "Scoring" not in zoo("evaluate --verbose 0").err


def test_an_agent_that_plays_far_longer_than_expected_is_stopped_by_its_steps(zoo, monkeypatch):
    monkeypatch.setattr(final, "MIN_STEP_LIMIT", 10)
    monkeypatch.setattr(final, "count_episodes", lambda *_: 100)
    run = zoo.train(f"--env {ENV} {TINY}")
    assert Scores.read(RunDir(run)).values("", "return", "random").tolist() == drawn(5)
    assert zoo.json(f"evaluate {run}")["episodes"] == 5


@pytest.mark.parametrize("flags", ["", "--engine auto --n-eval-envs 2"])
def test_listed_scenarios_are_played_once_each(zoo, flags):
    write_sets("{price: {each: 1-3}}", "{price: {each: [10, 30]}, days: {each: [1, 5]}}")
    said = zoo(f"train -conf market.yml {TINY} --eval-freq 16 {flags}").err
    run = Path("logs/ppo/Market_1")
    sets = Scores.read(RunDir(run)).sets
    for player in ("agent", "hold", "random"):
        assert (sets["validation"][player]["return"], sets["test"][player]["return"]) == ([2, 4, 6], [10, 150])
    assert "validation: return 4.00 over 3 common episodes" in said
    assert np.load(run / "evaluations.npz")["results"].tolist() == [[2, 4, 6]] * 2
    result = zoo(f"evaluate {run} --episodes 50 --json")
    assert json.loads(result.out)["sets"]["test"]["episodes"] == 2 and "each of the 2 listed scenarios" in result.err
    assert rl_zoo.load(run).evaluate(eval_set="test").returns == [10, 150]
    assert rl_zoo.load(run, env_kwargs={"price": {"each": [7, 8]}}).evaluate().returns == [14, 16]


@pytest.mark.parametrize(
    ("test", "more", "words"),
    [
        ("{price: {each: 3-5}}", "", "also used to choose the best model"),
        ("{price: {each: [7, 7]}}", "", "lists a scenario twice"),
        ("{price: {each: [7, 8]}, days: {each: [1]}}", "", "price has 2 and days has 1"),
        ("{price: {each: 7}}", "", "takes a list, or a range"),
        ("{price: {each: 4-999999999999}}", "", "more than 50,000 scenarios"),
        ("{price: {each: [7, 8]}}", "final_episodes: 50", "fixes the number of episodes"),
        ("{price: 7}", "env_kwargs: {price: {each: [8, 9]}}", "Move it to eval_sets"),
    ],
)
def test_a_mistake_in_the_scenarios_is_refused(zoo, test, more, words):
    write_sets("{price: {each: 1-3}}", test, more)
    zoo.refuses(f"train -conf market.yml {TINY}", "market.yml, line", words)
    assert not Path("logs").exists()


def test_an_env_that_ignores_its_seed_counts_as_one_episode(zoo):
    flags = f"{TINY} --final-episodes 5 --baselines {__file__}:hold --env-kwargs price:3"
    said = zoo(f"train --env {ENV} {flags}").err
    once = "1 episode (the env plays the same one whatever the seed)"
    assert f"return 6.00 over {once}" in said and "5 common" not in said
    assert f"ties with hold: return 6.00 against 6.00, a difference of 0.000, over {once}" in said
    result = zoo.json("evaluate")
    assert result["distinct_episodes"] == 1 and zoo.json("runs")[0]["from"] == once
    assert [(row["episodes"], row["low"]) for row in result["baselines"]] == [(1, None)] * 2
    # Equal returns are not enough.
    assert "return 6.00 over 5 common episodes" in zoo(f"train --env {__file__}:LateLuck {flags}").err


def test_an_interval_stays_within_what_the_env_declares_that_it_pays(zoo):
    for seed in range(2):
        zoo(f"train --env {ENV} {TINY} --seed {seed} --env-kwargs reward_range:[0,100] max_episode_steps:2")
    for name, column in (("final_scores", "mean"), ("iqm", "IQM")):
        row = rl_zoo.results("logs", name).iloc[0]
        assert (row["low"], row[column], row["high"]) == (0, np.mean(drawn(2)), 200)


def test_scores_of_format_1_are_upgraded(zoo):
    run = RunDir(zoo.train(f"--env CartPole-v1 {TINY} --final-episodes 3 --n-eval-envs 2"))
    new = Scores.read(run)
    old = {key: value for key, value in json.loads(run.scores.read_text()).items() if key in ("model", "seed", "sets")}
    run.scores.write_text(json.dumps({**old, "format": 1, "test_set": None}))
    assert Scores.read(run) == new
    assert (new.episodes, new.n_envs, new.return_ranges) == (3, 2, {"": (0, 500)})
    with pytest.raises(ZooError, match="episodes: must be at most 1000000"):
        rl_zoo.load(run.path).evaluate(10**12)


@pytest.mark.parametrize(
    "line",
    [
        "evaluate --episodes", "evaluate --n-envs", "enjoy --episodes", "record-video --episodes", "record-video -n",
        "collect --episodes", "train --eval-episodes", "train --final-episodes", "tune --n-evaluations",
    ],
)  # fmt: skip
def test_an_absurd_count_is_refused_at_once(zoo, line):
    zoo.refuses(f"{line} 1e12", line.split()[1], "must be at most")


class Sloppy(Market):
    observation_space = spaces.Box(0, 0.5, (1,))


def test_gymnasiums_warnings_are_not_repeated_for_each_scenario(zoo, recwarn):
    run = zoo.train(f"--env {__file__}:Sloppy {TINY} --eval-env-kwargs price:{{\\'each\\':[1,2,3,4,5,6]}}")
    recwarn.clear()
    assert zoo.json(f"evaluate {run}")["episodes"] == 6
    assert sum("`reset()` method is not within" in str(warning.message) for warning in recwarn) == 1
