"""Agents against their baselines, in each set of scenarios: the tables, and the answer in words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rl_zoo.config.return_ranges import Range
from rl_zoo.config.scoring import AGENT, RANDOM, Objective
from rl_zoo.report import statistics
from rl_zoo.report.tables import Estimate, Table, number_text
from rl_zoo.runs.scores import UNNAMED, Scores


def set_title(name: str, scores: Scores) -> str:
    return "evaluation" if name == UNNAMED else f"{name} (held out)" if name == scores.test_set else name


def possible_range(runs: Sequence[Scores], eval_set: str, quantity: str) -> Range:
    lows, highs = zip(*(scores.range_of(eval_set, quantity) for scores in runs), strict=True)
    return min(lows), max(highs)


def values_of(runs: Sequence[Scores], eval_set: str, quantity: str) -> list[np.ndarray]:
    """Each run's value in each of its episodes. Empty unless every run has some."""
    rows = [scores.values(eval_set, quantity) for scores in runs]
    return rows if all(np.isfinite(row).any() for row in rows) else []


def mean_of(runs: Sequence[Scores], eval_set: str, quantity: str) -> Estimate:
    """A method's mean, with the one interval that it has wherever it is shown."""
    return statistics.crossed_mean(values_of(runs, eval_set, quantity)).within(
        *possible_range(runs, eval_set, quantity)
    )


def count_episodes(runs: Sequence[Scores], eval_set: str, rows: Sequence[np.ndarray]) -> int:
    """Those on which an interval rests."""
    return 1 if eval_set in runs[0].one_episode else statistics.common_episodes(rows).shape[1]


@dataclass(frozen=True)
class Standing:
    """One method against one baseline, in one quantity."""

    runs: Sequence[Scores]
    eval_set: str
    quantity: str
    baseline: str
    # For each run, a value for each episode that both played.
    own: Sequence[np.ndarray]
    theirs: Sequence[np.ndarray]

    @property
    def own_mean(self) -> float:
        return float(statistics.run_means(self.own).mean())

    @property
    def their_mean(self) -> float:
        return float(statistics.run_means(self.theirs).mean())

    @property
    def episodes(self) -> int:
        return count_episodes(self.runs, self.eval_set, self.own)

    @property
    def difference(self) -> Estimate:
        leads = [own - theirs for own, theirs in zip(self.own, self.theirs, strict=True)]
        if len(leads) > 1:
            estimate = statistics.crossed_mean(leads)
        elif self.episodes > 1 or np.ptp(leads[0]):
            # On one episode, that is the spread of a baseline that acts at random.
            estimate = statistics.mean(leads[0])._replace(caution="")
        else:
            estimate = Estimate(float(leads[0].mean()))
        low, high = possible_range(self.runs, self.eval_set, self.quantity)
        return estimate.within(low - high, high - low)

    def outcome(self, sign: int = 1) -> int:
        """1 if the agent is better beyond the interval, -1 if it is worse, and otherwise 0."""
        difference = self.difference
        return sign * ((difference.low > 0) - (difference.high < 0))

    @property
    def is_behind(self) -> bool:
        """Beyond the interval, where there is one."""
        return self.difference.value < 0 and not self.difference.high >= 0

    def share_won(self, sign: int = 1) -> float:
        """Of the episodes of all the runs. A tie is not won."""
        return float(
            np.mean([np.mean(sign * (own - theirs) > 0) for own, theirs in zip(self.own, self.theirs, strict=True)])
        )

    def verdict(self, method: str, sign: int = 1) -> str:
        rival, difference = "random play" if self.baseline == RANDOM else self.baseline, self.difference
        verb = {1: "beats", 0: "can't be told from", -1: "loses to"}[self.outcome(sign)]
        if math.isnan(difference.low):
            verb = {1: "is ahead of", 0: "ties with", -1: "is behind"}[int(np.sign(sign * difference.value))]
        return f"{method} {verb} {rival}"

    def sentence(self, method: str, sign: int = 1) -> str:
        runs = f"{len(self.runs)} runs and " * (len(self.runs) > 1)
        return (
            f"{self.verdict(method, sign)}: {self.quantity} {number_text(self.own_mean)} against "
            f"{number_text(self.their_mean)}, a difference of {self.difference}, over "
            f"{runs}{self.runs[0].count_text(self.eval_set, self.episodes)}."
        )


def quantities_of(scores: Scores) -> list[str]:
    """Those worth a row: the return, the success rate, and the user's metrics."""
    return [name for name in scores.sets[scores.validation_set][AGENT] if name != "length"]


def standings(runs: Sequence[Scores], eval_set: str, quantity: str) -> list[Standing]:
    """One for each baseline that all the runs have, with random play last."""
    found = []
    for name in sorted(runs[0].sets[eval_set].keys() - {AGENT}, key=lambda name: (name == RANDOM, name)):
        pairs = [[scores.values(eval_set, quantity, player) for player in (AGENT, name)] for scores in runs]
        tables = list(map(statistics.common_episodes, pairs))
        if all(table.size for table in tables):
            own, theirs = zip(*tables, strict=True)
            found.append(Standing(runs, eval_set, quantity, name, own, theirs))
    return found


def rivals_of(runs: Sequence[Scores], objective: Objective) -> list[Standing]:
    """Against each baseline in the main set, the strongest first."""
    found = standings(runs, runs[0].main_set, objective.name)
    return sorted(found, key=lambda part: (part.baseline == RANDOM, -objective.sign * part.their_mean))


def answer(method: str, runs: Sequence[Scores], objective: Objective) -> list[tuple[str, int]]:
    """A sentence for each baseline in the main set, the strongest first, with its outcome."""
    return [(x.sentence(method, objective.sign), x.outcome(objective.sign)) for x in rivals_of(runs, objective)]


# The env, the method, and the scores of its runs.
Entry = tuple[str, str, Sequence[Scores]]


def _cells(entries: Sequence[Entry]) -> Iterator[tuple[list[str], Sequence[Scores], str, str]]:
    for env, method, runs in entries:
        for name in runs[0].sets:
            for quantity in quantities_of(runs[0]):
                yield [env, method, set_title(name, runs[0]), quantity], runs, name, quantity


def baseline_table(entries: Sequence[Entry]) -> Table:
    rows = [
        [*labels, part.baseline, len(runs), part.episodes, part.own_mean, part.their_mean, part.difference]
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
        if values := values_of(runs, name, quantity):
            rows.append([*labels, len(runs), count_episodes(runs, name, values), mean_of(runs, name, quantity)])
    header = ["env", "method", "set", "metric", "n", "episodes", "mean"]
    caption = "The mean over n runs and their common episodes."
    interval = statistics.PAIRED_INTERVAL
    return Table("scenarios", "Scenarios and metrics", caption, interval, header, rows, statistics.CAUTIONS)
