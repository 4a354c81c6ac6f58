"""The Python interface."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.core.config import read_option
from rl_zoo.experiment.agent import Agent
from rl_zoo.experiment.resolve import Request
from rl_zoo.search.launch import launch


def _request(options: Mapping[str, Any], hyperparams: Mapping[str, Any], conf: str | Path | None = None) -> Request:
    given = {name: read_option(name, value) for name, value in options.items() if value is not None}
    return Request(given, conf=None if conf is None else os.fspath(conf)).with_settings(
        dict(hyperparams), "hyperparams"
    )


def train(
    algo: str | None = None,
    env: str | None = None,
    *,
    n_timesteps: int | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    conf: str | Path | None = None,
    callbacks: Sequence[BaseCallback] = (),
    **options: Any,
) -> Path:
    """Train a new run, as `rl-zoo train` does, and return its folder.

    :param hyperparams: overrides of the YAML section, as with `-params`
    :param conf: a config file, in place of the tuned settings
    :param callbacks: SB3 callbacks to run after those that the config names
    :param options: any other flag of `rl-zoo train`, such as `seed=1` or `log_folder="runs"`
    """
    settings = {**(hyperparams or {}), **({} if n_timesteps is None else {"n_timesteps": n_timesteps})}
    return launch(_request({"algo": algo, "env": env, **options}, settings, conf), None, callbacks).path


def resume(
    run: str | Path, *, n_timesteps: int | None = None, callbacks: Sequence[BaseCallback] = (), **options: Any
) -> Path:
    """Go on with a stopped run, as `--resume` does, and return its folder.

    :param n_timesteps: a larger total budget
    :param callbacks: those that were passed to `train`
    """
    request = _request(options, {} if n_timesteps is None else {"n_timesteps": n_timesteps})
    return launch(request, os.path.abspath(run), callbacks).path


def load(
    run: str | Path,
    which: str | int | None = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    device: str = "auto",
    trust: bool = False,
) -> Agent:
    """Open a run folder, or a model zip inside one. The result has `evaluate`, `make_env` and `model`.

    :param which: `"final"`, `"best"`, `"last-checkpoint"` or a checkpoint's step; by default the latest model
    :param env_kwargs: merged into the run's own
    :param trust: allow pickled code to run, where the model can't be read without it
    """
    return Agent(run, which, env_kwargs=dict(env_kwargs or {}), device=read_option("device", device), trust=trust)
