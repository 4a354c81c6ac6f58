"""Baselines, metrics, held-out sets and common episodes, against values worked out apart from rl_zoo."""

import csv
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from scipy import stats

import rl_zoo
from tests.helpers import assert_resumes_exactly, record

FIRST_SEED = 2_000_000_000
CONFIG = f"""
{__file__}:Shop:
  n_timesteps: 96
  n_steps: 16
  batch_size: 16
  n_epochs: 1
  n_envs: 2
  normalize: true
  rescale_actions: true
  eval_freq: 32
  eval_episodes: 3
  final_episodes: 6
  baselines:
    - {__file__}:match
    - half: {{{__file__}:match: {{share: 0.5}}}}
  metrics: {{order: sum, costs.waste: mean, day: last}}
  eval_sets:
    validation: {{demand: 200}}
    test: {{demand: 300}}
"""


class Shop(gym.Env):
    """Order what will be wanted, on each of four days."""

    observation_space, action_space = spaces.Box(0, 1000, (1,)), spaces.Box(0, 1000, (1,))

    def __init__(self, demand=100):
        self.demand = demand

    def draw(self):
        self.wanted = float(self.np_random.integers(self.demand))
        return np.float32([self.wanted])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.draw(), {}

    def step(self, action):
        assert action in self.action_space
        order, wanted, self.day = float(action[0]), self.wanted, self.day + 1
        info = {"order": order, "costs": {"waste": max(order - wanted, 0)}, "day": self.day}
        return self.draw(), -abs(order - wanted), False, self.day == 4, info


def match(observation, share=1.0):
    return share * observation


def too_much(observation):
    return [2000]


def demands(demand, seed):
    rng = np.random.default_rng(seed)
    return np.array([rng.integers(demand) for _ in range(4)], float)


def scores(run):
    return json.loads((Path(run) / "scores.json").read_text())["sets"]


@pytest.fixture(autouse=True)
def config(zoo):
    Path("shop.yml").write_text(CONFIG)


@pytest.mark.parametrize("flags", ["", "--n-eval-envs 4", "--n-workers 2"])
def test_baselines_and_metrics_are_scored_on_common_episodes_in_each_set(zoo, flags):
    said = zoo(f"train -conf shop.yml --seed 0 {flags}").err
    found = scores("logs/ppo/Shop_1")
    for name, demand in (("validation", 200), ("test", 300)):
        totals = [demands(demand, FIRST_SEED + episode).sum() for episode in range(6)]
        assert found[name].keys() == {"agent", "match", "half", "random"}
        assert found[name]["match"]["order"] == totals and found[name]["match"]["return"] == [0] * 6
        assert found[name]["half"]["return"] == [-total / 2 for total in totals]
        assert found[name]["agent"]["day"] == [4] * 6
        # An untrained agent orders about 500, which is the middle of the env's own range.
        orders = np.array(found[name]["agent"]["order"])
        assert orders.mean() == pytest.approx(2000, rel=0.2)
        assert found[name]["agent"]["costs.waste"] == pytest.approx((orders - totals) / 4)
    assert "in test, the agent loses to match" in said
    rows = list(csv.DictReader(Path("logs/ppo/Shop_1/progress.csv").read_text().splitlines()))
    assert any(name.startswith("eval/") and "order" in name for name in rows[0])
    assert any(name.startswith("rollout/") and "order" in name for name in rows[0])


def test_evaluate_gives_a_paired_difference_and_scores_a_folder_alike(zoo):
    runs = [zoo.train(f"-conf shop.yml --seed {seed}") for seed in range(2)]
    rows = zoo.json(f"evaluate {runs[0]} --episodes 30 --seed 7")["baselines"]
    (row,) = [row for row in rows if (row["set"], row["metric"], row["baseline"]) == ("validation", "return", "half")]
    own = np.array(rl_zoo.load(runs[0]).evaluate(30, seed=7).returns)
    theirs = [-demands(200, 7 + episode).sum() / 2 for episode in range(30)]
    paired = stats.ttest_rel(own, theirs).confidence_interval()
    assert row["difference"] == pytest.approx(np.mean(own - theirs))
    assert row["low"] <= paired.low < paired.high <= row["high"]
    assert row["high"] - row["low"] < 1.25 * (paired.high - paired.low)

    listed = zoo.json("evaluate logs --episodes 30 --seed 7")
    assert [(part["seed"], part["set"]) for part in listed["runs"][:2]] == [(0, "validation"), (0, "test (held out)")]
    assert listed["runs"][0]["mean_return"] == pytest.approx(own.mean())
    assert {part["n"] for part in listed["groups"]} == {2}
    before = scores(runs[1])
    zoo("evaluate logs --save --episodes 6")
    for name, players in scores(runs[1]).items():
        assert players["agent"]["return"] == pytest.approx(before[name]["agent"]["return"])
        assert players["half"] == before[name]["half"]


@pytest.mark.parametrize("objective", ["min:order", "order"])
def test_a_metric_chooses_the_best_model_in_either_direction(zoo, objective):
    run = zoo.train(f"-conf shop.yml --seed 0 --best-by {objective} --save-freq 32 -params learning_rate:0.03")
    with np.load(run / "evaluations.npz") as saved:
        means, steps = saved["metric_order"].mean(axis=1), saved["timesteps"]
    assert means.argmin() != means.argmax()
    best = rl_zoo.load(run, "best").evaluate(2).returns
    index = means.argmin() if "min" in objective else means.argmax()
    assert best == rl_zoo.load(run, "final" if index == len(steps) - 1 else int(steps[index])).evaluate(2).returns


def test_a_search_minimises_a_metric_and_never_sees_the_test_set(zoo):
    Path("space.yml").write_text("learning_rate: [0.001, 0.01, 0.03]")
    flags = "--n-trials 3 --n-finalists 0 --no-optim-plots --optimization-log-path trials --pruner none --seed 0"
    zoo(f"tune -conf shop.yml --search-space space.yml --objective min:order {flags}")
    (table,) = Path("logs/studies").glob("*/trials.csv")
    rows = sorted(csv.DictReader(table.read_text().splitlines()), key=lambda row: int(row["rank"]))
    values = [float(row["value"]) for row in rows]
    assert values == sorted(set(values))
    found = scores(f"trials/trial_{rows[0]['number']}")
    assert list(found) == ["validation"] and np.mean(found["validation"]["agent"]["order"]) == pytest.approx(values[0])


def test_the_test_set_has_no_bearing_on_the_models(zoo):
    Path("other.yml").write_text(CONFIG.replace("300", "900"))
    runs = [zoo.train(f"-conf {name}.yml --seed 0") for name in ("shop", "other")]
    first, second = (np.load(run / "evaluations.npz")["results"] for run in runs)
    assert (first == second).all() and scores(runs[0])["validation"] == scores(runs[1])["validation"]
    assert scores(runs[0])["test"] != scores(runs[1])["test"]


def test_metrics_and_rescaled_actions_resume_exactly_and_export(zoo):
    flags = "-conf shop.yml --seed 0 --save-freq 30 -params n_steps:15 batch_size:15"
    whole, resumed = assert_resumes_exactly(zoo, flags, crash_at=50, resume_from=30)
    assert scores(whole) == scores(resumed)
    zoo(f"export {whole} -o shop.onnx")
    session, wanted = onnxruntime.InferenceSession("shop.onnx"), demands(200, FIRST_SEED)
    (orders,) = session.run(["action"], {"observation": np.float32(wanted[:, None])})
    assert orders.sum() == pytest.approx(scores(whole)["validation"]["agent"]["order"][0], rel=1e-4)


def test_a_run_prints_a_line_for_each_evaluation_and_tables_on_request(zoo):
    def output(flags):
        result = zoo(f"train -conf shop.yml {flags}")
        return result.out + result.err

    quiet = output("")
    assert "| rollout/" not in quiet and len(quiet.splitlines()) < 25
    assert "| rollout/" in output("--verbose 2") and "| rollout/" in output("--log-interval 1")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("order: sum", "ordr: sum", "Did you mean 'order'"),
        ("order: sum", "order: median", "sum, mean, last"),
        ("order: sum", "costs: sum", "one finite number"),
        ("order: sum", "return: sum", "can't name a metric"),
        (":match\n", ":too_much\n", "not in Box"),
        (":match\n", ":mach\n", "Did you mean 'match'"),
        ("share: 0.5", "shar: 0.5", "Did you mean 'share'"),
        ("demand: 300", "demnd: 300", "Did you mean 'demand'"),
        ("demand: 300", "demand: 200", "is the test set"),
        ("{demand: 300}", "test.csv", "expected the env's arguments"),
        ("n_envs: 2", "test_set: tset", "Did you mean 'test'"),
        ("n_envs: 2", "best_by: profit", "not one of"),
    ],
)
def test_a_mistake_is_refused(zoo, old, new, words):
    Path("shop.yml").write_text(CONFIG.replace(old, new))
    zoo.refuses("train -conf shop.yml", words)
    assert all(record(run)["steps"] < 32 for run in Path("logs").glob("*/*"))
