"""How a search is run. This module imports nothing heavy, so that `--help` can read it."""

from dataclasses import dataclass, field, fields
from typing import Any

from rl_zoo.config import scoring
from rl_zoo.config.settings import Settings
from rl_zoo.config.values import MAX_COUNT, Reader, boolean, choice, integer, text
from rl_zoo.core.errors import BadValue
from rl_zoo.core.machine import usable_cores


def job_count(value: Any) -> int:
    count = integer(-1, 100_000)(value)
    if count == 0:
        raise BadValue("must be at least 1, or -1 for one per core.")
    return usable_cores() if count == -1 else int(count)


def trial_id(value: Any) -> int | str:
    return "best" if str(value).strip().lower() == "best" else int(integer(0)(value))


def _space(value: Any) -> str | Settings:
    return value if isinstance(value, dict) else str(text(value))


def _option(default: Any, read: Reader, metavar: str = "", help: str = "") -> Any:
    return field(default=default, metadata={"read": read, "metavar": metavar, "help": help})


@dataclass(frozen=True)
class SearchOptions:
    """Each field is a flag of `tune`, and a keyword of the Python function."""

    search_space: str | Settings | None = _option(
        None, _space, "FILE", "a YAML space that replaces the default one, or extends it"
    )
    objective: str = _option(
        "return", scoring.objective, "NAME", "return, success, length or one of `metrics`; min:NAME minimises it"
    )
    n_trials: int = _option(500, integer(1), "N", "trials in this log folder, over all restarts")
    max_total_trials: int | None = _option(
        None, integer(1), "N", "trials in the study, over all machines; overrides --n-trials"
    )
    seeds_per_trial: int = _option(1, integer(1, 1000), "N", "seeds whose mean is a trial's score")
    sampler: str = _option("tpe", choice("random", "tpe", "auto"), "NAME", "random, tpe or auto")
    pruner: str = _option("median", choice("halving", "median", "none"), "NAME", "halving, median or none")
    n_startup_trials: int = _option(10, integer(0), "N", "random, unpruned trials at the start")
    n_evaluations: int | None = _option(
        None, integer(1, MAX_COUNT), "N", "evaluations per trial (default: one per 100k steps, and at least 4)"
    )
    n_finalists: int = _option(3, integer(0), "N", "best trials to run again on fresh seeds")
    finalist_seeds: int = _option(3, integer(1, 1000), "N", "fresh seeds for each finalist")
    storage: str | None = _option(
        None, text, "URL", "a database URL, an SQLite file or a .log journal (default: a file in the study's folder)"
    )
    study_name: str | None = _option(None, text, "NAME", "the study (default: one named after the settings)")
    optimization_log_path: str | None = _option(None, text, "FOLDER", "keep each trial's run in this folder")
    no_optim_plots: bool = _option(False, boolean, help="draw no plots")
    ignore_changes: bool = _option(False, boolean, help="go on even if your code or data has changed")
    # These two have flags that other commands share.
    n_jobs: int | None = _option(None, job_count)
    scheduler: str | None = _option(None, text)

    @property
    def goal(self) -> scoring.Objective:
        return scoring.Objective.parse(self.objective)


READERS: dict[str, Reader] = {option.name: option.metadata["read"] for option in fields(SearchOptions)}
