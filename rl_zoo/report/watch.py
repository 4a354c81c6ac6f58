"""A live view of the runs, sweeps and searches in a log folder."""

import contextlib
import csv
import datetime
import time
from pathlib import Path
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rl_zoo.core.errors import ZooError
from rl_zoo.report.run_logs import describe_run
from rl_zoo.report.tables import number_text
from rl_zoo.runs.campaigns import campaigns
from rl_zoo.runs.run_dir import RunDir, find_runs

INTERVAL = 1.0
# A command that has only just been started needs a moment to show, and so does a search between its two stages.
_IDLE_LOOKS = 5


def _duration(seconds: float | None) -> str:
    return "" if seconds is None else str(datetime.timedelta(seconds=round(seconds)))


def _row(run: RunDir, folder: Path) -> list[Any]:
    row, record = describe_run(run), run.record()
    steps, budget, is_running = row["steps"] or 0, row["budget"] or 1, row["status"] == "running"
    left = record.get("seconds", 0) * max(budget / steps - 1, 0) if is_running and steps else None
    score = "" if row["score"] is None else number_text(row["score"])
    name = Text(" ".join(filter(None, [str(run.path.relative_to(folder)), record.get("config", {}).get("label")])))
    return [
        name,
        row["status"],
        ProgressBar(budget, steps, 16),
        f"{min(steps / budget, 1):.0%}",
        score,
        _duration(left),
    ]


def _best_trials(folder: Path) -> list[Text]:
    lines = []
    for path in sorted(folder.glob("studies/*/trials.csv")):
        with contextlib.suppress(OSError, LookupError, ValueError), path.open(newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
            for best in [row for row in rows if row["rank"] == "1"]:
                score = number_text(float(best["fresh_value"] or best["value"]))
                lines.append(
                    Text(f"{path.parent.name}: the best of {len(rows)} trials is {best['number']}, with {score}")
                )
    return lines


def view(folder: Path, height: int) -> tuple[Group, bool]:
    """It fits so many lines. Also returns whether anything is running."""
    rows, active = [], campaigns(folder)
    for run in dict.fromkeys([*find_runs(folder), *(RunDir(x.parent) for x in folder.glob("studies/*/*/*/run.json"))]):
        # A search deletes the run of a trial that has ended.
        with contextlib.suppress(ZooError, OSError):
            rows.append(_row(run, folder))
    head = [
        Text(
            f"{x.title}: {x.done} of {x.total} done, {x.completed / max(x.total, 1):.0%}"
            + f", {_duration(x.seconds_left)} left" * (x.seconds_left is not None)
        )
        for x in active
    ] + _best_trials(folder)
    room, table = max(height - len(head) - 3, 1), Table("run", "status", "progress", "", "score", "left", box=None)
    table.columns[0].overflow = "fold"
    for row in sorted(rows, key=lambda row: row[1] != "running")[:room]:
        table.add_row(*row)
    rest = [Text(f"and {len(rows) - room} more")] * (len(rows) > room)
    return Group(*head, table, *rest), bool(active) or any(row[1] == "running" for row in rows)


def watch(folder: Path) -> None:
    """Until nothing is running, or Ctrl-C."""
    console, idle = Console(), 0
    with Live(console=console, auto_refresh=False) as live, contextlib.suppress(KeyboardInterrupt):
        while True:
            shown, is_running = view(folder, console.height)
            live.update(shown, refresh=True)
            if (idle := 0 if is_running else idle + 1) >= _IDLE_LOOKS:
                break
            time.sleep(INTERVAL)
