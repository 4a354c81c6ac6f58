"""One metric of a few runs, a line each."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError, did_you_mean
from rl_zoo.core.run_dir import RunDir
from rl_zoo.report.run_logs import Series, evaluations, logged_metrics, training_episodes
from rl_zoo.report.style import colour, dashes, dress, literal, save_figure

_ALIASES = {"reward": "train/return", "return": "train/return", "length": "train/length", "success": "train/success"}
_MAX_LEGEND = 14


def _metrics(run: RunDir) -> tuple[dict[str, Series], dict[str, Series]]:
    """Those with a value per training episode, and all the others."""
    episodes = training_episodes(run)
    return episodes, {**logged_metrics(run), **evaluations(run, episodes)}


def plot_runs(
    runs: list[RunDir], metrics: list[str] | None, axis: str, window: int, max_steps: int | None, path: Path
) -> None:
    """A panel for each metric that some run has. By default that is the training return, or else the evaluations'."""
    logs = {run: _metrics(run) for run in runs}
    known = sorted({name for pair in logs.values() for part in pair for name in part})
    wanted = [_ALIASES.get(name, name) for name in metrics or ["return" if "train/return" in known else "eval/return"]]
    listing = f"These runs have: {', '.join(known) or 'no metrics yet'}."
    missing = [f"No run has '{name}'.{did_you_mean(name, known)}" for name in wanted if name not in known]
    if len(missing) == len(wanted):
        raise ZooError(" ".join([*missing, listing]))
    if missing:
        note(" ".join([*missing, listing]))
    wanted = [name for name in wanted if name in known]
    figure = Figure(figsize=(8, 4 * len(wanted)), layout="constrained")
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
            label = f"{run.path}" + " (short)" * (not run.is_ours and run.status() == "short")
            rows = series.steps <= (max_steps or np.inf)
            style = dashes(index) + "o" * (len(series) < 30)
            axes.plot(x[rows], series.values[rows], style, color=colour(index), ms=3, label=literal(label))
        dress(axes, title, "seconds" if axis == "time" else axis)
        if len(runs) <= _MAX_LEGEND:
            axes.legend(fontsize=8)
    save_figure(figure, path)
