"""What scripts most often import from `rl_zoo3`, with the same signatures. See docs/guides/scripts.md.

Importing this also lets pickles find the schedule that a zip of RL Baselines3 Zoo names.
"""

import argparse
import contextlib
import dataclasses
import re
from pathlib import Path
from typing import Any

from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from rl_zoo import sb3
from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.expressions import parse_assignments
from rl_zoo.config.peer_modules import alias_peer_modules
from rl_zoo.config.run_config import RunConfig, env_folder_name
from rl_zoo.config.settings import Settings, modernize, override, read_setting
from rl_zoo.config.yaml_io import read_yaml
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, ZooError
from rl_zoo.envs.builder import build_env
from rl_zoo.envs.vector.normalization import read_statistics, set_statistics
from rl_zoo.experiment.resolution.resolve import with_env_resolved
from rl_zoo.runs.run_dir import RunDir

__all__ = [
    "ALGOS", "SimpleLinearSchedule", "StoreDict",
    "create_test_env", "get_latest_run_id", "get_model_path", "get_saved_hyperparams", "linear_schedule",
]  # fmt: skip

ALGOS: dict[str, Any] = {name: getattr(sb3, spec.title) for name, spec in ALGORITHMS.items() if not spec.subclass}
_VEC_ENVS = {None: "dummy", DummyVecEnv: "dummy", SubprocVecEnv: "subproc"}

alias_peer_modules()


def linear_schedule(initial_value: float | str) -> LinearSchedule:
    """From that value down to 0. It is SB3's own schedule, so a zip that holds it loads anywhere."""
    return LinearSchedule(float(initial_value), 0.0, 1.0)


class SimpleLinearSchedule:
    """The same, as the zips of RL Baselines3 Zoo hold it."""

    def __init__(self, initial_value: float | str) -> None:
        self.initial_value = float(initial_value)

    def __call__(self, progress_remaining: float) -> float:
        return self.initial_value * max(progress_remaining, 0)


class StoreDict(argparse.Action):
    """Reads `key:value` words into a dict, as `--env-kwargs` does. The values are never run as code."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        try:
            setattr(namespace, self.dest, parse_assignments([values] if isinstance(values, str) else values))
        except ConfigError as error:
            raise argparse.ArgumentError(self, str(error)) from None


def get_latest_run_id(log_path: str, env_name: str) -> int:
    """The highest N of the folders `<log_path>/<env_name>_N`, or 0 if there is none."""
    pattern = re.compile(rf"{re.escape(env_folder_name(env_name))}_(\d+)")
    return max(
        (int(match[1]) for path in Path(log_path).glob("*") if (match := pattern.fullmatch(path.name))), default=0
    )


def get_model_path(
    exp_id: int,
    folder: str,
    algo: str,
    env_name: str,
    load_best: bool = False,
    load_checkpoint: str | None = None,
    load_last_checkpoint: bool = False,
) -> tuple[str, str, str]:
    """A name for the chosen model, the path of its zip, and its run's folder.

    :param exp_id: the run's number. 0 is the latest, and -1 a folder with no number.
    """
    name, parent = env_folder_name(env_name), Path(folder, algo)
    number = exp_id or get_latest_run_id(str(parent), name)
    run = RunDir(parent / f"{name}_{number}" if number > 0 else parent)
    # Scripts catch these two kinds of error, to try the Hub next.
    if not run.path.is_dir():
        raise AssertionError(f"There is no folder {run.path}.")
    if load_best:
        kind, path = "best-model", run.best_model
    elif load_checkpoint is not None or load_last_checkpoint:
        step = max(run.checkpoints(), default=0) if load_checkpoint is None else int(load_checkpoint)
        kind, path = f"checkpoint-{step}", run.checkpoint(step)
    else:
        kind, path = "final-model", run.path / f"{name}.zip"
    if not path.is_file():
        raise ValueError(f"{run.path} has no {'checkpoint' if kind == 'checkpoint-0' else path.name}.")
    return f"{kind}-{algo}-{name}", str(path), str(run.path)


def get_saved_hyperparams(
    stats_path: str, norm_reward: bool = False, test_mode: bool = False
) -> tuple[dict[str, Any], str | None]:
    """The settings in a run's `<Env>` folder, and that folder again. With no such folder, {} and None."""
    if not Path(stats_path).is_dir():
        return {}, None
    path = Path(stats_path, "config.yml")
    settings = {"normalize": False, **(read_yaml(path, skip_objects=True).data or {} if path.is_file() else {})}
    if normalize := read_setting("normalize", settings["normalize"], str(path)):
        arguments = normalize if isinstance(normalize, dict) else {"norm_obs": True, "norm_reward": norm_reward}
        settings["normalize_kwargs"] = {**arguments, "norm_reward": norm_reward} if test_mode else arguments
    return settings, stats_path


def _env_settings(hyperparams: Settings, has_statistics: bool) -> Settings:
    keys = (
        "env_wrapper",
        "vec_env_wrapper",
        "env_kwargs",
        "rescale_actions",
        *(("normalize", "frame_stack") if has_statistics else ()),
    )
    settings: Settings = {}
    for key, value in modernize(hyperparams).items():
        if key in keys and value:
            override(settings, key, value, "hyperparams")
    return settings


def create_test_env(
    env_id: str,
    n_envs: int = 1,
    stats_path: str | None = None,
    seed: int = 0,
    log_dir: str | None = None,
    should_render: bool = True,
    hyperparams: dict[str, Any] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: type[VecEnv] | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
) -> VecEnv:
    """A vec env with the wrappers in `hyperparams`. With `stats_path`, it also normalises and stacks as they say."""
    if vec_env_cls not in _VEC_ENVS:
        raise ConfigError("vec_env_cls must be DummyVecEnv or SubprocVecEnv.")
    settings = _env_settings(hyperparams or {}, stats_path is not None)
    settings["env_kwargs"] = arguments = {**settings.get("env_kwargs", {}), **(env_kwargs or {})}
    render_mode = arguments.pop("render_mode", "human" if should_render else None)
    config = RunConfig(env=str(env_id), hyperparams={**settings, "vec_env_kwargs": vec_env_kwargs or {}})
    config = with_env_resolved(dataclasses.replace(config, vec_env=_VEC_ENVS[vec_env_cls]), note)
    options: dict[str, Any] = {"n_envs": n_envs, "seed": seed, "render_mode": render_mode}
    options["monitor_dir"] = None if log_dir is None else Path(log_dir)
    if not settings.get("normalize"):
        return build_env(config, "evaluate", **options)
    if not (path := Path(stats_path or "", "vecnormalize.pkl")).is_file():
        raise ValueError(f"The settings have `normalize`, but there is no {path}.")
    # Our off-policy runs stack first and then normalise, which only the shape of the statistics tells.
    for replays in (False, True):
        with contextlib.ExitStack() as on_error, contextlib.suppress(*() if replays else (ZooError,)):
            env = build_env(config, "evaluate", replays=replays, **options)
            on_error.callback(env.close)
            set_statistics(env, read_statistics(path))
            on_error.pop_all()
            break
    return env
