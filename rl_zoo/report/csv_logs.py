"""The rows of a monitor file or of `progress.csv`, which a kill may have cut short or a spreadsheet saved again."""

import csv
import io
import itertools
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_zoo.core.console import note
from rl_zoo.core.errors import brief

MONITOR_COLUMNS = ("r", "l", "t")
STEP = "time/total_timesteps"
# In a monitor file's first line: how many episodes a resume found to be gone.
LOST_EPISODES = "lost_episodes"
ADVICE = "Save it as UTF-8 CSV, with commas between cells and plain numbers such as 1234.5."

Row = dict[str, str]


def cell_number(text: str) -> float | None:
    """NaN for an empty cell, and None for one that holds something other than a number."""
    try:
        return float({"true": "1", "false": "0", "": "nan"}.get(text.strip().lower(), text))
    except ValueError:
        return None


def csv_lines(rows: Iterable[Sequence[Any]], ending: str = "\n") -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator=ending).writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")


@dataclass
class CsvLog:
    path: Path
    heading: str = ""
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    # Why some of the file is not in `rows`.
    faults: list[str] = field(default_factory=list)

    def heading_number(self, key: str) -> float | None:
        """A value of the JSON line above the columns. A spreadsheet splits that line and quotes the parts."""
        match = re.search(rf'{key}"*: *(\d+\.?\d*(?:e\+?\d+)?)', self.heading)
        return float(match[1]) if match else None

    def used_columns(self, rows: list[Row]) -> list[str]:
        return [name for name in self.columns if any(row.get(name) for row in rows)]

    def report_loss(self, loss: str) -> None:
        """Tell the user what a resume found missing. What could not be read is kept, as the file is written anew."""
        if not self.faults:
            return note(f"Warning: {loss}")
        copies = (self.path.with_name(f"{self.path.name}.unread{number}") for number in itertools.count(1))
        copy = shutil.copy(self.path, next(path for path in copies if not path.exists()))
        note(f"Warning: {loss} {self.faults[0]} The file as it was is kept as {copy}.")


def _fault(row: Row, cells: list[str], names: list[str], required: Sequence[str]) -> str | None:
    if any(cell.strip() for cell in cells[len(names) :]):
        return f"it has {len(cells)} cells for {len(names)} columns"
    for name in required:
        if not row.get(name) or cell_number(row[name]) is None:
            return f"{name} is {brief(row.get(name, ''), 30)}, which is not a number"
    return None


def read_log(path: Path, required: Sequence[str]) -> CsvLog:
    """A file that is missing or empty has no rows.

    :param required: the columns by which the header is known, in which each row must have a number
    """
    log, names = CsvLog(path), list[str]()
    content = path.read_bytes() if path.exists() else b""
    text = content.decode("utf-8-sig", errors="surrogateescape")
    reader = csv.reader(io.StringIO(text, newline=""))
    try:
        lines = [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        log.faults.append(f"{path}, line {reader.line_num}: {error}.")
        return log
    # A writer ends each row with a line break, so one without may have lost its end.
    open_line = 0 if text.rstrip(" \t").endswith(("\n", "\r")) else reader.line_num
    for number, cells in lines:
        if not names:
            if set(required) <= set(map(str.strip, cells)):
                names = [cell.strip() for cell in cells]
            else:
                log.heading += ",".join(cells) + "\n"
            continue
        row = dict(zip(names, cells, strict=False))
        fault = _fault(row, cells, names, required)
        if number == open_line and (fault or len(cells) < len(names)):
            note(f"{path}, line {number}: the last row is not whole, and is left out.")
        elif fault:
            log.faults.append(f"{path}, line {number}: {fault}.")
        else:
            log.rows.append(row)
            if number == open_line:
                note(f"{path}, line {number}: no line break follows, so the last value may be cut short.")
    if lines and not names:
        log.faults.append(f"{path} has no line that names the columns {','.join(required)}.")
    log.columns = [name for name in dict.fromkeys(names) if name]
    return log


def read_monitor(path: Path) -> CsvLog:
    """With the episodes in the order of their time, however the file has been sorted."""
    log = read_log(path, MONITOR_COLUMNS)
    log.rows.sort(key=lambda row: cell_number(row["t"]) or 0)
    return log
