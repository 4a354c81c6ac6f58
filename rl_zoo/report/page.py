"""Writing a report: one self-contained page, with its figures and tables beside it as files."""

import gc
import itertools
import os
import re
import urllib.parse
from pathlib import Path
from typing import Any, NamedTuple

from rl_zoo.config.scoring import RANDOM
from rl_zoo.core import files
from rl_zoo.report.comparison import Comparison
from rl_zoo.report.html import embedded, render
from rl_zoo.report.limits import sentences
from rl_zoo.report.plots.figures import charts, leading_charts
from rl_zoo.report.plots.style import save_figure
from rl_zoo.report.standings import rivals_of, set_title
from rl_zoo.report.tables import Table, csv_text, number_text

MAX_VIDEO_BYTES, MAX_ALL_VIDEOS_BYTES = 10**7, 5 * 10**7
_VIDEOS = (".mp4", ".gif")
_SECTIONS = (
    "Final scores", "Success rate", "Against the baselines", "Limits", "Scenarios and metrics", "Interquartile mean",
    "Performance profiles", "Probability of improvement", "Learning curves by steps", "Learning curves by time",
)  # fmt: skip
# What an earlier report may have left, that this one might not write again.
_OUR_FILES = re.compile(
    r"(curves_.+_(steps|time)|(answer|trade_off)_.+|improvement|success_rate|baselines|limits|scenarios)\.(png|pdf|csv|md|tex)"
)


def _videos(comparison: Comparison, notes: list[str]) -> list[dict[str, Any]]:
    """The newest video of each group."""
    videos, room = [], MAX_ALL_VIDEOS_BYTES
    for group in comparison.groups:
        runs = {path: run for run in group.runs for path in run.run.videos.glob("[!.]*") if path.suffix in _VIDEOS}
        if not runs:
            continue
        path = max(runs, key=lambda path: path.stat().st_mtime)
        if path.stat().st_size > min(MAX_VIDEO_BYTES, room):
            notes.append(f"{path} is too large to be part of the page.")
            continue
        room -= path.stat().st_size
        caption = f"{group.method} on {group.env}, seed {runs[path].seed}: {path.name}"
        videos.append({"source": embedded(path), "is_gif": path.suffix == ".gif", "caption": caption})
    return videos


def _write_runs(comparison: Comparison, folder: Path) -> None:
    quantity = comparison.quantity
    rows = [
        [group.env, group.method, run.seed, float(score), str(run.run.path), comparison.origin(group)]
        for group in comparison.groups
        for run, score in zip(group.runs, comparison.finals(group, quantity), strict=True)
    ]
    files.write_text(folder / "runs.csv", csv_text(["env", "method", "seed", quantity, "path", "from"], rows))


class Answer(NamedTuple):
    env: str
    headline: str
    heading: str
    # Sentences, each with 1 for good news, -1 for bad, or 0.
    lines: list[tuple[str, int]]


def _answer(comparison: Comparison, env: str) -> Answer:
    """How each method did against the strongest baseline and its limits, the best first."""
    objective, ranked, lines = comparison.objective, comparison.ranked(env), []
    scored, best = [group for group in ranked if group.scores], ranked[0]
    score = f"a mean {objective.name} of {number_text(comparison.mean(best, objective.name).value)}"
    headline = f"{best.method} gets {score}" if len(ranked) == 1 else f"{best.method} comes first, with {score},"
    for group in scored:
        # With one method there is room for all its baselines.
        for place, rival in enumerate(rivals_of(group.scores, objective)[: None if len(scored) == 1 else 1]):
            won = f" It wins {rival.share_won(objective.sign):.0%} of the episodes."
            lines.append((rival.sentence(group.method, objective.sign) + won, rival.outcome(objective.sign)))
            if group is best and place == 0 and (rival.baseline != RANDOM or len(ranked) == 1):
                headline = rival.verdict(group.method, objective.sign)
        lines += [
            (f"{group.method}: {text}", outcome)
            for text, outcome in sentences(group.scores, comparison.limits_of(group))
        ]
    headline = "No method keeps the limits" if comparison.excess(best) else headline
    scores = scored[0].scores[0] if scored else None
    heading = f"{env}, {set_title(scores.main_set, scores)}" if scores and scores.main_set else env
    return Answer(env, f"{headline} on {env}", heading, lines)


def answers(comparison: Comparison) -> list[Answer]:
    return [_answer(comparison, env) for env in comparison.by_env]


def _explanations(comparison: Comparison, folder: Path) -> list[tuple[str, str]]:
    found = []
    for group, run in [(part, run) for part in comparison.groups for run in part.runs]:
        note = run.run.explanation
        if note.is_file() and (page := (run.run.path / note.read_text("utf-8").rstrip("\n")).resolve()).is_file():
            address = urllib.parse.quote(Path(os.path.relpath(page, folder.resolve())).as_posix())
            found.append((f"{group.method} on {group.env}, seed {run.seed}", f"./{address}"))
    # A page that was written over is of the last run only.
    return list({address: (label, address) for label, address in found}.values())


def _narrowed(table: Table) -> dict[str, Any]:
    """A column that is the same in every row is said once above them, so that the last one fits on the page."""
    columns = list(zip(table.header, *table.cells, strict=True))
    is_shared = [len(table.rows) > 1 and len(set(column[1:])) == 1 and column is not columns[-1] for column in columns]
    header, *cells = zip(
        *(column for column, shared in zip(columns, is_shared, strict=True) if not shared), strict=True
    )
    shared = "; ".join(f"{column[0]}: {column[1]}" for column in itertools.compress(columns, is_shared))
    return {"header": header, "cells": cells, "note": table.note, "shared": shared}


def write_report(comparison: Comparison, notes: list[str], page: Path) -> None:
    """:param notes: shown at the top of the page; this adds to them"""
    folder = page.parent
    if page.exists() and (folder / "runs.csv").exists():
        for path in folder.iterdir():
            if _OUR_FILES.fullmatch(path.name):
                path.unlink()
    tables = {table.name: table for table in comparison.tables()}
    sections: dict[str, dict[str, Any]] = {title: {"table": None, "charts": []} for title in _SECTIONS}
    for name, table in tables.items():
        sections[table.title]["table"] = _narrowed(table)
        for suffix, text in ((".csv", table.as_csv()), (".md", table.as_markdown()), (".tex", table.as_latex())):
            files.write_text(folder / f"{name}{suffix}", text)
    _write_runs(comparison, folder)
    pictures: dict[str, list[dict[str, str]]] = {env: [] for env in comparison.by_env}
    leading = ((pictures[env], chart) for env in pictures for chart in leading_charts(comparison, env))
    for place, chart in itertools.chain(
        leading, ((sections[x.section]["charts"], x) for x in charts(comparison, tables))
    ):
        for suffix in (".pdf", ".png"):
            save_figure(chart.figure, folder / f"{chart.name}{suffix}")
        place.append({"source": embedded(folder / f"{chart.name}.png"), "name": chart.name, "caption": chart.caption})
        # A figure is full of cycles, and holds its whole canvas.
        gc.collect()
    videos = _videos(comparison, notes)
    found = answers(comparison)
    content = render(
        "report.html",
        title=found[0].headline if len(found) == 1 else f"Results on {', '.join(comparison.by_env)}",
        pictures=pictures,
        explanations=_explanations(comparison, folder),
        groups=comparison.groups,
        n_runs=sum(len(group.runs) for group in comparison.groups),
        answers=found,
        notes=notes,
        sections={title: part for title, part in sections.items() if part["table"] or part["charts"]},
        videos=videos,
    )
    files.write_text(page, content)
