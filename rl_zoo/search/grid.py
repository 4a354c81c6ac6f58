"""From a sweep's flags and its grid file to one config per run."""

import dataclasses
import functools
import itertools
import math
import re
from pathlib import Path
from typing import Any

from rl_zoo.config import user_modules
from rl_zoo.config.run_config import RunConfig, read_option
from rl_zoo.config.settings import COMPONENT_KEYS, Settings, components, flatten, read_setting
from rl_zoo.config.values import MAX_VALUES, seeds
from rl_zoo.config.yaml_io import Document
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, errors_at
from rl_zoo.experiment.resolution.earlier import resolve_for_resume
from rl_zoo.experiment.resolution.resolve import Request
from rl_zoo.experiment.resolution.resume import records_on_env
from rl_zoo.report.groups import evaluation_warnings
from rl_zoo.search.space import pinned_keys
from rl_zoo.search.sweep import runs_by_request

DEFAULT_SEEDS = tuple(range(5))
_AXES = {"algo": "algo", "algos": "algo", "env": "env", "envs": "env", "seed": "seed", "seeds": "seed"}


def _with_entries(request: Request, document: Document, entries: Any, *path: Any) -> Request:
    if not isinstance(entries, dict | None):
        raise ConfigError(f"{document.place(*path)}: '{path[-1]}' needs 'key: value' lines, indented below it.")
    for key, value in (entries or {}).items():
        place = document.place(*path, key)
        if key in ("trust", "trained_agent", "log_folder") or _AXES.get(key) == "seed":
            raise ConfigError(f"{place}: '{key}' can't be set here. Give it as a flag.")
        if key == "conf":
            request = dataclasses.replace(request, conf=str(Path(document.name).parent / str(value)))
        else:
            request = request.with_settings({str(key): value}, place)
    return request


def _axes(document: Document, given: dict[str, Any]) -> dict[str, Any]:
    """The algorithms, envs and seeds. Flags go before the file."""
    axes: dict[str, Any] = {}
    for key in [key for key in document.data if key in _AXES]:
        axis, value, place = _AXES[key], document.data[key], document.place(key)
        if axis in axes or value in (None, []):
            raise ConfigError(f"{place}: give '{key}' once, with at least one value.")
        with errors_at(f"{place}: {key}"):
            items = value if isinstance(value, list) else str(value).replace(",", " ").split()
            axes[axis] = seeds(value) if axis == "seed" else [read_option(axis, item, place) for item in items]
    return {**axes, **{axis: values for axis, values in given.items() if values}}


def _variants(document: Document) -> list[Request]:
    shared = {key: value for key, value in document.data.items() if key not in (*_AXES, "variants", "grid")}
    base = _with_entries(Request(), document, shared)
    named, grid = document.data.get("variants") or {"": {}}, document.data.get("grid") or {}
    if not isinstance(named, dict):
        raise ConfigError(f"{document.place('variants')}: variants needs a name for each, with its settings below it.")
    if not isinstance(grid, dict) or not all(isinstance(values, list) and values for values in grid.values()):
        raise ConfigError(f"{document.place('grid')}: grid needs a list of values for each key, as in gamma: [0.9, 1].")
    if len(named) * math.prod(map(len, grid.values())) > MAX_VALUES:
        raise ConfigError(f"{document.place('grid')}: that is more than {MAX_VALUES:,} combinations.")
    variants = []
    for (name, entries), values in itertools.product(named.items(), itertools.product(*grid.values())):
        point = dict(zip(grid, values, strict=True))
        request = _with_entries(_with_entries(base, document, entries, "variants", name), document, point, "grid")
        label = " ".join([str(name), *(f"{key}={value}" for key, value in point.items())]).strip()
        variants.append(request.with_settings({"label": label} if label else {}, document.name))
    return variants


def _entries(key: str, value: Any) -> Settings:
    """A setting by dotted keys. Add-ons, wrappers and callbacks go by the names that such keys use for them."""
    if key in ("addons", *COMPONENT_KEYS):
        value = {re.split("[.:]", path)[-1]: arguments for path, arguments in components({key: value}, key)}
    return flatten({key: value})


def _written(request: Request) -> Settings:
    """What a request sets, however each part of it is spelt."""
    written = dict(request.options)
    for key, value, place in request.overrides:
        written.update(_entries(key, value if "." in key else read_setting(key, value, place)))
    return written


def _refuse_flags_that_hide(flags: Request, variants: list[Request]) -> None:
    """A flag goes before the file, which would make variants that differ only there the same."""
    settings = [_written(part) for part in variants]
    for key in {**flags.options, **pinned_keys(flags.overrides)}:
        names = {name for part in settings for name in part if f"{name}.".startswith(f"{key}.")}
        if any(part.get(name) != settings[0].get(name) for part in settings for name in names):
            raise ConfigError(f"The grid varies {key}, and a flag would fix it for every run. Remove one of the two.")


def plan_sweep(flags: Request, document: Document, given: dict[str, Any]) -> list[RunConfig]:
    """Each run's config, seed by seed, so that a sweep cut short has all its groups.

    :param given: the `algo`, `env` and `seed` lists from the command line
    """
    user_modules.refresh()
    if not isinstance(document.data, dict):
        raise ConfigError(
            f"{document.name} needs lines such as 'algo: [ppo, a2c]', 'env: CartPole-v1' and 'seeds: 0-4'."
        )
    axes, variants, notes = _axes(document, given), _variants(document), dict[str, None]()
    _refuse_flags_that_hide(flags, variants)
    if len(variants) * math.prod(map(len, axes.values())) > MAX_VALUES:
        raise ConfigError(f"That is more than {MAX_VALUES:,} runs. Split the sweep.")
    configs, chosen_seeds, runs_in = {}, axes.get("seed", DEFAULT_SEEDS), functools.cache(runs_by_request)

    def has_begun(config: RunConfig) -> bool:
        """On any seed, so that all the seeds of one method have the same settings."""
        runs = runs_in(Path(config.log_folder))
        return any(dataclasses.replace(config, seed=seed).identity() in runs for seed in chosen_seeds if runs)

    for env, algo, variant in itertools.product(axes.get("env", [None]), axes.get("algo", [None]), variants):
        task = {key: value for key, value in (("algo", algo), ("env", env)) if value is not None}
        options = {**task, **variant.options, **flags.options}
        request = Request(options, [*variant.overrides, *flags.overrides], variant.conf or flags.conf)
        config = resolve_for_resume(request, records_on_env, has_begun, notes.setdefault)
        configs[config.identity()] = config
    for message in (*notes, *evaluation_warnings(configs.values())):
        note(message)
    return [dataclasses.replace(part, seed=seed) for seed in chosen_seeds for part in configs.values()]
