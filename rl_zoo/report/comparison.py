"""From groups of runs to the numbers of a report."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.config.limits import Limit, total_excess
from rl_zoo.config.return_ranges import Range
from rl_zoo.config.scoring import QUANTITIES, Objective
from rl_zoo.config.values import number
from rl_zoo.config.yaml_io import read_yaml
from rl_zoo.core.console import command
from rl_zoo.core.errors import BadValue, ZooError, errors_at
from rl_zoo.report import statistics
from rl_zoo.report.groups import Group
from rl_zoo.report.limits import limit_table
from rl_zoo.report.run_logs import LAST_EVALUATION, LAST_TRAINING
from rl_zoo.report.standings import (
    Entry,
    baseline_table,
    count_episodes,
    possible_range,
    quantities_of,
    scenario_table,
    set_title,
    values_of,
)
from rl_zoo.report.tables import Estimate, Table

# Pairs grow with the square of the number of methods.
MAX_PAIRED_METHODS = 8
SOURCES = {"final": "common episodes", "eval": LAST_EVALUATION, "train": LAST_TRAINING}
_PLURALS = {"return": "returns", "success": "success rates", "length": "episode lengths"}

Ranges = dict[str, tuple[float, float]]


def read_ranges(path: Path, envs: list[str]) -> Ranges:
    """A file of lines like `CartPole-v1: [22, 500]`: the returns that count as 0 and as 1."""
    document = read_yaml(path)
    data = document.data if isinstance(document.data, dict) else {}
    keys, ranges = {str(key).lower().replace("/", "-"): key for key in data}, {}
    for env in envs:
        key = keys.get(env.lower())
        with errors_at(f"{document.place(key)}: {env}"):
            if not isinstance(data.get(key), list) or len(data[key]) != 2:
                raise BadValue(f"it needs a line such as '{env}: [0, 500]', the returns that count as 0 and as 1.")
            low, high = map(number(), data[key])
            if low >= high:
                raise BadValue("the first return must be below the second.")
        ranges[env] = low, high
    return ranges


class Comparison:
    """:param score: one of SOURCES; by default, on each env, the first that every run has"""

    def __init__(
        self, groups: list[Group], score: str | None, ranges: Ranges | None, objective: Objective, median: bool
    ) -> None:
        self.groups, self.objective, self.median = groups, objective, median
        self.quantity = quantity = objective.name
        self.plural = _PLURALS.get(quantity, f"values of {quantity}")
        self.by_env: dict[str, list[Group]] = defaultdict(list)
        for group in groups:
            self.by_env[group.env].append(group)
        self.methods = sorted({group.method for group in groups})
        self.notes: list[str] = []
        self.sources = {env: self._source(env, score) for env in self.by_env}
        # By method and env, on one scale: a row for each run, a column for each shared episode, and the possible range.
        self._scaled: dict[str, dict[str, tuple[np.ndarray, Range]]] = defaultdict(dict)
        for env in self.by_env:
            self._scale(env, ranges[env] if ranges else None)
        self.scores = {
            method: {env: table.mean(axis=1) for env, (table, _) in by_env.items()}
            for method, by_env in self._scaled.items()
        }
        self.scale = f"Scores are {self.plural}{', negated as less is better' * objective.minimize}"
        if ranges:
            self.scale = f"Scores are scaled on each env by the given range of {self.plural}"
        elif len(self.by_env) > 1:
            self.scale = "Scores are scaled on each env by the worst (0) and best (1) run in this report"
        self.strata = self._aggregated()
        self.iqm = {method: self._interquartile_mean(method) for method in self.strata}

    def _scale(self, env: str, given: Range | None) -> None:
        """Methods are ranked on the episodes that they all played, as those of one may be harder than another's."""
        groups = self.by_env[env]
        rows = [row for group in groups for row in self._values(group, self.quantity)]
        table = statistics.common_episodes(rows)
        if not table.size:
            table = statistics.run_means(rows)[:, None]
        elif table.shape[1] < max(map(len, rows)):
            self.notes.append(f"The runs on {env} are ranked on the {table.shape[1]} episodes that they all played.")
        means, is_scaled = table.mean(axis=1), given is not None or len(self.by_env) > 1
        low, high = given or ((means.min(), means.max()) if is_scaled else (0, 1))

        def scaled(values: np.ndarray) -> np.ndarray:
            lead = values - low if not self.objective.minimize else (high if is_scaled else 0) - values
            return np.asarray(lead / (high - low) if high > low else np.ones_like(values))

        parts = np.split(table, np.cumsum([len(group.runs) for group in groups])[:-1])
        for group, part in zip(groups, parts, strict=True):
            least, most = sorted(scaled(np.array(self._range(group, self.quantity), float)))
            self._scaled[group.method][env] = scaled(part), (least, most)

    def _interquartile_mean(self, method: str) -> Estimate:
        tables, ranges = zip(*(self._scaled[method][env] for env in self.envs), strict=True)
        shares = np.array(list(map(len, tables))) / sum(map(len, tables))
        margins = [statistics.episode_margins(share * table) for share, table in zip(shares, tables, strict=True)]
        estimate = statistics.widened(statistics.interquartile_mean(self.strata[method]), *margins)
        return estimate.within(min(low for low, _ in ranges), max(high for _, high in ranges))

    def _has(self, group: Group, source: str, quantity: str) -> bool:
        if source != "final":
            return group.has(f"{source}/{quantity}")
        kinds = {(part.seed, part.main_set) for rival in self.by_env[group.env] for part in rival.scores}
        return len(kinds) == 1 and bool(group.scores and values_of(group.scores, group.scores[0].main_set, quantity))

    def _values(self, group: Group, quantity: str) -> list[np.ndarray]:
        """For each run, its value in each common episode, or else its one last value."""
        if (source := self.sources[group.env]) == "final":
            return values_of(group.scores, group.scores[0].main_set, quantity)
        return list(group.final(f"{source}/{quantity}")[:, None])

    def _range(self, group: Group, quantity: str) -> Range:
        if (source := self.sources[group.env]) == "final":
            return possible_range(group.scores, group.scores[0].main_set, quantity)
        return group.range_of(f"{source}/{quantity}")

    def finals(self, group: Group, quantity: str) -> np.ndarray:
        """The final score of each of a group's runs."""
        return statistics.run_means(self._values(group, quantity))

    def origin(self, group: Group) -> str:
        """What its final scores come from, in words."""
        if (source := self.sources[group.env]) != "final":
            return SOURCES[source]
        scores, name = group.scores[0], group.scores[0].main_set
        count = count_episodes(group.scores, name, self._values(group, self.quantity))
        model = "" if scores.model == group.runs[0].run.final_model.name else f", {scores.model}"
        return f"{scores.count_text(name, count)}{f' of {set_title(name, scores)}' if name else ''}{model}"

    def _source(self, env: str, score: str | None) -> str:
        for source in [score] if score else SOURCES:
            if all(self._has(group, source, self.quantity) for group in self.by_env[env]):
                if score is None and source != "final" and any(run.scores for g in self.by_env[env] for run in g.runs):
                    folder = os.path.commonpath([run.run.path.absolute() for g in self.by_env[env] for run in g.runs])
                    self.notes.append(
                        f"The runs on {env} share no common episodes, so each is scored on its own. "
                        f"To score them alike: {command('evaluate', os.path.relpath(folder), '--save')}"
                    )
                return source
        wanted = {"final": "common episodes", "eval": "evaluations", "train": "training episodes"}.get(
            score or "", "the same kind of score"
        )
        if self.quantity != "return":
            raise ZooError(f"Not every run on {env} has logged {self.plural}. Change -k or --score.")
        raise ZooError(f"Not every run on {env} has {wanted}. Change --score, or report those runs apart.")

    def _aggregated(self) -> dict[str, list[np.ndarray]]:
        """Only methods that ran on the same envs can be compared in one number."""
        covered = [sorted(scores) for scores in self.scores.values()]
        self.envs = max(covered, key=len)
        whole = [method for method in self.methods if set(self.envs) <= self.scores[method].keys()]
        for method in sorted(set(self.methods) - set(whole)):
            missing = ", ".join(sorted(set(self.envs) - self.scores[method].keys()))
            self.notes.append(f"{method} is left out of the aggregates: it has no run on {missing}.")
        return {method: [self.scores[method][env] for env in self.envs] for method in whole}

    def _means(self, name: str, title: str, quantity: str) -> Table:
        average, estimator, interval = "mean", statistics.mean, statistics.MEAN_INTERVAL
        if self.median:
            average, estimator, interval = "median", statistics.median, statistics.MEDIAN_INTERVAL
        rows: list[list[Any]] = []
        has_limits = any(group.limits for group in self.groups)
        for group in [x for env in self.by_env for x in self.ranked(env)] if has_limits else self.groups:
            if self._has(group, self.sources[group.env], quantity):
                estimate = self.mean(group, quantity, estimator)
                rows.append([group.env, group.method, self.origin(group), len(group.runs), estimate])
        caption = f"The {average} over n runs of each run's final {quantity}."
        if 1 < (fewest := min((row[3] for row in rows if row[3] > 1), default=0)) < 20:
            share = statistics.unseen_share(fewest)
            caption += (
                f" No interval allows for a failure that no run showed: {fewest} runs can miss one of {share:.0%}."
            )
        header = ["env", "method", "from", "n", average]
        return Table(name, title, caption, self._covering(interval), header, rows, statistics.CAUTIONS)

    def _covering(self, interval: str) -> str:
        return interval + statistics.WITH_EPISODES * ("final" in self.sources.values())

    @property
    def entries(self) -> list[Entry]:
        """The groups that were scored on common episodes."""
        return [(group.env, group.method, group.scores) for group in self.groups if group.scores]

    def limits_of(self, group: Group) -> list[Limit]:
        """Its own. A method that has none is held to those of the others on its env, where they agree."""
        others = {tuple(rival.limits) for rival in self.by_env[group.env] if rival.limits}
        shared = list(others.pop()) if len(others) == 1 else []
        source = self.sources[group.env]
        return group.limits or [limit for limit in shared if self._has(group, source, limit.name)]

    def excess(self, group: Group) -> float:
        def mean(name: str) -> float:
            return float(self.finals(group, name).mean()) if self._has(group, self.sources[group.env], name) else np.nan

        return total_excess(self.limits_of(group), mean)

    def ranked(self, env: str) -> list[Group]:
        """The best first: by the limits that they keep, and then by their score."""
        sign = self.objective.sign
        return sorted(self.by_env[env], key=lambda x: (self.excess(x), -sign * self.finals(x, self.quantity).mean()))

    def mean(
        self, group: Group, quantity: str, estimator: Callable[[np.ndarray], Estimate] = statistics.mean
    ) -> Estimate:
        margins = statistics.episode_margins(self._values(group, quantity))
        return statistics.widened(estimator(self.finals(group, quantity)), margins).within(
            *self._range(group, quantity)
        )

    def final_scores(self) -> Table:
        return self._means("final_scores", "Final scores", self.quantity)

    def _improvement(self) -> Table:
        excess = {method: sum(self.excess(x) for x in self.groups if x.method == method) for method in self.iqm}
        ranked = sorted(self.iqm, key=lambda method: (excess[method], -self.iqm[method].value))
        rows = []
        for first, second in itertools.combinations(ranked[:MAX_PAIRED_METHODS], 2):
            x, y = self.strata[first], self.strata[second]
            chance = statistics.probability_of_improvement(x, y)
            rows.append([first, second, len(self.envs), sum(map(len, x)), sum(map(len, y)), chance])
        caption = "The chance that a run of X beats a run of Y on a random env, with ties as half; n counts runs."
        caption += f" Only the {MAX_PAIRED_METHODS} best methods are paired." * (len(ranked) > MAX_PAIRED_METHODS)
        header = ["X", "Y", "envs", "n of X", "n of Y", "probability"]
        return Table("improvement", "Probability of improvement", caption, statistics.CHANCE_INTERVAL, header, rows)

    def _interquartile_means(self) -> Table:
        rows = [[method, len(self.envs), sum(map(len, self.strata[method])), iqm] for method, iqm in self.iqm.items()]
        caption = f"The mean of the middle half of all n runs, on {', '.join(self.envs)}. {self.scale}."
        header = ["method", "envs", "n", "IQM"]
        return Table(
            "iqm",
            "Interquartile mean",
            caption,
            self._covering(statistics.IQM_INTERVAL),
            header,
            rows,
            statistics.CAUTIONS,
        )

    def tables(self) -> list[Table]:
        success = self._means("success_rate", "Success rate", "success")
        tables = [self.final_scores(), success, self._interquartile_means(), self._improvement()]
        tables.append(baseline_table(self.entries))
        tables.append(limit_table([((x.env, x.method, x.scores), self.limits_of(x)) for x in self.groups if x.scores]))
        if any(len(runs[0].sets) > 1 or quantities_of(runs[0])[-1] not in QUANTITIES for *_, runs in self.entries):
            tables.append(scenario_table(self.entries))
        return [table for table in tables if table.rows]
