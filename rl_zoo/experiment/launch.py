"""Starting or continuing a run: resolve the request, and hand its config to the manager."""

from collections.abc import Sequence
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.config import user_modules
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.console import note
from rl_zoo.experiment.extending import keep_final_model, train_on_command
from rl_zoo.experiment.loading.trust import admit_run
from rl_zoo.experiment.manager import ExperimentManager
from rl_zoo.experiment.resolution.earlier import resolve_for_resume
from rl_zoo.experiment.resolution.population import population_of
from rl_zoo.experiment.resolution.resolve import Request, resolve, silent
from rl_zoo.experiment.resolution.resume import CHANGEABLE, config_to_resume, find_same_request, records_on_env
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import RunDir

# Who trains each kind of population. They take ExperimentManager's arguments, and have its `train` and `dry_run`.
POPULATION_MANAGERS = {
    "pbt": "rl_zoo.population.evolution.Evolution",
    "shared_replay": "rl_zoo.population.shared_replay.SharedReplayManager",
}


def manager_for(config: RunConfig, run: RunDir | None = None, *arguments: Any, **options: Any) -> ExperimentManager:
    population = population_of(config)
    kind = import_object(POPULATION_MANAGERS[population.kind]) if population else ExperimentManager
    return kind(config, run, *arguments, **options)


def _note_finished(run: RunDir, config: RunConfig) -> None:
    more = train_on_command(run, config)
    note(f"{run.path} has already finished, at step {run.record()['steps']}. To train it further: {more}")
    if edited := sources.edited_since(sources.recorded(run), sources.current(config, [run])):
        note(f"{sources.describe(edited)} since then.")


def launch(
    request: Request, resume: str | None = None, callbacks: Sequence[BaseCallback] = (), **options: Any
) -> RunDir:
    """
    :param resume: a run folder to go on with, or `auto` for the run that the same request started, if any
    :param options: further arguments of the manager
    """
    user_modules.refresh()
    run: RunDir | None
    config: RunConfig | None
    if resume is None or resume == "auto":
        config = resolve_for_resume(request, records_on_env, find_same_request, note) if resume else resolve(request)
        run = find_same_request(config) if resume else None
        if run is None:
            return manager_for(config, None, callbacks, **options).train()
        # The run was found by its first limits, which may have been raised since.
        limits = ("max_time", "max_updates")
        request = Request(
            {key: value for key, value in request.options.items() if key in CHANGEABLE and key not in limits}
        )
    else:
        run, config = RunDir.open(resume), None
    continued = config_to_resume(run, request, named=config)
    if continued is None:
        _note_finished(run, admit_run(run, request, silent, named=config))
        return run
    keep_final_model(run)
    return manager_for(continued, run, callbacks, **options).train()


def dry_run(request: Request) -> tuple[RunConfig, str]:
    """Check everything and write nothing. Returns the completed config and its engine."""
    user_modules.refresh()
    return manager_for(resolve(request)).dry_run()
