"""A search can't win by changing the task."""

import csv
from pathlib import Path

import pytest
import yaml

from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.search.space import read_space
from rl_zoo.search.task import task_keys
from tests.helpers import QUICK, record

CONFIG = """
tests.search.effort:Walk:
  env_kwargs: {fee: 0.02}
  env_wrapper:
    - tests.search.effort.Effort
    - tests.search.effort.Subsidy
    - gymnasium.wrappers.TimeLimit: {max_episode_steps: 5}
"""
TIME_LIMIT = "env_wrapper.TimeLimit.max_episode_steps"


def test_every_trial_and_the_winner_are_scored_in_the_env_as_configured(zoo):
    Path("own.yml").write_text(CONFIG)
    space = {"env_kwargs.fee": [0], "env_wrapper.Subsidy.amount": [1], TIME_LIMIT: [8], "env_wrapper.Effort.level": [2]}
    Path("space.yml").write_text(yaml.safe_dump(space))
    flags = "--search-space space.yml --n-trials 2 --n-finalists 0 --no-optim-plots --study-name s --final-episodes 1"
    zoo(f"tune -conf own.yml {QUICK} -n 32 {flags}")
    rows = list(csv.DictReader(Path("logs/studies/s/trials.csv").read_text().splitlines()))
    assert [row["env_kwargs.fee"] for row in rows] == ["0.02", "0"]
    assert [float(row["value"]) for row in rows] == pytest.approx([5 * 0.98, 5 * 1.98])

    best = zoo.train("-conf logs/studies/s/best.yml")
    assert record(best)["train_return"] == pytest.approx(8 * 3)
    assert record(best)["evaluation"]["mean_return"] == pytest.approx(5 * 1.98)
    assert zoo.json(f"evaluate {best}")["mean_return"] == pytest.approx(5 * 1.98)
    # A flag goes before the trial's value, in training too.
    dearer = record(zoo.train("--trial-id best -n 32 --final-episodes 0 --env-kwargs fee:1"))
    assert (dearer["train_return"], dearer["evaluation"]["mean_return"]) == (8 * 2, 5 * 1)


@pytest.mark.parametrize(
    ("key", "values", "expected"),
    [
        ("env_kwargs.length", [3, 4], "training"),
        ("env_kwargs.size", [3, 4], "warning"),
        ("env_wrapper", [[], ["tests.search.effort.Subsidy"]], "training"),
        ("env_wrapper", [[], ["rl_zoo.wrappers.FrameSkip"]], "agent"),
        ("gamma", [0.5], "agent"),
    ],
)
def test_what_counts_as_the_task(zoo, key, values, expected):
    config = resolve(Request({"env": "tests.search.effort:Walk", "algo": "ppo", "sb3_defaults": True}))
    found = task_keys(config, read_space(config, {key: values}, {}))
    assert found == {"training": ([key], []), "warning": ([], [key]), "agent": ([], [])}[expected]


def test_a_range_with_whole_ends_is_real_where_the_configs_value_is(zoo):
    Path("own.yml").write_text(CONFIG)
    Path("space.yml").write_text(f"env_kwargs.fee: {{low: 0, high: 1}}\n{TIME_LIMIT}: {{low: 2, high: 9}}")
    lines = zoo("tune -conf own.yml --search-space space.yml --dry-run").out.splitlines()
    assert lines == ["env_kwargs.fee: 0 to 1", f"{TIME_LIMIT}: 2 to 9, whole numbers"]


def test_train_only_takes_only_settings_of_the_env(zoo):
    zoo.refuses("train -params train_only.gamma:0.5", "can't hold 'gamma'", "env_kwargs")
    zoo.refuses("train -params train_only.env_wrapper:nowhere.Wrapper", "nowhere")
