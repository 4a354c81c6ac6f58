"""How a search is run. This module imports nothing heavy, so that `--help` can read it."""

from dataclasses import dataclass
from typing import Any

from rl_zoo.config.values import Reader, boolean, choice, integer, text
from rl_zoo.core.errors import BadValue
from rl_zoo.core.machine import usable_cores


def job_count(value: Any) -> int:
    count = integer(-1, 100_000)(value)
    if count == 0:
        raise BadValue("must be at least 1, or -1 for one per core.")
    return usable_cores() if count == -1 else int(count)


def trial_id(value: Any) -> int | str:
    return "best" if str(value).strip().lower() == "best" else int(integer(0)(value))


def _objective(value: Any) -> str:
    aliases = {"success_rate": "success", "reward": "return", "mean_return": "return"}
    return str(choice("return", "success")(aliases.get(text(value).lower().replace("-", "_"), value)))


FLAGS: dict[str, tuple[Reader, str, str]] = {
    "search_space": (text, "FILE", "a YAML space that replaces the default one, or extends it"),
    "objective": (_objective, "NAME", "return or success"),
    "n_trials": (integer(1), "N", "trials in this log folder, over all restarts"),
    "max_total_trials": (integer(1), "N", "trials in the study, over all machines; overrides --n-trials"),
    "seeds_per_trial": (integer(1, 1000), "N", "seeds whose mean is a trial's score"),
    "sampler": (choice("random", "tpe", "auto"), "NAME", "random, tpe or auto"),
    "pruner": (choice("halving", "median", "none"), "NAME", "halving, median or none"),
    "n_startup_trials": (integer(0), "N", "random, unpruned trials at the start"),
    "n_evaluations": (integer(1), "N", "evaluations per trial (default: one per 100k steps, and at least 4)"),
    "n_finalists": (integer(0), "N", "best trials to run again on fresh seeds"),
    "finalist_seeds": (integer(1, 1000), "N", "fresh seeds for each finalist"),
    "storage": (
        text,
        "URL",
        "a database URL, an SQLite file or a .log journal (default: a file in the study's folder)",
    ),
    "study_name": (text, "NAME", "the study (default: one named after the settings)"),
    "optimization_log_path": (text, "FOLDER", "keep each trial's run in this folder"),
}
READERS: dict[str, Reader] = {
    **{name: reader for name, (reader, _, _) in FLAGS.items()},
    "no_optim_plots": boolean,
    "ignore_changes": boolean,
    "n_jobs": job_count,
    "scheduler": text,
}


@dataclass(frozen=True)
class SearchOptions:
    search_space: str | None = None
    objective: str = "return"
    n_trials: int = 500
    max_total_trials: int | None = None
    seeds_per_trial: int = 1
    sampler: str = "tpe"
    pruner: str = "median"
    n_startup_trials: int = 10
    n_evaluations: int | None = None
    n_finalists: int = 3
    finalist_seeds: int = 3
    storage: str | None = None
    study_name: str | None = None
    optimization_log_path: str | None = None
    no_optim_plots: bool = False
    ignore_changes: bool = False
    n_jobs: int | None = None
    scheduler: str | None = None
