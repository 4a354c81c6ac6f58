"""The record of population-based training: `population.json`, and the table and figure made from it."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from rl_zoo.config.settings import Settings
from rl_zoo.core import files
from rl_zoo.core.errors import ZooError
from rl_zoo.population.mutation import Point
from rl_zoo.report.tables import csv_text
from rl_zoo.runs.run_dir import RunDir, check_format
from rl_zoo.search.space import Space, current_value

LINEAGE_FORMAT = 1
_RECORD = "population.json"


@dataclass
class Round:
    """Each list has an entry per member. A round is recorded when it begins, and again with its results."""

    parents: list[int]
    points: list[Point]
    # The step that each member trains to.
    until: int
    # None for a member that failed.
    scores: list[float | None] = field(default_factory=list)
    # The steps of all the members and the training time, since the start.
    steps: int = 0
    seconds: float = 0.0
    best: int = 0
    # The best member on episodes that played no part in choosing it.
    evaluation: dict[str, Any] = field(default_factory=dict)


def settings_at(space: Space, point: Point) -> Settings:
    return {part.key: part.value(point[part.key]) for part in space if point[part.key] is not None}


@dataclass
class Lineage:
    # A member's steps per round, and the keys that flags fixed. Both outlast the command that set them.
    interval: int
    pins: list[str]
    rounds: list[Round] = field(default_factory=list)

    @classmethod
    def read(cls, run: RunDir) -> "Lineage | None":
        path = run.path / _RECORD
        if not path.exists():
            return None
        try:
            data = json.loads(path.read_bytes())
            check_format(path, data["format"], LINEAGE_FORMAT)
            return cls(data["interval"], data["pins"], [Round(**entry) for entry in data["rounds"]])
        except (ValueError, KeyError, TypeError):
            raise ZooError(f"{path} is damaged. Restore it, or start a new run from a member with -i.") from None

    def write(self, run: RunDir) -> None:
        files.write_json(run.path / _RECORD, {"format": LINEAGE_FORMAT, **dataclasses.asdict(self)})

    @property
    def scored(self) -> list[Round]:
        return [entry for entry in self.rounds if entry.scores]

    def ancestors(self) -> list[int]:
        """The member in each round that the last round's best descends from."""
        line = [self.scored[-1].best]
        for entry in reversed(self.scored[1:]):
            line.append(entry.parents[line[-1]])
        return line[::-1]

    def write_table(self, run: RunDir, space: Space) -> None:
        config, rows = run.config(), []
        own = {part.key: current_value(config, part.key) for part in space}
        for number, (entry, ancestor) in enumerate(zip(self.scored, self.ancestors(), strict=True), 1):
            for member, (parent, score) in enumerate(zip(entry.parents, entry.scores, strict=True)):
                settings = {**own, **settings_at(space, entry.points[member])}
                rows.append([number, entry.steps, member, parent, score, member == ancestor, *settings.values()])
        header = ["round", "total_steps", "member", "parent", "score", "leads_to_best", *own]
        files.write_text(run.path / "lineage.csv", csv_text(header, rows))

    def draw(self, run: RunDir, title: str) -> None:
        from matplotlib.figure import Figure

        from rl_zoo.report.plots import style

        figure, rounds = Figure((7, 4), layout="constrained"), self.scored
        axes, steps = figure.add_subplot(), [entry.steps for entry in rounds]
        scores = [[float("nan") if score is None else score for score in entry.scores] for entry in rounds]
        line = [row[member] for row, member in zip(scores, self.ancestors(), strict=True)]
        axes.plot(steps, line, color="#DDDDDD", linewidth=9, label="the best member's ancestors")
        for member in range(len(scores[0])):
            colour = style.colour(member)
            axes.plot(steps, [row[member] for row in scores], "o", color=colour, markersize=4)
            for index in range(1, len(rounds)):
                parent = rounds[index].parents[member]
                ends = scores[index - 1][parent], scores[index][member]
                axes.plot(steps[index - 1 : index + 1], ends, "-" if parent == member else ":", color=colour)
        axes.plot([], [], ":", color="black", label="a copy, with changed settings")
        axes.legend(frameon=False)
        style.label_axes(axes, title, "steps", "each member's return")
        style.save_figure(figure, run.path / "lineage.png")
