"""Reading what a run logged (training episodes, evaluations and metrics), and selecting a part of it."""

import dataclasses
import math
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError, brief
from rl_zoo.report import csv_logs
from rl_zoo.report.csv_logs import STEP, CsvLog
from rl_zoo.runs.run_dir import EPISODE_STEP, RunDir
from rl_zoo.runs.scores import Scores

# In `evaluations.npz`, what goes before the name of each of the user's metrics.
METRIC_ARRAY = "metric_"
TRAINING_WINDOW = 100
# What stands in for the score of a run that has no common episodes.
LAST_EVALUATION, LAST_TRAINING = "last evaluation", f"last {TRAINING_WINDOW} training episodes"


@dataclass(frozen=True)
class Series:
    """Values of one metric, with the step and the training time in seconds of each."""

    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> "Series":
        return Series(self.steps[rows], self.seconds[rows], self.values[rows])

    def smoothed(self, window: int) -> "Series":
        """The mean of the last `window` values, or of all so far where there are fewer."""
        sums = np.concatenate([[0], np.cumsum(self.values)])
        ends = np.arange(1, len(self) + 1)
        starts = np.maximum(ends - window, 0)
        return Series(self.steps, self.seconds, (sums[ends] - sums[starts]) / (ends - starts))


def _checked(log: CsvLog) -> CsvLog:
    if log.faults:
        raise ZooError(f"{log.faults[0]} {csv_logs.ADVICE}")
    if not log.columns and log.path.exists():
        note(f"{log.path} is empty.")
    return log


def _column(log: CsvLog, name: str, *, may_be_text: bool = False) -> np.ndarray:
    """NaN where a row has no number."""
    cells = [row.get(name, "") for row in log.rows]
    values = [csv_logs.cell_number(cell) for cell in cells]
    unread = [cell for cell, value in zip(cells, values, strict=True) if value is None]
    is_text = may_be_text and not any(re.fullmatch(r"\W*\d[\d\WeE]*", cell) for cell in cells)
    if unread and not is_text:
        note(f"{log.path}: left out the values of {name}, such as {brief(unread[0])}, that are not numbers.")
    return np.array([math.nan if value is None else value for value in values])


def _series(steps: np.ndarray, seconds: np.ndarray, columns: dict[str, np.ndarray]) -> dict[str, Series]:
    known = {name: np.isfinite(values) for name, values in columns.items()}
    return {name: Series(steps[rows], seconds[rows], columns[name][rows]) for name, rows in known.items() if rows.any()}


def training_episodes(run: RunDir) -> dict[str, Series]:
    """`train/return`, `train/length`, `train/success` and the user's metrics, over the episodes of all envs."""
    metrics = list(run.record().get("config", {}).get("metrics", ()))
    keys = (*csv_logs.MONITOR_COLUMNS, "is_success", EPISODE_STEP, *metrics)
    logs, tables = [_checked(csv_logs.read_monitor(path)) for path in run.monitors()], []
    starts = [log.heading_number("t_start") for log in logs]
    first_start = min(filter(None, starts), default=0)
    for log, start in zip(logs, starts, strict=True):
        if lost := log.heading_number(csv_logs.LOST_EPISODES):
            note(f"{log.path} lost {lost:,.0f} episodes before a resume, so later ones may be placed too early.")
        table = np.column_stack([_column(log, key) for key in keys])
        if count := np.count_nonzero(~np.isfinite(table[:, :3]).all(axis=1)):
            note(f"{log.path}: left out NaN or infinite values in {count:,} of its rows.")
        table = table[np.isfinite(table[:, 1:3]).all(axis=1)]
        table[:, 2] += start - first_start if start else 0
        # Envs step together, so an episode's place in its own env's steps orders it the same way on every run.
        tables.append(np.column_stack([table, np.cumsum(table[:, 1])]))
    if not tables:
        return {}
    table = np.concatenate(tables)
    logged, counted = table[:, 4], table[:, -1] * len(tables) / _frames_per_step(run)
    steps = logged if np.isfinite(logged).all() else counted
    order = np.argsort(steps, kind="stable")
    steps, (returns, lengths, times, successes) = steps[order], table[order, :4].T
    seconds = np.maximum.accumulate(times)
    columns = {"return": returns, "length": lengths, "success": successes}
    columns |= dict(zip(metrics, table[order, 5:-1].T, strict=True))
    return _series(steps, seconds, {f"train/{name}": values for name, values in columns.items()})


def _frames_per_step(run: RunDir) -> int:
    """The Monitor counts the env's own steps, of which a frame-skipping wrapper takes several per agent step."""
    skips = {"AtariWrapper": "frame_skip", "MaxAndSkipEnv": "skip", "FrameSkip": "skip"}
    wrappers = components(run.config().hyperparams, "env_wrapper")
    named = [(path.rpartition(".")[2], arguments) for path, arguments in wrappers]
    return math.prod(max(int(arguments.get(skips[name], 4)), 1) for name, arguments in named if name in skips)


def evaluations(run: RunDir, episodes: dict[str, Series] | None = None) -> dict[str, Series]:
    """`eval/return`, `eval/length`, `eval/success` and the user's metrics. `episodes` gives missing times."""
    if not run.evaluations.exists():
        return {}
    names = {"results": "eval/return", "ep_lengths": "eval/length", "successes": "eval/success"}
    try:
        with np.load(run.evaluations, allow_pickle=False) as saved:
            steps = saved["timesteps"].astype(float)
            names |= {key: f"eval/{key.removeprefix(METRIC_ARRAY)}" for key in saved if key.startswith(METRIC_ARRAY)}
            tables = {names[key]: saved[key].reshape(len(steps), -1) for key in names if key in saved}
            means = {name: np.ma.masked_invalid(table).mean(axis=1).filled(np.nan) for name, table in tables.items()}
            seconds = saved["seconds"] if "seconds" in saved else np.full(len(steps), np.nan)
    except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise ZooError(f"{run.evaluations} is damaged ({error}).") from None
    if episodes and np.isnan(seconds).all():
        seconds = np.interp(steps, episodes["train/return"].steps, episodes["train/return"].seconds)
    return _series(steps, seconds, means)


def logged_metrics(run: RunDir) -> dict[str, Series]:
    """The columns of `progress.csv`."""
    log = _checked(csv_logs.read_log(run.progress_csv, [STEP]))
    columns = {name: _column(log, name, may_be_text=True) for name in log.columns}
    if not columns:
        return {}
    order = np.argsort(columns[STEP], kind="stable")
    columns = {name: values[order] for name, values in columns.items()}
    steps = columns.pop(STEP)
    return _series(steps, columns.pop("time/time_elapsed", steps * np.nan), columns)


def run_score(run: RunDir) -> tuple[float | None, str | None]:
    """The one score of a run, and what it comes from. It is never that of the test set, as runs are chosen by it."""
    if scores := Scores.read(run):
        name, model = scores.validation_set, f", {scores.model}" * (scores.model != run.final_model.name)
        return scores.validation_return, f"{scores.count_text(name)}{f' of {name}' if name else ''}{model}"
    if record := run.record():
        if record.get("evaluation"):
            return record["evaluation"]["mean_return"], LAST_EVALUATION
        return (None, None) if record.get("train_return") is None else (record["train_return"], LAST_TRAINING)
    series, origin = _last_logged(run)
    return (float(series.values[-1]), origin) if series else (None, None)


def _last_logged(run: RunDir) -> tuple[Series | None, str]:
    if evaluated := evaluations(run).get("eval/return"):
        return evaluated, LAST_EVALUATION
    training = training_episodes(run).get("train/return")
    return training and training.smoothed(TRAINING_WINDOW), LAST_TRAINING


def describe_run(run: RunDir) -> dict[str, Any]:
    config, record = run.config(), run.record()
    if record:
        steps, updated = record["steps"], record["updated"]
    else:
        series, _ = _last_logged(run)
        steps = (run.final_steps() or [int(series.steps[-1]) if series else None])[0]
        updated = datetime.fromtimestamp(run.path.stat().st_mtime, UTC).isoformat(timespec="seconds")
    score, origin = run_score(run)
    budget = config.hyperparams.get("n_timesteps")
    return {
        "path": str(run.path),
        "algo": config.algo,
        "env": config.env,
        "seed": config.seed,
        "status": run.status(),
        "steps": steps,
        "budget": budget if isinstance(budget, int) else None,
        "score": score,
        "from": origin,
        "updated": updated,
    }


@dataclass(frozen=True)
class Selection:
    """:param labels: by folder, a name for the runs in it"""

    labels: Mapping[Path, str] = field(default_factory=dict)
    min_steps: int | None = None
    max_steps: int | None = None

    def label(self, run: RunDir) -> str:
        """That of the nearest folder around the run."""
        path = run.path.absolute()
        return next((self.labels[folder] for folder in (path, *path.parents) if folder in self.labels), "")

    def config(self, run: RunDir) -> RunConfig:
        config = run.config()
        return dataclasses.replace(config, label=f"{self.label(run)} {config.label}".strip())

    def cut(self, curves: dict[str, Series]) -> dict[str, Series]:
        """One run's curves, up to the last step wanted. Raises a ZooError if the run is to be left out."""
        last = max((series.steps[-1] for series in curves.values()), default=0)
        if self.min_steps and last < self.min_steps:
            raise ZooError(f"its logs end at step {last:,.0f}, before --min-timesteps.")
        if not self.max_steps or not curves:
            return curves
        parts = {name: series[series.steps <= self.max_steps] for name, series in curves.items()}
        if not any(parts.values()):
            raise ZooError("it logged nothing before --max-timesteps.")
        return {name: part for name, part in parts.items() if part}
