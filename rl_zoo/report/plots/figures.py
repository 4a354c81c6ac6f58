"""The figures of a report."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rl_zoo.config.scoring import RANDOM
from rl_zoo.report import statistics
from rl_zoo.report.comparison import Comparison
from rl_zoo.report.groups import Group
from rl_zoo.report.plots.style import (
    colour,
    dashes,
    draw_levels,
    font_scale,
    label_axes,
    literal,
    make_room,
    new_figure,
)
from rl_zoo.report.run_logs import TRAINING_WINDOW
from rl_zoo.report.standings import quantities_of, rivals_of
from rl_zoo.report.tables import Estimate, Table

_GRID_POINTS = 100
_MAX_LABEL = 70
_MAX_SHOWN, _BLACK = 12, 6
_NAMES = {"eval": "evaluation", "train": "training", "return": "return", "success": "success rate", "length": "length"}


@dataclass(frozen=True)
class Chart:
    name: str
    section: str
    caption: str
    figure: Figure


def _label(text: str) -> str:
    return literal(text if len(text) <= _MAX_LABEL else f"{text[:40]}...{text[43 - _MAX_LABEL :]}")


def curve_band(group: Group, metric: str, axis: str) -> tuple[np.ndarray, statistics.Band]:
    """The mean curve, with its interval within what the env can pay."""
    x, (middle, low, high) = _mean_curve(group, metric, axis)
    least, most = group.range_of(metric)
    return x, (middle, np.maximum(low, np.minimum(least, middle)), np.minimum(high, np.maximum(most, middle)))


def _mean_curve(group: Group, metric: str, axis: str) -> tuple[np.ndarray, statistics.Band]:
    """Over the stretch that every run covers. With no such stretch, the runs' last points."""
    pairs = [(getattr(run.curves[metric], axis), run.curves[metric].values) for run in group.runs]
    start, end = max(x[0] for x, _ in pairs), min(x[-1] for x, _ in pairs)
    if not start < end:
        return np.array([np.mean([x[-1] for x, _ in pairs])]), statistics.mean_band(group.final(metric)[:, None])
    is_aligned = all(np.array_equal(x, pairs[0][0]) for x, _ in pairs)
    grid = pairs[0][0] if is_aligned else np.linspace(start, end, _GRID_POINTS)
    return grid, statistics.mean_band(np.array([np.interp(grid, x, y) for x, y in pairs]))


def _draw_band(axes: Axes, x: np.ndarray, band: statistics.Band, index: int, label: str) -> None:
    middle, low, high = band
    axes.plot(x, middle, "o" if len(x) == 1 else dashes(index), color=colour(index), label=label)
    if len(x) == 1:
        axes.vlines(x, low, high, color=colour(index))
    else:
        axes.fill_between(x, low, high, color=colour(index), alpha=0.18, linewidth=0)


def add_legend(figure: Figure, n_entries: int) -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        entries.update(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    columns = max(int(figure.get_figwidth() / font_scale() * 11 // (max(map(len, entries)) + 6)), 1)
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns, frameon=False)
    make_room(figure, 0.25 * -(-n_entries // columns))


def _baseline_levels(groups: list[Group], quantity: str) -> dict[str, float]:
    """The baselines' means, in the env of the evaluation curves."""
    return {
        name: level for group in groups for part in group.scores[:1] for name, level in part.levels(quantity).items()
    }


def _curves(comparison: Comparison, env: str, axis: str) -> Figure:
    groups = comparison.by_env[env]
    logged = dict.fromkeys(name.partition("/")[2] for group in groups for name in group.runs[0].curves)
    shown = [name for name in dict.fromkeys(["return", *logged]) if name != "length" or comparison.quantity == name]
    metrics = [f"{source}/{name}" for name in shown for source in ("eval", "train")]
    metrics = [metric for metric in metrics if any(group.has(metric) for group in groups)]
    n_rows = -(-len(metrics) // 2)
    figure = new_figure(9, 3.2 * n_rows)
    for position, metric in enumerate(metrics, 1):
        axes = figure.add_subplot(n_rows, min(len(metrics), 2), position)
        for group in groups:
            if group.has(metric):
                label = f"{_label(group.method)} (n={len(group.runs)})"
                _draw_band(axes, *curve_band(group, metric, axis), comparison.methods.index(group.method), label)
        source, quantity = metric.split("/", 1)
        if source == "eval":
            draw_levels(axes, _baseline_levels(groups, quantity))
        label_axes(axes, f"{env}, {_NAMES[source]}", axis, _NAMES.get(quantity, quantity))
        if quantity == "success":
            axes.set_ylim(-0.03, 1.03)
    add_legend(figure, len(groups) + len(_baseline_levels(groups, "return")))
    return figure


def intervals(rows: list[tuple[str, Estimate, int]], x_label: str, mark: float | None = None) -> Figure:
    figure = new_figure(6 + 0.08 * max(len(row[0]) for row in rows), 1 + 0.35 * len(rows))
    axes = figure.subplots()
    for y, (_, estimate, index) in enumerate(rows):
        axes.plot([estimate.low, estimate.high], [y, y], color=colour(index), lw=9, alpha=0.4, solid_capstyle="butt")
        axes.plot(estimate.value, y, "o", color=colour(index))
    axes.set_yticks(range(len(rows)), [label for label, _, _ in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    if mark is not None:
        axes.axvline(mark, color="grey", linestyle=":")
    if mark == 0.5:
        axes.set_xlim(-0.02, 1.02)
    label_axes(axes, x=x_label)
    return figure


def _profiles(comparison: Comparison) -> Figure:
    pooled = np.concatenate([scores for strata in comparison.strata.values() for scores in strata])
    margin = 0.02 * (np.ptp(pooled) or 1)
    thresholds = np.linspace(pooled.min() - margin, pooled.max() + margin, _GRID_POINTS)
    figure = new_figure(8, 3.4)
    axes = figure.subplots()
    for method, strata in comparison.strata.items():
        band = statistics.performance_profile(strata, thresholds)
        label = f"{_label(method)} (n={sum(map(len, strata))})"
        _draw_band(axes, thresholds, band, comparison.methods.index(method), label)
    label_axes(axes, x="score", y="share of runs above it")
    add_legend(figure, len(comparison.strata))
    return figure


def _standing(comparison: Comparison, env: str) -> Figure:
    """Each method and each baseline, with its interval."""
    groups, quantity, index = comparison.ranked(env)[:_MAX_SHOWN], comparison.quantity, comparison.methods.index
    marks = [" (breaks a limit)" * bool(comparison.excess(group)) for group in groups]
    rows = [
        (_label(x.method) + mark, comparison.mean(x, quantity), index(x.method))
        for x, mark in zip(groups, marks, strict=True)
    ]
    if groups[0].scores and comparison.sources[env] == "final":
        for rival in rivals_of(groups[0].scores, comparison.objective):
            name = "random play" if rival.baseline == RANDOM else _label(rival.baseline)
            rows.append((name, statistics.mean(rival.theirs[0]), _BLACK))
    return intervals(rows, literal(f"mean {quantity}"))


def _trade_off(comparison: Comparison, groups: list[Group], cost: str) -> Figure:
    figure = new_figure(7, 3.6)
    axes = figure.subplots()
    for group in groups:
        x, y = (comparison.mean(group, name) for name in (cost, comparison.quantity))
        tint = colour(comparison.methods.index(group.method))
        axes.plot(
            [x.low, x.high, np.nan, x.value, x.value], [y.value, y.value, np.nan, y.low, y.high], color=tint, alpha=0.5
        )
        axes.plot(x.value, y.value, "o", color=tint, label=_label(group.method))
        for limit in [limit for limit in group.limits if limit.name == cost]:
            axes.axvline(limit.bound, color=tint, linestyle=":")
    label_axes(axes, x=literal(f"mean {cost}"), y=f"mean {comparison.quantity}")
    add_legend(figure, len(groups))
    return figure


def leading_charts(comparison: Comparison, env: str) -> Iterator[Chart]:
    """The pictures that go with the answer."""
    yield Chart(f"answer_{env}", env, "A dot is a mean, and a bar is its 95% interval.", _standing(comparison, env))
    groups = [group for group in comparison.by_env[env] if group.scores]
    for cost in dict.fromkeys(limit.name for group in groups for limit in group.limits):
        if len({limit for group in groups for limit in group.limits if limit.name == cost}) > 1:
            shown = [group for group in groups if cost in quantities_of(group.scores[0]) or cost == "length"]
            caption = f"What each limit on {cost} costs. A dotted line is a limit, and a cross is the 95% intervals."
            name = f"trade_off_{env}_{re.sub(r'[^A-Za-z0-9_-]', '-', cost)}"
            yield Chart(name, env, caption, _trade_off(comparison, shown, cost))


def charts(comparison: Comparison, tables: dict[str, Table]) -> Iterator[Chart]:
    """One at a time, so that each can be freed once it is saved."""
    caption = (
        f"Means over n runs; training curves average {TRAINING_WINDOW} episodes. Shaded: {statistics.MEAN_INTERVAL}."
    )
    for axis, name in (("steps", "steps"), ("seconds", "time")):
        for env in comparison.by_env:
            yield Chart(f"curves_{env}_{name}", f"Learning curves by {name}", caption, _curves(comparison, env, axis))
    index = comparison.methods.index
    rows = [(_label(method), estimate, index(method)) for method, estimate in comparison.iqm.items()]
    yield Chart("iqm", tables["iqm"].title, "", intervals(rows, "interquartile mean"))
    caption = f"{comparison.scale}. Shaded: {statistics.SHARE_INTERVAL}."
    yield Chart("profiles", "Performance profiles", caption, _profiles(comparison))
    if table := tables.get("improvement"):
        rows = [(f"{_label(x)} > {_label(y)}", estimate, index(x)) for x, y, *_, estimate in table.rows]
        yield Chart("improvement", table.title, "", intervals(rows, "probability of improvement", mark=0.5))
