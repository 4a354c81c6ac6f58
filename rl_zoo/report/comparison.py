"""From groups of runs to the numbers of a report."""

import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np

from rl_zoo.config.values import number
from rl_zoo.config.yaml_io import read_yaml
from rl_zoo.core.errors import BadValue, ZooError, errors_at
from rl_zoo.report import statistics
from rl_zoo.report.groups import TRAINING_WINDOW, Group
from rl_zoo.report.tables import Estimate, Table

# Pairs grow with the square of the number of methods.
MAX_PAIRED_METHODS = 8
SOURCES = {"eval": "last evaluation", "train": f"last {TRAINING_WINDOW} training episodes"}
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
    """:param score: `eval` or `train`; by default evaluations, on each env where every run has them"""

    def __init__(
        self, groups: list[Group], score: str | None, ranges: Ranges | None, quantity: str, median: bool
    ) -> None:
        self.groups, self.quantity, self.median = groups, quantity, median
        self.by_env: dict[str, list[Group]] = defaultdict(list)
        for group in groups:
            self.by_env[group.env].append(group)
        self.methods = sorted({group.method for group in groups})
        self.sources = {env: self._source(env, score) for env in self.by_env}
        self.notes: list[str] = []
        self.scores: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for env, rivals in self.by_env.items():
            finals = {group.method: group.final(f"{self.sources[env]}/{quantity}") for group in rivals}
            pooled = np.concatenate(list(finals.values()))
            low, high = ranges[env] if ranges else (pooled.min(), pooled.max()) if len(self.by_env) > 1 else (0, 1)
            for method, values in finals.items():
                self.scores[method][env] = (values - low) / (high - low) if high > low else np.ones(len(values))
        self.scale = f"Scores are {_PLURALS[quantity]}"
        if ranges:
            self.scale = f"Scores are scaled on each env by the given range of {_PLURALS[quantity]}"
        elif len(self.by_env) > 1:
            self.scale = "Scores are scaled on each env by the worst (0) and best (1) run in this report"
        self.strata = self._aggregated()
        self.iqm = {method: statistics.interquartile_mean(strata) for method, strata in self.strata.items()}

    def _source(self, env: str, score: str | None) -> str:
        for source in [score] if score else SOURCES:
            if all(group.has(f"{source}/{self.quantity}") for group in self.by_env[env]):
                return source
        wanted = {"eval": "evaluations", "train": "training episodes", None: "the same kind of score"}[score]
        if self.quantity != "return":
            raise ZooError(f"Not every run on {env} has logged {_PLURALS[self.quantity]}. Change -k or --score.")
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
        average, estimator, interval = "mean", statistics.mean, statistics.T_INTERVAL
        if self.median:
            average, estimator, interval = "median", statistics.median, statistics.BOOTSTRAP_INTERVAL
        rows = []
        for group in self.groups:
            source = self.sources[group.env]
            if group.has(metric := f"{source}/{quantity}"):
                estimate = estimator(group.final(metric))
                estimate = Estimate(*np.clip(estimate, 0, 1)) if quantity == "success" else estimate
                rows.append([group.env, group.method, SOURCES[source], len(group.runs), estimate])
        caption = f"The {average} over n runs of each run's final {quantity}."
        return Table(name, title, caption, interval, ["env", "method", "from", "n", average], rows)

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
        return Table("improvement", "Probability of improvement", caption, statistics.BOOTSTRAP_INTERVAL, header, rows)

    def _interquartile_means(self) -> Table:
        rows = [[method, len(self.envs), sum(map(len, self.strata[method])), iqm] for method, iqm in self.iqm.items()]
        caption = f"The mean of the middle half of all n runs, on {', '.join(self.envs)}. {self.scale}."
        header = ["method", "envs", "n", "IQM"]
        return Table("iqm", "Interquartile mean", caption, statistics.BOOTSTRAP_INTERVAL, header, rows)

    def tables(self) -> list[Table]:
        success = self._means("success_rate", "Success rate", "success")
        tables = [self.final_scores(), success, self._interquartile_means(), self._improvement()]
        return [table for table in tables if table.rows]
