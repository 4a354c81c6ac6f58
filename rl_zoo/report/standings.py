"""Agents against their baselines, in each set of scenarios: the tables, and the answer in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rl_zoo.config.scoring import AGENT, RANDOM, Objective
from rl_zoo.report import statistics
from rl_zoo.report.tables import Estimate, Table, number_text
from rl_zoo.runs.scores import UNNAMED, Scores


def common_episodes(rows: Sequence[np.ndarray]) -> np.ndarray:
    """A table of the episodes that every row has a value for."""
    table = np.array([row[: min(map(len, rows))] for row in rows])
    return table[:, np.isfinite(table).all(axis=0)]


def set_title(name: str, scores: Scores) -> str:
    return "evaluation" if name == UNNAMED else f"{name} (held out)" if name == scores.test_set else name


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@dataclass(frozen=True)
class Standing:
    """One method against one baseline, in one quantity."""

    eval_set: str
    quantity: str
    baseline: str
    # A row for each run, and a column for each episode.
    own: np.ndarray
    theirs: np.ndarray

    @property
    def difference(self) -> Estimate:
        return statistics.crossed_mean(self.own - self.theirs)

    def outcome(self, sign: int = 1) -> int:
        """1 if the agent is better beyond the interval, -1 if it is worse, and otherwise 0."""
        difference = self.difference
        return sign * ((difference.low > 0) - (difference.high < 0))

    def sentence(self, method: str, sign: int = 1) -> str:
        rival = "random play" if self.baseline == RANDOM else self.baseline
        verb = {1: "beats", 0: "can't be told from", -1: "loses to"}[self.outcome(sign)]
        runs, episodes = self.own.shape
        return (
            f"{method} {verb} {rival}: {self.quantity} {number_text(self.own.mean())} against "
            f"{number_text(self.theirs.mean())}, a difference of {self.difference}, over "
            f"{f'{runs} runs and ' * (runs > 1)}{_count(episodes, 'common episode')}."
        )


def quantities_of(scores: Scores) -> list[str]:
    """Those worth a row: the return, the success rate, and the user's metrics."""
    return [name for name in scores.sets[scores.validation_set][AGENT] if name != "length"]


def standings(runs: Sequence[Scores], eval_set: str, quantity: str) -> list[Standing]:
    """One for each baseline that all the runs have, with random play last."""
    found = []
    for name in sorted(runs[0].sets[eval_set].keys() - {AGENT}, key=lambda name: (name == RANDOM, name)):
        rows = [scores.values(eval_set, quantity, player) for player in (AGENT, name) for scores in runs]
        if (table := common_episodes(rows)).size:
            found.append(Standing(eval_set, quantity, name, table[: len(runs)], table[len(runs) :]))
    return found


def answer(method: str, runs: Sequence[Scores], objective: Objective) -> list[tuple[str, int]]:
    """A sentence for each baseline in the main set, the strongest first, with its outcome."""
    found = standings(runs, runs[0].main_set, objective.name)
    found.sort(key=lambda part: (part.baseline == RANDOM, -objective.sign * part.theirs.mean()))
    return [(part.sentence(method, objective.sign), part.outcome(objective.sign)) for part in found]


# The env, the method, and the scores of its runs.
Entry = tuple[str, str, Sequence[Scores]]


def _cells(entries: Sequence[Entry]) -> Iterator[tuple[list[str], Sequence[Scores], str, str]]:
    for env, method, runs in entries:
        for name in runs[0].sets:
            for quantity in quantities_of(runs[0]):
                yield [env, method, set_title(name, runs[0]), quantity], runs, name, quantity


def baseline_table(entries: Sequence[Entry]) -> Table:
    rows = [
        [*labels, part.baseline, *part.own.shape, float(part.own.mean()), float(part.theirs.mean()), part.difference]
        for labels, runs, name, quantity in _cells(entries)
        for part in standings(runs, name, quantity)
    ]
    header = ["env", "method", "set", "metric", "baseline", "n", "episodes", "agent", "its mean", "difference"]
    caption = "The agent less the baseline, paired by episode, over n runs."
    if any(len(runs) == 1 for *_, runs in entries):
        caption += " One run's interval says nothing of other training seeds."
    interval = statistics.PAIRED_INTERVAL
    return Table("baselines", "Against the baselines", caption, interval, header, rows, statistics.CAUTIONS)


def scenario_table(entries: Sequence[Entry]) -> Table:
    rows = []
    for labels, runs, name, quantity in _cells(entries):
        if (table := common_episodes([scores.values(name, quantity) for scores in runs])).size:
            rows.append([*labels, *table.shape, statistics.crossed_mean(table)])
    header = ["env", "method", "set", "metric", "n", "episodes", "mean"]
    caption = "The mean over n runs and their common episodes."
    interval = statistics.PAIRED_INTERVAL
    return Table("scenarios", "Scenarios and metrics", caption, interval, header, rows, statistics.CAUTIONS)
