"""Deciding which run to go on with, and with what config."""

import contextlib
import dataclasses
import glob
from pathlib import Path
from typing import Any

from rl_zoo.algos.table import algorithm_name
from rl_zoo.config import objects
from rl_zoo.config.run_config import RunConfig, Shipped
from rl_zoo.core.console import command, note
from rl_zoo.core.errors import ConfigError, ZooError
from rl_zoo.core.renames import with_public_paths
from rl_zoo.envs.builder import import_user_modules
from rl_zoo.experiment.extending import flag_of, spent_rules
from rl_zoo.experiment.loading.trust import admit_run
from rl_zoo.experiment.resolution.resolve import Request, resolve, silent
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import RECORD, RunDir, find_runs

# Options that a run may change between two of its parts.
CHANGEABLE = (
    "verbose", "progress", "device", "gpu_memory_fraction", "num_threads", "n_workers", "engine", "ignore_memory_check",
    "max_time", "max_updates", "resume_interval", "save_freq", "keep_checkpoints", "save_replay_buffer", "compiled_env",
    "final_episodes", "trust",
)  # fmt: skip


def find_same_request(config: RunConfig) -> RunDir | None:
    """The latest run in the log folder that was started by the same command, unless it finished before an edit."""
    runs = [
        run
        for run in find_runs(Path(config.log_folder) / config.algo)
        if run.path.name.startswith(config.env_name) and run.record().get("request") == config.identity()
    ]
    if not runs:
        return None
    now = sources.current(config, runs)
    for run in reversed(runs):
        if not sources.edited_since(sources.recorded(run), now):
            return run
    if runs[-1].record()["status"] != "finished":
        return runs[-1]
    edited = sources.edited_since(sources.recorded(runs[-1]), now)
    note(f"{sources.describe(edited)} since {runs[-1].path} finished, so this is a new run.")
    return None


def records_on_env(config: RunConfig) -> list[dict[str, Any]]:
    """Of the runs on this env in the log folder, with any algorithm."""
    paths = Path(config.log_folder).glob(f"*/{glob.escape(config.env_name)}_*/{RECORD}")
    records = []
    for path in sorted(paths, reverse=True):
        with contextlib.suppress(ZooError):
            records.append(RunDir(path.parent).record())
    return records


def _fine_tuning(run: RunDir) -> str:
    return command("train", "-i", run.final_model)


def _refuse_other_settings(run: RunDir, saved: RunConfig, request: Request) -> None:
    asked = dataclasses.replace(saved, **request.options)
    asked = dataclasses.replace(asked, algo=algorithm_name(asked.algo))
    if request.conf or "env" in request.options or "trained_agent" in request.options:
        options = {"algo": saved.algo_class or saved.algo, "env": saved.env, **request.options}
        # Only what the user wrote is compared. The run has its own copy of what came from our files.
        again = resolve(Request(options, request.overrides, request.conf, shipped=Shipped({})), silent)
        settings = {**saved.hyperparams, **again.hyperparams} if request.conf else saved.hyperparams
        asked = dataclasses.replace(
            asked, env=again.env, trained_agent=again.trained_agent or saved.trained_agent, hyperparams=settings
        )
    asked = asked.with_overrides(request.overrides)
    hyperparams, kept = with_public_paths([dict(asked.hyperparams), dict(saved.hyperparams)])
    differing = [key for key in hyperparams if key != "n_timesteps" and hyperparams[key] != kept.get(key)]
    differing += [
        key
        for key in request.options
        if key not in (*CHANGEABLE, "log_folder") and getattr(asked, key) != getattr(saved, key)
    ]
    if differing:
        raise ConfigError(
            f"--resume keeps the settings of {run.path}, so {', '.join(differing)} can't change. "
            f"Leave that out, or start a new run from its model: {_fine_tuning(run)}"
        )


def config_to_resume(run: RunDir, request: Request, named: RunConfig | None = None) -> RunConfig | None:
    """The run's config with what `request` may change, or None if the run has finished and nothing extends it.

    :param named: what the command resolved to, if it found the run by its settings
    """
    if not run.is_ours:
        raise ZooError(
            f"{run.path} was not written by rl_zoo, so it has no resume points. Fine-tune it: {_fine_tuning(run)}"
        )
    record = run.record()
    if "offline" in record:
        raise ZooError(
            f"{run.path} learnt from a dataset, so it has no resume points. Fine-tune it: {_fine_tuning(run)}"
        )
    saved = admit_run(run, request, note, resume=True, named=named)
    objects.use_stored()
    import_user_modules(saved)
    _refuse_other_settings(run, saved, request)
    # The engine and the number of threads decide the rounding, so they stay as they turned out.
    engine = "sb3" if record["setup"]["engine"] == "sb3" else saved.engine
    changes = {"engine": engine, "num_threads": record["setup"]["threads"]}
    config = dataclasses.replace(
        saved, **{**changes, **{key: value for key, value in request.options.items() if key in CHANGEABLE}}
    )
    config = config.with_overrides(entry for entry in request.overrides if entry[0] == "n_timesteps")
    if config.has_workers != saved.has_workers or config.n_workers > config.n_envs:
        allowed = (
            f"from 1 to {config.n_envs}" if saved.has_workers else "at 0, as its envs share this process's generators"
        )
        raise ConfigError(f"--n-workers must stay {allowed} for {run.path}.")
    if config.n_timesteps < saved.n_timesteps:
        raise ConfigError(
            f"-n is the run's total, and can only go up from {saved.n_timesteps}. To stop sooner, use --max-time."
        )
    return _extended(run, saved, config, request) if record["status"] == "finished" else config


def _extended(run: RunDir, saved: RunConfig, config: RunConfig, request: Request) -> RunConfig | None:
    """The config with which a finished run goes on, or None if nothing gives it more steps to take."""
    limits = [(part.n_timesteps, part.max_time, part.max_updates) for part in (saved, config)]
    if limits[0] == limits[1] or run.record()["steps"] >= config.n_timesteps:
        return None
    lifted = [name for name in spent_rules(run, saved) if name not in request.options]
    if lifted and config.n_timesteps > saved.n_timesteps:
        note(f"The run has already met {' and '.join(map(flag_of, lifted))}, so it goes on without that.")
        config = dataclasses.replace(config, **dict.fromkeys(lifted))  # type: ignore[arg-type]
    return config
