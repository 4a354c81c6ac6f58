"""The scores and the split of time that every run logs."""

import numpy as np
import pytest

from rl_zoo.core.stopwatch import Stopwatch
from rl_zoo.report.run_logs import logged_metrics, training_episodes
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, record


def test_scores_are_raw_with_the_mean_of_100_and_its_best(zoo):
    flags = f"env_wrapper:{TOYS}:ScaleReward learning_rate:0 train_freq:500 -n 1500 --log-interval 1"
    run = RunDir(zoo.train(f"--algo dqn --env {TOYS}:Bandit {QUICK_REPLAY} {flags}"))
    returns, logged = training_episodes(run)["train/return"].values, logged_metrics(run)
    means = np.array([returns[max(end - 100, 0) : end].mean() for end in range(1, 151)])
    assert returns.max() <= 10
    assert logged["rollout/score"].values[:150].tolist() == returns.tolist()
    assert logged["rollout/score_mean_100"].values[:150] == pytest.approx(means)
    assert logged["rollout/score_best_mean_100"].values[:150] == pytest.approx(
        [*means[:99], *np.maximum.accumulate(means[99:])]
    )
    assert "time/total_frames" not in logged


def test_time_is_split_by_phase_and_carries_over_a_resume(zoo):
    line = f"train --env {TOYS}:Walk {QUICK} --env-kwargs delay:0.002 --save-freq 32"
    zoo.crash(line, at_step=100)
    summary = zoo("train --resume logs/ppo/Walk_1").err
    saved = record("logs/ppo/Walk_1")
    split = saved["time_split"]
    assert list(split) == ["env", "acting", "learning", "evaluation", "saving"]
    # Sleeping sets these floors, however slow the machine.
    assert split["env"] >= 128 * 0.002
    assert split["evaluation"] >= 20 * 0.002
    assert min(split.values()) > 0
    assert sum(split.values()) == pytest.approx(saved["seconds"], abs=0.1)
    assert all(f"{phase} " in summary.partition("Time:")[2] for phase in split)


def test_an_inner_phase_is_not_counted_twice(monkeypatch):
    monkeypatch.setattr("time.monotonic", iter([0, 1, 3, 7, 7]).__next__)
    watch = Stopwatch()
    with watch.timing("evaluation"), watch.timing("saving"):
        pass
    split = watch.split(total=20, env=3)
    monkeypatch.undo()
    assert split == {"env": 3, "acting": 10, "learning": 0, "evaluation": 5, "saving": 2}
