"""What one trial does in its process: train its seeds, and give up early if the pruner says so."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from rl_zoo.config.limits import total_excess
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scoring import Objective
from rl_zoo.core.errors import ZooError
from rl_zoo.jobs.runs import finish_run
from rl_zoo.report.run_logs import evaluations
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores

_PRUNED = "the trial was pruned at evaluation "


def scores(run: RunDir, objective: Objective) -> list[float]:
    """The objective at each of the run's evaluations."""
    series = evaluations(run).get(f"eval/{objective.name}")
    if series is None:
        key = "is_success" if objective.name == "success" else objective.name
        raise ZooError(f"--objective {objective.name} needs an env that puts `{key}` in the info of each last step.")
    return list(series.values.tolist())


def final_score(run: RunDir, objective: Objective) -> float:
    """On the episodes that all the trials share. A study of format 1 has none, and takes the last evaluation."""
    last, common = scores(run, objective)[-1], Scores.read(run)
    if common is None:
        return last
    values = common.values(common.validation_set, objective.name)
    # An env may report only its successes.
    return float(np.nanmean(values)) if len(values) else 0.0


def final_means(run: RunDir) -> dict[str, float]:
    """The return, the length and each metric, as `final_score` gives them."""
    names = [name.removeprefix("eval/") for name in evaluations(run) if name.startswith("eval/")]
    return {name: final_score(run, Objective(name)) for name in names}


def score_run(config: RunConfig, run: RunDir, objective: Objective) -> tuple[float, dict[str, float]]:
    finish_run(config, run)
    return final_score(run, objective), final_means(run)


def pooled(means: Sequence[dict[str, float]], config: RunConfig) -> tuple[dict[str, float], float]:
    """The means over several seeds, and how far they are from keeping the limits."""
    joined = {name: float(np.mean([part.get(name, np.nan) for part in means])) for name in means[0]}
    excess = min(total_excess(config.limits, lambda name: joined.get(name, np.nan)), 1e30)
    return {name: mean for name, mean in joined.items() if np.isfinite(mean)}, excess


@dataclass(frozen=True)
class TrialResult:
    # The final score of each seed; empty if the trial was pruned.
    scores: list[float]
    curve: list[float]
    # What the pruner wants kept for its later decisions.
    pruner_notes: dict[str, Any]
    seconds: float
    metrics: dict[str, float]
    excess: float


@dataclass(frozen=True)
class Trial:
    """The pruner judges the first seed by the trials that had ended when this one began, so it needs no database."""

    config: RunConfig
    runs: dict[int, RunDir]
    objective: Objective
    pruner: BasePruner
    history: list[FrozenTrial]

    def _judge(self, curve: list[float]) -> tuple[bool, dict[str, Any]]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            direction=self.objective.direction, pruner=self.pruner, sampler=optuna.samplers.RandomSampler()
        )
        study.add_trials(self.history)
        trial, is_pruned = study.ask(), False
        for step, value in enumerate(curve, 1):
            trial.report(value, step)
            is_pruned = trial.should_prune()
        return is_pruned, study.get_trials(deepcopy=False)[-1].system_attrs

    def __call__(self) -> TrialResult:
        (seed, first), *others = self.runs.items()

        def hook(*_: object) -> str | None:
            curve = scores(first, self.objective)
            return f"{_PRUNED}{len(curve)}" if self._judge(curve)[0] else None

        record = finish_run(dataclasses.replace(self.config, seed=seed), first, hook)
        curve, final = scores(first, self.objective), []
        means = [final_means(first)]
        if not str(record["reason"]).startswith(_PRUNED):
            final = [final_score(first, self.objective)]
            results = [score_run(dataclasses.replace(self.config, seed=s), run, self.objective) for s, run in others]
            final, means = [*final, *(score for score, _ in results)], [*means, *(part for _, part in results)]
        else:
            # The closing evaluation, at the end of the last rollout, is not one that the pruner saw.
            curve = curve[: int(record["reason"].removeprefix(_PRUNED))]
        seconds = sum(run.record().get("seconds", 0) for run in self.runs.values())
        return TrialResult(final, curve, self._judge(curve)[1], seconds, *pooled(means, self.config))
