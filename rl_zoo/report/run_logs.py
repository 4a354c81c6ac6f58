"""Reading what a run logged: training episodes, evaluations and metrics."""

import csv
import json
import math
import zipfile
from dataclasses import dataclass

import numpy as np

from rl_zoo.core.errors import ZooError
from rl_zoo.core.run_dir import EPISODE_STEP, RunDir
from rl_zoo.core.settings import components


@dataclass(frozen=True)
class Series:
    """Values of one metric, with the step and the training time in seconds of each."""

    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def smoothed(self, window: int) -> "Series":
        """The mean of the last `window` values, or of all so far where there are fewer."""
        sums = np.concatenate([[0], np.cumsum(self.values)])
        ends = np.arange(1, len(self) + 1)
        starts = np.maximum(ends - window, 0)
        return Series(self.steps, self.seconds, (sums[ends] - sums[starts]) / (ends - starts))


def _number(text: str | None) -> float:
    try:
        return float({"True": "1", "False": "0"}.get(text or "", text or "nan"))
    except ValueError:
        return math.nan


def _whole_lines(text: str) -> list[str]:
    # A killed or running writer may have left half a line.
    return text.splitlines()[: None if text.endswith("\n") else -1]


def _series(steps: np.ndarray, seconds: np.ndarray, columns: dict[str, np.ndarray]) -> dict[str, Series]:
    known = {name: np.isfinite(values) for name, values in columns.items()}
    return {name: Series(steps[rows], seconds[rows], columns[name][rows]) for name, rows in known.items() if rows.any()}


def training_episodes(run: RunDir) -> dict[str, Series]:
    """`train/return`, `train/length` and `train/success`, over the episodes of all envs."""
    tables, starts = [], []
    for path in run.monitors():
        lines = _whole_lines(path.read_text(errors="replace"))
        try:
            starts.append(float(json.loads(lines[0][1:])["t_start"]))
        except (IndexError, ValueError, KeyError, TypeError):
            continue
        keys = ("r", "l", "t", "is_success", EPISODE_STEP)
        table = np.array([[_number(row.get(key)) for key in keys] for row in csv.DictReader(lines[1:])]).reshape(-1, 5)
        table = table[np.isfinite(table[:, :3]).all(axis=1)]
        table[:, 2] += starts[-1]
        # Envs step together, so an episode's place in its own env's steps orders it the same way on every run.
        tables.append(np.column_stack([table, np.cumsum(table[:, 1])]))
    if not tables:
        return {}
    table = np.concatenate(tables)
    logged, counted = table[:, 4], table[:, 5] * len(tables) / _frames_per_step(run)
    steps = logged if np.isfinite(logged).all() else counted
    order = np.argsort(steps, kind="stable")
    steps, (returns, lengths, times, successes) = steps[order], table[order, :4].T
    seconds = np.maximum.accumulate(times - min(starts))
    return _series(steps, seconds, {"train/return": returns, "train/length": lengths, "train/success": successes})


def _frames_per_step(run: RunDir) -> int:
    """The Monitor counts the env's own steps, of which a frame-skipping wrapper takes several per agent step."""
    skips = {"AtariWrapper": "frame_skip", "MaxAndSkipEnv": "skip", "FrameSkip": "skip"}
    wrappers = [
        (path.rpartition(".")[2], arguments) for path, arguments in components(run.config().hyperparams, "env_wrapper")
    ]
    return math.prod(max(int(arguments.get(skips[name], 4)), 1) for name, arguments in wrappers if name in skips)


def evaluations(run: RunDir, episodes: dict[str, Series] | None = None) -> dict[str, Series]:
    """`eval/return`, `eval/length` and `eval/success`. Where their times were not saved, `episodes` gives them."""
    if not run.evaluations.exists():
        return {}
    names = {"results": "eval/return", "ep_lengths": "eval/length", "successes": "eval/success"}
    try:
        with np.load(run.evaluations, allow_pickle=False) as saved:
            steps = saved["timesteps"].astype(float)
            means = {names[key]: saved[key].reshape(len(steps), -1).mean(axis=1) for key in names if key in saved}
            seconds = saved["seconds"] if "seconds" in saved else np.full(len(steps), np.nan)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ZooError(f"{run.evaluations} is damaged ({error}).") from None
    if episodes and np.isnan(seconds).all():
        seconds = np.interp(steps, episodes["train/return"].steps, episodes["train/return"].seconds)
    return _series(steps, seconds, means)


def logged_metrics(run: RunDir) -> dict[str, Series]:
    """The columns of `progress.csv`."""
    rows = (
        list(csv.DictReader(_whole_lines(run.progress_csv.read_text(errors="replace"))))
        if run.progress_csv.exists()
        else []
    )
    columns = {name: np.array([_number(row[name]) for row in rows]) for name in (rows[0] if rows else ()) if name}
    if "time/total_timesteps" not in columns:
        return {}
    steps = columns.pop("time/total_timesteps")
    return _series(steps, columns.pop("time/time_elapsed", steps * np.nan), columns)
