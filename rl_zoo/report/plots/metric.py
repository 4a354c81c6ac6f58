"""One metric of a few runs, a line each."""

from pathlib import Path

import numpy as np

from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError, did_you_mean
from rl_zoo.report.plots.style import (
    colour,
    dashes,
    draw_levels,
    font_scale,
    label_axes,
    literal,
    new_figure,
    save_figure,
)
from rl_zoo.report.run_logs import Selection, Series, evaluations, logged_metrics, training_episodes
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores

_ALIASES = {"reward": "train/return", "return": "train/return", "length": "train/length", "success": "train/success"}
_MAX_LEGEND = 14


def _metrics(runs: list[RunDir], selection: Selection) -> dict[RunDir, tuple[dict[str, Series], dict[str, Series]]]:
    """For each run, those with a value per training episode, and all the others."""
    logs, notes = {}, []
    for run in runs:
        try:
            episodes = training_episodes(run)
            curves = selection.cut({**logged_metrics(run), **evaluations(run, episodes), **episodes})
            logs[run] = {name: curves.pop(name) for name in episodes if name in curves}, curves
        except ZooError as error:
            notes.append(f"{run.path} is left out: {error}")
    if not logs:
        raise ZooError(f"No run can be drawn. {notes[0]}")
    for message in notes:
        note(message)
    return logs


def plot_runs(
    runs: list[RunDir], metrics: list[str] | None, axis: str, window: int, selection: Selection, path: Path
) -> None:
    """A panel for each metric that some run has. By default that is the training return, or else the evaluations'."""
    logs = _metrics(runs, selection)
    known = sorted({name for pair in logs.values() for part in pair for name in part})
    aliases = _ALIASES | {name.removeprefix("train/"): name for episodes, _ in logs.values() for name in episodes}
    wanted = [aliases.get(name, name) for name in metrics or ["return" if "train/return" in known else "eval/return"]]
    listing = f"These runs have: {', '.join(known) or 'no metrics yet'}."
    missing = [f"No run has '{name}'.{did_you_mean(name, known)}" for name in wanted if name not in known]
    if len(missing) == len(wanted):
        raise ZooError(" ".join([*missing, listing]))
    if missing:
        note(" ".join([*missing, listing]))
    wanted = [name for name in wanted if name in known]
    figure = new_figure(8, 4 * len(wanted))
    for axes, metric in zip(figure.subplots(len(wanted), squeeze=False)[:, 0], wanted, strict=True):
        title = metric
        for index, (run, (episodes, others)) in enumerate(logs.items()):
            series = episodes[metric].smoothed(window) if metric in episodes else others.get(metric)
            if series is None:
                note(f"{run.path} has no {metric}.")
                continue
            title = f"{metric}, mean of up to {window} episodes" if metric in episodes else title
            x = {"steps": series.steps, "time": series.seconds, "episodes": np.arange(1, len(series) + 1)}[axis]
            if axis == "episodes" and metric not in episodes:
                ends = episodes["train/return"].steps if episodes else np.zeros(0)
                x = np.searchsorted(ends, series.steps, "right")
            label = f"{selection.label(run)} {run.path.name}" if selection.labels else str(run.path)
            label += " (short)" * (not run.is_ours and run.status() == "short")
            style = dashes(index) + "o" * (len(series) < 30)
            axes.plot(x, series.values, style, color=colour(index), ms=3, label=literal(label))
        source, _, quantity = metric.partition("/")
        # Runs on one env share their baselines, which were scored in the evaluation env.
        if source == "eval" and len({run.env_name for run in logs}) == 1 and (scores := Scores.read(next(iter(logs)))):
            draw_levels(axes, scores.levels(quantity))
        label_axes(axes, title, "seconds" if axis == "time" else axis)
        if len(logs) <= _MAX_LEGEND:
            axes.legend(fontsize=8 * font_scale())
    save_figure(figure, path)
