"""How a search is run. This module imports nothing heavy, so that `--help` can read it."""

from dataclasses import dataclass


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
    n_jobs: int | None = None
    scheduler: str | None = None
