"""Tables as CSV, Markdown and LaTeX, in which a user's text stays text."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rl_zoo.report.csv_logs import csv_lines

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}


def _digits(size: float) -> int:
    return 1 if size >= 100 else 2 if size >= 2 else 3 if size >= 0.01 or not size > 0 else 2 - int(math.log10(size))


def number_text(value: float) -> str:
    return f"{value:.{_digits(abs(value))}f}"


class Estimate(NamedTuple):
    """A value with its interval, which is NaN where there are too few runs for one."""

    value: float
    low: float = math.nan
    high: float = math.nan
    # A few words on why the interval may not hold its level.
    caution: str = ""

    def within(self, low: float, high: float) -> "Estimate":
        """With the interval cut to the values that are possible, unless the value itself belies them."""
        if math.isnan(self.low) or not low <= self.value <= high:
            return self
        return self._replace(low=float(max(self.low, low)), high=float(min(self.high, high)))

    def __str__(self) -> str:
        digits = _digits(max((abs(part) for part in self[:3] if not math.isnan(part)), default=0))
        interval = "" if math.isnan(self.low) else f" [{self.low:.{digits}f}, {self.high:.{digits}f}]"
        return f"{self.value:.{digits}f}{interval}{f' ({self.caution})' if self.caution else ''}"


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would take some text for a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    return spreadsheet_text(value) if isinstance(value, str) else value


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return csv_lines(list(map(_csv_cell, row)) for row in (header, *rows)).decode(errors="surrogateescape")


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>&$~!]|\](?=[(\[]))", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


@dataclass(frozen=True)
class Table:
    """Rows of text and numbers, each ending in an Estimate."""

    name: str
    title: str
    caption: str
    interval: str
    header: list[str]
    rows: list[list[Any]]
    # What each caution means.
    cautions: Mapping[str, str] = field(default_factory=dict)

    @property
    def note(self) -> str:
        used = {row[-1].caution for row in self.rows}
        meanings = "".join(f" {name.capitalize()}: {text}." for name, text in self.cautions.items() if name in used)
        lacking = "; a single run has none" if any(math.isnan(row[-1].low) for row in self.rows) else ""
        return f"{self.caption} In brackets: {self.interval}{lacking}.{meanings}"

    @property
    def cells(self) -> list[list[str]]:
        return [[number_text(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in self.rows]

    def flat(self) -> tuple[list[str], list[list[Any]]]:
        """The header and the rows, with a column for each part of the estimate."""
        return [*self.header, "low", "high", "caution"], [[*row[:-1], *row[-1]] for row in self.rows]

    def as_csv(self) -> str:
        rows = [[*row[:-1], *map(float, row[-1][:3]), self.interval, row[-1].caution] for row in self.rows]
        return csv_text([*self.header, "low", "high", "interval", "caution"], rows)

    def as_markdown(self) -> str:
        lines = [list(map(_markdown, row)) for row in (self.header, *self.cells)]
        lines.insert(1, ["---"] * len(self.header))
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{_markdown(self.note)}\n"

    def as_latex(self) -> str:
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.cells))
        columns = "".join("l" if isinstance(cell, str) else "r" for cell in self.rows[0])
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
        caption = rf"\caption{{{_latex(f'{self.title}. {self.note}')}}}"
        return "\n".join([r"\begin{table}", r"\centering", caption, *tabular, r"\end{table}", ""])
