"""The figures of an explanation, and its page."""

import contextlib
import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rl_zoo.config.scoring import AGENT, RANDOM
from rl_zoo.core import files
from rl_zoo.deploy.explain.study import Study
from rl_zoo.report import statistics
from rl_zoo.report.html import embedded_figure, render
from rl_zoo.report.plots.figures import add_legend, intervals
from rl_zoo.report.plots.style import colour, label_axes, literal, new_figure
from rl_zoo.report.tables import number_text

# The most actions and inputs that a figure shows.
_ACTIONS, _INPUTS, _RANKED = 3, 3, 20


def _leading(study: Study) -> list[int]:
    """The columns of the inputs that matter most."""
    return [study.columns.numbers.index(part) for part, _ in study.importance if part.entry is not None]


def _episodes(study: Study) -> Figure:
    columns, order = study.columns, np.argsort(study.returns[AGENT], kind="stable")
    rows = [
        ("reward so far", "rewards", 0),
        *((name, "taken", k) for k, name in enumerate(columns.action_names[:_ACTIONS])),
    ]
    rows += [(columns.numbers[k].name, "values", k) for k in _leading(study)[:_INPUTS]]
    figure = new_figure(11, 0.6 + 1.5 * len(rows))
    grid = figure.subplots(len(rows), 3, sharex="col", sharey="row", squeeze=False)
    for place, (title, episode) in enumerate(
        {"Best": order[-1], "Typical": order[len(order) // 2], "Worst": order[0]}.items()
    ):
        for axes, (label, field, k) in zip(grid[:, place], rows, strict=True):
            for index, (player, traces) in enumerate(study.traces.items()):
                series = np.array(getattr(traces[episode], field), float).reshape(len(traces[episode].rewards), -1)
                # Random actions would hide the others.
                if k < series.shape[1] and (player != RANDOM or field == "rewards"):
                    values = series[:, k].cumsum() if field == "rewards" else series[:, k]
                    tint, name = ("#999999", "random play") if player == RANDOM else (colour(index), literal(player))
                    look = {"drawstyle": "steps-post" if field == "taken" else "default", "zorder": 3 - index / 10}
                    axes.plot(values, "o" if len(values) == 1 else "-", color=tint, lw=1.2, label=name, **look)
            heading = f"{title}: return {number_text(study.returns[AGENT][episode])}" if field == "rewards" else ""
            label_axes(axes, heading, "step" * (axes is grid[-1, place]), "" if place else label)
    add_legend(figure, len(study.traces))
    return figure


def _action_map(study: Study) -> Figure:
    columns, traces, shown = study.columns, study.traces[AGENT], _leading(study)[:2]
    values, taken = (np.concatenate([getattr(trace, name) for trace in traces]) for name in ("values", "taken"))
    rows = np.random.default_rng(0).permutation(len(values))[:4000]
    names = columns.action_names[:_ACTIONS]
    figure = new_figure(max(3.8 * len(names), 6.5), 3.8)
    for k, (axes, name) in enumerate(zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True)):
        x, y = values[rows, shown[0]], values[rows, shown[1]] if len(shown) > 1 else taken[rows, k]
        if columns.is_choice[k] and len(choices := np.unique(taken[rows, k])) <= 7:
            for index, choice in enumerate(choices):
                axes.plot(
                    *(part[taken[rows, k] == choice] for part in (x, y)),
                    ".",
                    ms=4,
                    color=colour(index),
                    label=f"{choice:g}",
                )
            axes.legend(title=literal(name), markerscale=3)
        else:
            figure.colorbar(axes.scatter(x, y, c=taken[rows, k], s=8, cmap="coolwarm"), label=literal(name))
        labels = [*(columns.numbers[column].name for column in shown), name]
        label_axes(axes, "", literal(labels[0]), labels[1])
    return figure


def write_explanation(study: Study, page: Path) -> list[str]:
    """Returns its findings in words."""
    agent, returns = study.agent, study.returns
    means = {"random play" if name == RANDOM else name: number_text(part.mean()) for name, part in returns.items()}
    rivals = " and ".join(f"{name} {mean}" for name, mean in means.items() if name != AGENT)
    findings = [
        f"Over {len(returns[AGENT])} episodes, the agent's mean return is {means[AGENT]}. On the same ones, {rivals}."
    ]
    if matter := [part.name for part, loss in study.importance if loss.value > 0 and not loss.low <= 0][:3]:
        findings.append(f"It depends most on {', then '.join(matter)}.")
    elif study.importance:
        findings.append("No single input clearly matters to its return.")
    if study.tree is not None:
        score = statistics.mean(study.tree_returns)._replace(caution="")
        findings.append(f"A small tree that imitates it gets a return of {score}.")
    ranked = [(literal(part.name), loss, 0) for part, loss in study.importance[:_RANKED]]
    content = render(
        "explanation.html",
        title=f"What the {agent.config.algo} agent does in {study.config.env_name}",
        origin="/".join(agent.path.resolve().parts[-3:]),
        findings=findings,
        episodes=embedded_figure(_episodes(study)),
        importance=ranked and embedded_figure(intervals(ranked, "return that is lost when the input is shuffled", 0)),
        losses=[(part.name, str(loss)) for part, loss in study.importance],
        n_shuffled=study.n_shuffled,
        action_map=_leading(study) and embedded_figure(_action_map(study)),
        tree=study.tree and study.tree.branch(),
    )
    files.write_text(page, content)
    if agent.run.is_ours:
        # For reports to link to. The run may be someone else's, and not ours to write in.
        with contextlib.suppress(OSError):
            files.write_text(agent.run.explanation, f"{os.path.relpath(page.resolve(), agent.run.path.resolve())}\n")
    return findings
