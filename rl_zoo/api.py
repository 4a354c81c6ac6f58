"""The Python interface."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.algos.table import register_algorithm
from rl_zoo.config import user_modules as user_code
from rl_zoo.config.run_config import OPTIONS, read_option
from rl_zoo.config.values import Reader
from rl_zoo.core.errors import ConfigError, did_you_mean, errors_at
from rl_zoo.experiment import launch
from rl_zoo.experiment.agent import Agent
from rl_zoo.experiment.resolution.resolve import Request
from rl_zoo.search import modes
from rl_zoo.search.options import READERS as SEARCH_FLAGS

__all__ = ["load", "register_algorithm", "resume", "train"]

# The flags that make a Request beside the options, and with those all the flags of `train`.
_SETTINGS = ("n_timesteps", "hyperparams", "env_kwargs", "conf_file")
_KEYWORDS = (*OPTIONS, *_SETTINGS, *modes.MODES, *SEARCH_FLAGS)


def _read(keywords: Mapping[str, Any], readers: Mapping[str, Reader]) -> dict[str, Any]:
    """Those of the keywords that `readers` has."""
    values: dict[str, Any] = {}
    for name in readers:
        with errors_at(name):
            values |= {} if keywords.get(name) is None else {name: readers[name](keywords[name])}
    return values


def _request(keywords: Mapping[str, Any], known: Sequence[str]) -> Request:
    for name in keywords.keys() - known:
        raise ConfigError(
            f"There is no option '{name}'.{did_you_mean(name, known)} Hyperparameters go in `hyperparams`."
        )
    given = {name: value for name, value in keywords.items() if value is not None}
    request = Request(
        {name: read_option(name, value) for name, value in given.items() if name in OPTIONS},
        conf=os.fspath(given["conf_file"]) if "conf_file" in given else None,
    ).with_settings(dict(given.get("hyperparams", {})), "hyperparams")
    if given.get("env_kwargs", {}) != {}:
        request = request.with_settings({"env_kwargs": given["env_kwargs"]}, "env_kwargs")
    if given.get("n_timesteps", -1) != -1:
        request = request.with_settings({"n_timesteps": given["n_timesteps"]}, "-n")
    return request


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
    :param options: any other flag of `rl-zoo train`, such as `seed=1` or `env_kwargs={"g": 5}`. With
        `optimize_hyperparameters=True` the result is the study's folder, and with `dry_run=True` the log folder.
    """
    if conf is not None and options.get("conf_file") is not None:
        raise ConfigError("conf and conf_file are the same flag. Keep one.")
    named = {"algo": algo, "env": env, "n_timesteps": n_timesteps, "hyperparams": hyperparams}
    request = _request({**named, **options, "conf_file": options.get("conf_file") or conf}, _KEYWORDS)
    search_flags, chosen = _read(options, SEARCH_FLAGS), _read(options, modes.MODES)
    if search_flags or chosen:
        return modes.train(request, search_flags, callbacks, **chosen)
    return launch.launch(request, None, callbacks).path


def resume(
    run: str | Path, *, n_timesteps: int | None = None, callbacks: Sequence[BaseCallback] = (), **options: Any
) -> Path:
    """Go on with a stopped run, as `--resume` does, and return its folder.

    :param n_timesteps: a larger total budget
    :param callbacks: those that were passed to `train`
    """
    request = _request({**options, "n_timesteps": n_timesteps}, (*OPTIONS, *_SETTINGS))
    return launch.launch(request, os.path.abspath(run), callbacks).path


def load(
    run: str | Path,
    which: str | int | None = None,
    *,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    device: str = "auto",
    trust: bool = False,
) -> Agent:
    """Open a run folder, or any model zip of SB3. The result has `evaluate`, `make_env` and `model`.

    :param which: `"final"`, `"best"`, `"last-checkpoint"` or a checkpoint's step; by default the latest model
    :param env: the env to play in, which a zip outside a run needs
    :param env_kwargs: merged into the run's own
    :param hyperparams: what a zip outside a run does not record, such as `env_wrapper`, as with `-params`
    :param trust: allow pickled code to run, where the model can't be read without it
    """
    user_code.refresh()
    return Agent(
        run,
        which,
        env=None if env is None else read_option("env", env),
        env_kwargs=dict(env_kwargs or {}),
        hyperparams=dict(hyperparams or {}),
        device=read_option("device", device),
        trust=trust,
    )
