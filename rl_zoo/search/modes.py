"""What the flags of `train` make of a request: a run, a dry run, a search, or a run with a trial's settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.config.values import Reader, boolean, integer, text
from rl_zoo.core.errors import ConfigError
from rl_zoo.envs.registry import stdout_to_stderr
from rl_zoo.experiment import launch
from rl_zoo.experiment.resolution.resolve import Request
from rl_zoo.search import options

# The flags of `train` that choose what it does.
MODES: dict[str, Reader] = {
    "resume": text,
    "dry_run": boolean,
    "trial_id": options.trial_id,
    "trial_rank": integer(1),
    "optimize_hyperparameters": boolean,
}


def search(request: Request, flags: Mapping[str, Any], dry_run: bool) -> Path:
    """What `rl-zoo tune` does. Returns the study's folder."""
    from rl_zoo.search.tuning import plan_search

    planned = plan_search(request, options.SearchOptions(**flags))
    if dry_run:
        print("\n".join(part.describe() for part in planned.space))
    else:
        planned.run()
    return planned.folder


def _print_settings(request: Request) -> Path:
    with stdout_to_stderr():
        config, engine = launch.dry_run(request)
    print(f"# engine: {engine}")
    print(config.to_yaml(), end="")
    return Path(config.log_folder)


def train(
    request: Request,
    search_flags: Mapping[str, Any],
    callbacks: Sequence[BaseCallback] = (),
    *,
    resume: str | None = None,
    dry_run: bool = False,
    trial_id: int | str | None = None,
    trial_rank: int | None = None,
    optimize_hyperparameters: bool = False,
) -> Path:
    """What `rl-zoo train` does. Returns the folder of the run or the study or, after a dry run, the log folder."""
    if dry_run and resume not in (None, "auto"):
        raise ConfigError("--dry-run checks a new run. A run's settings are in its run.json.")
    if trial_id is not None and trial_rank is not None:
        raise ConfigError("trial_id and trial_rank both pick a trial. Keep one.")
    picks_trial = trial_id is not None or trial_rank is not None
    if optimize_hyperparameters:
        if picks_trial or resume not in (None, "auto"):
            raise ConfigError("-optimize takes no trial or run. The same command goes on with its search by itself.")
        if callbacks:
            raise ConfigError("Callback objects can't be shared by trials. Name their classes under `callback`.")
        return search(request, search_flags, dry_run)
    for name in search_flags.keys() - {"storage", "study_name"}:
        raise ConfigError(f"--{name.replace('_', '-')} is for a search. Add -optimize, or leave it out.")
    if picks_trial or any(search_flags.values()):
        from rl_zoo.search.picking import request_from_study

        storage, study_name = search_flags.get("storage"), search_flags.get("study_name")
        request = request_from_study(request, storage, study_name, trial_id, trial_rank)
    return _print_settings(request) if dry_run else launch.launch(request, resume, callbacks).path
