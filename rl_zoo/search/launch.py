"""Starting or continuing a run, for the command line and for Python."""

from collections.abc import Sequence

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.core.console import command, note
from rl_zoo.core.run_dir import RunDir
from rl_zoo.experiment.resolve import Request, resolve
from rl_zoo.experiment.resuming import CHANGEABLE, config_to_resume, find_same_request
from rl_zoo.search.runs import train_run


def launch(
    request: Request,
    resume: str | None = None,
    callbacks: Sequence[BaseCallback] = (),
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> RunDir:
    """:param resume: a run folder to go on with, or `auto` for the run that the same request started, if any"""
    run: RunDir | None
    if resume is None or resume == "auto":
        config = resolve(request)
        run = find_same_request(config) if resume else None
        if run is None:
            return train_run(config, None, callbacks, n_jobs=n_jobs, scheduler=scheduler)
        request = Request({key: value for key, value in request.options.items() if key in CHANGEABLE})
    else:
        run = RunDir.open(resume)
    continued = config_to_resume(run, request)
    if continued is None:
        more = command("train", "--resume", run.path, "-n", 2 * run.config().n_timesteps)
        note(
            f"{run.path} has already finished, at step {run.record()['steps']}. "
            f"To train it further, raise its budget: {more}"
        )
        return run
    return train_run(continued, run, callbacks, n_jobs=n_jobs, scheduler=scheduler)
