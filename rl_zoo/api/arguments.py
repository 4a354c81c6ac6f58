"""From the keywords of a Python call to a Request."""

import inspect
import numbers
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rl_zoo.config import objects
from rl_zoo.config.imports import path_of
from rl_zoo.config.run_config import OPTIONS, read_option
from rl_zoo.config.values import IMPORT, MAX_DEPTH, Reader
from rl_zoo.core.errors import BadValue, ConfigError, did_you_mean, errors_at
from rl_zoo.envs.families.table import batch_family
from rl_zoo.experiment.resolution.resolve import Request

# An id or a path, or else a class or a function.
Named = str | os.PathLike[str] | Callable[..., Any]

# The flags that make a Request beside the options.
SETTINGS = ("n_timesteps", "hyperparams", "env_kwargs", "conf_file")
_NAMES = ("algo", "env", "eval_env")
# The options that may hold objects.
_HOLDERS = (*_NAMES, "hyperparams", "env_kwargs", "eval_env_kwargs", "eval_sets", "baselines")


def _is_env(value: Any) -> bool:
    return isinstance(value, gym.Env) or batch_family(type(value)) is not None


def _returns_one_env(value: Any) -> bool:
    """As `lambda: env` does."""
    if not inspect.isfunction(value) or len(value.__code__.co_names) > 1:
        return False
    reached = inspect.getclosurevars(value)
    return any(map(_is_env, [*reached.globals.values(), *reached.nonlocals.values()]))


def _name(value: Any) -> Any:
    """An env or an algorithm, as a flag would give it."""
    if isinstance(value, list | tuple):
        return list(map(_name, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if _is_env(value) or _returns_one_env(value):
        raise BadValue("training and evaluation each need their own env. Give its class, or a function that makes one.")
    if not callable(value):
        return value
    path = path_of(value) or objects.keep(value)
    return path if ":" in path else ":".join(path.rsplit(".", 1))


def with_objects_named(value: Any, depth: int = 0) -> Any:
    """A copy in which what is neither plain data nor importable is kept with the run, and named by a path."""
    if depth > MAX_DEPTH:
        raise BadValue(f"nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, np.bool_):
        return bool(value)
    if value is None or isinstance(value, str | numbers.Real | os.PathLike):
        return value
    if isinstance(value, Mapping) and not isinstance(value, gym.Space):
        return {with_objects_named(key, depth + 1): with_objects_named(item, depth + 1) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_objects_named(item, depth + 1) for item in value)
    return IMPORT + (path_of(value) or objects.keep(value))


def entries_named(entries: Mapping[str, Any], holders: Collection[str] | None = None) -> dict[str, Any]:
    """:param holders: the keys whose values may hold objects, if not all"""
    named = dict(entries)
    for key, value in entries.items():
        with errors_at(key):
            if holders is None or key in holders:
                named[key] = _name(value) if key in _NAMES else with_objects_named(value)
    return named


def read_keywords(keywords: Mapping[str, Any], readers: Mapping[str, Reader]) -> dict[str, Any]:
    """Those of the keywords that `readers` has."""
    values: dict[str, Any] = {}
    for name in readers:
        with errors_at(name):
            values |= {} if keywords.get(name) is None else {name: readers[name](keywords[name])}
    return values


def request_of(keywords: Mapping[str, Any], more: Collection[str] = ()) -> Request:
    """:param more: the keywords that the caller reads itself"""
    given = {name: value for name, value in keywords.items() if value is not None}
    if {"conf", "conf_file"} <= given.keys():
        raise ConfigError("conf and conf_file are the same flag. Keep one.")
    known = (*OPTIONS, *SETTINGS, "conf", *more)
    for name in keywords.keys() - known:
        raise ConfigError(
            f"There is no option '{name}'.{did_you_mean(name, known)} Hyperparameters go in `hyperparams`."
        )
    given, conf = entries_named(given, _HOLDERS), given.get("conf", given.get("conf_file"))
    request = Request(
        {name: read_option(name, value) for name, value in given.items() if name in OPTIONS},
        conf=None if conf is None else os.fspath(conf),
    ).with_settings(dict(given.get("hyperparams", {})), "hyperparams")
    if given.get("env_kwargs", {}) != {}:
        request = request.with_settings({"env_kwargs": given["env_kwargs"]}, "env_kwargs")
    if given.get("n_timesteps", -1) != -1:
        request = request.with_settings({"n_timesteps": given["n_timesteps"]}, "-n")
    return request
