"""Writing a report: one self-contained page, with its figures and tables beside it as files."""

import base64
import gc
import re
from pathlib import Path
from typing import Any

import jinja2

from rl_zoo.core import files
from rl_zoo.report.comparison import Comparison
from rl_zoo.report.plots.figures import charts
from rl_zoo.report.plots.style import save_figure
from rl_zoo.report.standings import answer, set_title
from rl_zoo.report.tables import csv_text

MAX_VIDEO_BYTES, MAX_ALL_VIDEOS_BYTES = 10**7, 5 * 10**7
_VIDEOS = (".mp4", ".gif")
_TYPES = {".png": "image/png", ".gif": "image/gif", ".mp4": "video/mp4"}
_SECTIONS = (
    "Final scores", "Success rate", "Against the baselines", "Scenarios and metrics", "Interquartile mean",
    "Performance profiles", "Probability of improvement", "Learning curves by steps", "Learning curves by time",
)  # fmt: skip
# What an earlier report may have left, that this one might not write again.
_OUR_FILES = re.compile(r"(curves_.+_(steps|time)|improvement|success_rate|baselines|scenarios)\.(png|pdf|csv|md|tex)")


def _embedded(path: Path) -> str:
    return f"data:{_TYPES[path.suffix]};base64,{base64.b64encode(path.read_bytes()).decode()}"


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
        videos.append({"source": _embedded(path), "is_gif": path.suffix == ".gif", "caption": caption})
    return videos


def _write_runs(comparison: Comparison, folder: Path) -> None:
    quantity = comparison.quantity
    rows = [
        [group.env, group.method, run.seed, float(score), str(run.run.path), comparison.origin(group)]
        for group in comparison.groups
        for run, score in zip(group.runs, comparison.finals(group, quantity), strict=True)
    ]
    files.write_text(folder / "runs.csv", csv_text(["env", "method", "seed", quantity, "path", "from"], rows))


def answers(comparison: Comparison) -> list[tuple[str, list[tuple[str, int]]]]:
    """A heading for each env and, below it, how each method did against the strongest baseline, the best first."""
    found, objective = [], comparison.objective
    for env, groups in comparison.by_env.items():
        ranked = sorted(groups, key=lambda group: -objective.sign * comparison.finals(group, objective.name).mean())
        scored = [group for group in ranked if group.scores]
        # With one method there is room for all its baselines.
        shown = None if len(scored) == 1 else 1
        lines = [line for group in scored for line in answer(group.method, group.scores, objective)[:shown]]
        if lines:
            scores = scored[0].scores[0]
            found.append((f"{env}, {set_title(scores.main_set, scores)}" if scores.main_set else env, lines))
    return found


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
        sections[table.title]["table"] = table
        for suffix, text in ((".csv", table.as_csv()), (".md", table.as_markdown()), (".tex", table.as_latex())):
            files.write_text(folder / f"{name}{suffix}", text)
    _write_runs(comparison, folder)
    for chart in charts(comparison, tables):
        for suffix in (".pdf", ".png"):
            save_figure(chart.figure, folder / f"{chart.name}{suffix}")
        shown = {"source": _embedded(folder / f"{chart.name}.png"), "name": chart.name, "caption": chart.caption}
        sections[chart.section]["charts"].append(shown)
        # A figure is full of cycles, and holds its whole canvas.
        gc.collect()
    videos = _videos(comparison, notes)
    environment = jinja2.Environment(loader=jinja2.PackageLoader("rl_zoo.report", "."), autoescape=True)
    content = environment.get_template("page.html").render(
        groups=comparison.groups,
        n_runs=sum(len(group.runs) for group in comparison.groups),
        answers=answers(comparison),
        notes=notes,
        sections={title: part for title, part in sections.items() if part["table"] or part["charts"]},
        videos=videos,
    )
    files.write_text(page, content)
