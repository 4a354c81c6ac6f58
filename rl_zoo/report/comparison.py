"""From groups of runs to the numbers of a report."""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.config.scoring import QUANTITIES, Objective
from rl_zoo.config.values import number
from rl_zoo.config.yaml_io import read_yaml
from rl_zoo.core.errors import BadValue, ZooError, errors_at
from rl_zoo.report import statistics
from rl_zoo.report.groups import TRAINING_WINDOW, Group
from rl_zoo.report.standings import Entry, baseline_table, common_episodes, quantities_of, scenario_table, set_title
from rl_zoo.report.tables import Table

# Pairs grow with the square of the number of methods.
MAX_PAIRED_METHODS = 8
SOURCES = {"final": "common episodes", "eval": "last evaluation", "train": f"last {TRAINING_WINDOW} training episodes"}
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
        self._common: dict[tuple[str, str], dict[str, np.ndarray]] = {}
        self.sources = {env: self._source(env, score) for env in self.by_env}
        self.scores: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        is_scaled = bool(ranges) or len(self.by_env) > 1
        for env, rivals in self.by_env.items():
            finals = {group.method: self.finals(group, quantity) for group in rivals}
            pooled = np.concatenate(list(finals.values()))
            low, high = ranges[env] if ranges else (pooled.min(), pooled.max()) if len(self.by_env) > 1 else (0, 1)
            for method, values in finals.items():
                lead = values - low if not objective.minimize else (high if is_scaled else 0) - values
                self.scores[method][env] = lead / (high - low) if high > low else np.ones(len(values))
        self.scale = f"Scores are {self.plural}{', negated as less is better' * objective.minimize}"
        if ranges:
            self.scale = f"Scores are scaled on each env by the given range of {self.plural}"
        elif len(self.by_env) > 1:
            self.scale = "Scores are scaled on each env by the worst (0) and best (1) run in this report"
        self.strata = self._aggregated()
        self.iqm = {method: statistics.interquartile_mean(strata) for method, strata in self.strata.items()}

    def _on_common_episodes(self, env: str, quantity: str) -> dict[str, np.ndarray]:
        """For each method, a table of its runs on the episodes that all the env's runs played, if there are any."""
        if (env, quantity) not in self._common:
            groups, tables = self.by_env[env], {}
            scores = [part for group in groups for part in group.scores]
            if all(group.scores for group in groups) and len({(part.seed, part.main_set) for part in scores}) == 1:
                table = common_episodes([part.values(part.main_set, quantity) for part in scores])
                parts = np.split(table, np.cumsum([len(group.runs) for group in groups])[:-1])
                tables = {group.method: part for group, part in zip(groups, parts, strict=True) if part.size}
            self._common[env, quantity] = tables
        return self._common[env, quantity]

    def _has(self, group: Group, source: str, quantity: str) -> bool:
        if source == "final":
            return group.method in self._on_common_episodes(group.env, quantity)
        return group.has(f"{source}/{quantity}")

    def finals(self, group: Group, quantity: str) -> np.ndarray:
        """The final score of each of a group's runs."""
        if self.sources[group.env] == "final":
            return np.asarray(self._on_common_episodes(group.env, quantity)[group.method].mean(axis=1))
        return group.final(f"{self.sources[group.env]}/{quantity}")

    def origin(self, group: Group) -> str:
        """What its final scores come from, in words."""
        if (source := self.sources[group.env]) != "final":
            return SOURCES[source]
        scores, count = group.scores[0], self._on_common_episodes(group.env, self.quantity)[group.method].shape[1]
        model = "" if scores.model == group.runs[0].run.final_model.name else f", {scores.model}"
        return (
            f"{count} {SOURCES[source]}{f' of {set_title(scores.main_set, scores)}' if scores.main_set else ''}{model}"
        )

    def _source(self, env: str, score: str | None) -> str:
        for source in [score] if score else SOURCES:
            if all(self._has(group, source, self.quantity) for group in self.by_env[env]):
                if score is None and source != "final" and any(run.scores for g in self.by_env[env] for run in g.runs):
                    self.notes.append(
                        f"The runs on {env} share no common episodes, so each is scored on its own. "
                        "To score them alike: rl-zoo evaluate FOLDER --save"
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
        for group in self.groups:
            if self._has(group, self.sources[group.env], quantity):
                estimate = estimator(self.finals(group, quantity))
                if quantity == "success":
                    estimate = estimate._replace(low=max(estimate.low, 0.0), high=min(estimate.high, 1.0))
                rows.append([group.env, group.method, self.origin(group), len(group.runs), estimate])
        caption = f"The {average} over n runs of each run's final {quantity}."
        if 1 < (fewest := min((row[3] for row in rows if row[3] > 1), default=0)) < 20:
            share = statistics.unseen_share(fewest)
            caption += (
                f" No interval allows for a failure that no run showed: {fewest} runs can miss one of {share:.0%}."
            )
        header = ["env", "method", "from", "n", average]
        return Table(name, title, caption, interval, header, rows, statistics.CAUTIONS)

    @property
    def entries(self) -> list[Entry]:
        """The groups that were scored on common episodes."""
        return [(group.env, group.method, group.scores) for group in self.groups if group.scores]

    def final_scores(self) -> Table:
        return self._means("final_scores", "Final scores", self.quantity)

    def _improvement(self) -> Table:
        ranked = sorted(self.iqm, key=lambda method: -self.iqm[method].value)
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
        return Table("iqm", "Interquartile mean", caption, statistics.IQM_INTERVAL, header, rows, statistics.CAUTIONS)

    def tables(self) -> list[Table]:
        success = self._means("success_rate", "Success rate", "success")
        tables = [self.final_scores(), success, self._interquartile_means(), self._improvement()]
        tables.append(baseline_table(self.entries))
        if any(len(runs[0].sets) > 1 or quantities_of(runs[0])[-1] not in QUANTITIES for *_, runs in self.entries):
            tables.append(scenario_table(self.entries))
        return [table for table in tables if table.rows]
