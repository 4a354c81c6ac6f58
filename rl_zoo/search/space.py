"""Search spaces: reading them, fitting the default one to a run, and turning a point into a config."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import OPTIONS, RunConfig
from rl_zoo.config.settings import SCHEDULE_KEYS, Settings, components, flatten, is_fixed_by_weights, read_setting
from rl_zoo.config.values import boolean, choice, is_null, number
from rl_zoo.config.yaml_io import Document, read_yaml
from rl_zoo.core.console import note
from rl_zoo.core.errors import BadValue, ConfigError, ZooError, brief, did_you_mean, errors_at
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.building.addons import is_real_setting
from rl_zoo.experiment.resolution.defaults import fitting_normalization, probe_env
from rl_zoo.experiment.resolution.validation import check_settings

_ALIASES = {"min": "low", "max": "high", "values": "choices"}
_FIELDS = ("low", "high", "log", "step", "type", "schedule", "choices")
# The largest share of the budget that each default size may be. A rollout is `n_steps` of every env.
_BUDGET_SHARES = {"n_steps": 1 / 16, "batch_size": 1 / 16, "learning_starts": 0.1, "target_update_interval": 0.1}
_BUDGET_SHARES["n_delta"] = 1 / 5000


def _label(value: Any) -> Any:
    """Optuna stores only scalars."""
    return json.dumps(value, sort_keys=True) if isinstance(value, list | tuple | dict) else value


@dataclass(frozen=True)
class Dimension:
    """The values to try for one setting."""

    key: str
    distribution: BaseDistribution
    choices: tuple[Any, ...] = ()
    # Whether the distribution is that of 1 - value, as suits a discount.
    one_minus: bool = False
    decays: bool = False
    place: str = ""

    @property
    def name(self) -> str:
        return f"1-{self.key}" if self.one_minus else self.key

    def value(self, param: Any) -> Any:
        if self.choices:
            return self.choices[int(self.distribution.to_internal_repr(param))]
        if not isinstance(param, int | float):
            raise ZooError(f"The stored value of {self.key} is damaged: {brief(param)} is not a number.")
        value = 1 - param if self.one_minus else param
        return f"lin_{value!r}" if self.decays else value

    def param(self, value: Any) -> Any:
        """The reverse of `value`, or None if the dimension does not hold this value."""
        if self.choices:
            return _label(value) if value in self.choices else None
        if self.decays and str(value).startswith("lin_"):
            value = float(value.removeprefix("lin_"))
        elif self.decays or not isinstance(value, int | float):
            return None
        param = 1 - value if self.one_minus else value
        return param if self.distribution._contains(param) else None

    def extremes(self) -> list[Any]:
        numbers: Any = self.distribution
        return list(self.choices) or [self.value(numbers.low), self.value(numbers.high)]

    def describe(self) -> str:
        return f"{self}{', whole numbers' * isinstance(self.distribution, IntDistribution)}"

    def __str__(self) -> str:
        """A study's digest covers this text, so it must not change."""
        if self.choices:
            return f"{self.key}: one of {', '.join(str(_label(value)) for value in self.choices)}"
        low, high = sorted(float(str(value).removeprefix("lin_")) for value in self.extremes())
        suffixes = [", log scale" * vars(self.distribution)["log"], ", decaying to 0" * self.decays]
        return f"{self.key}: {low:g} to {high:g}{''.join(suffixes)}"


Space = list[Dimension]
# By dotted key: the range or the choices as they were written, and their place.
Entries = dict[str, tuple[Any, str]]


def with_settings(config: RunConfig, settings: Settings, places: dict[str, str] | None = None) -> RunConfig:
    return config.with_overrides((key, value, (places or {}).get(key, "")) for key, value in settings.items())


def current_value(config: RunConfig, key: str) -> Any:
    """What the config, or else the algorithm, has under a dotted key."""
    value: Any = {"n_envs": 1, "normalize": False, **algorithm_of(config).defaults()}
    value |= config.for_training().hyperparams
    for step in key.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _as_read(config: RunConfig, key: str, value: Any, place: str) -> Any:
    """A value in the form that the config gives it, where the key leads there through mappings alone."""
    read = current_value(with_settings(config, {key: value}, {key: place}), key)
    return value if read is None else read


def _read_range(config: RunConfig, key: str, fields: Settings, place: str) -> Dimension:
    if "low" not in fields or "high" not in fields:
        raise BadValue("a range needs both low and high.")
    low, high = (number()(fields[end]) for end in ("low", "high"))
    one_minus = str(fields.get("log")).lower().replace("-", "_") == "one_minus"
    log = one_minus or boolean(fields.get("log", False))
    step = number(0, above=True)(fields["step"]) if "step" in fields else None
    if low > high:
        raise BadValue(f"low ({low:g}) is above high ({high:g}). Swap them.")
    if log and (step is not None or (high >= 1 if one_minus else low <= 0)):
        raise BadValue(f"a log range takes no step, and must lie {'below 1' if one_minus else 'above 0'}.")
    ends = [_as_read(config, key, fields[end], place) for end in ("low", "high")]
    is_whole = all(isinstance(end, int) for end in ends) and (step or 1.0).is_integer()
    is_whole = is_whole and not (is_real_setting(config, key) or isinstance(current_value(config, key), float))
    if "type" in fields:
        is_whole = choice("int", "float")(fields["type"]) == "int"
    decays = choice("constant", "linear")(fields.get("schedule", "constant")) == "linear"
    if decays and key not in SCHEDULE_KEYS:
        raise BadValue(f"only {', '.join(SCHEDULE_KEYS)} take a schedule.")
    if is_whole:
        return Dimension(key, IntDistribution(int(low), int(high), log, int(step or 1)), place=place)
    low, high = (1 - high, 1 - low) if one_minus else (low, high)
    return Dimension(key, FloatDistribution(low, high, log, step), (), one_minus, decays, place)


def _read_dimension(config: RunConfig, key: str, entry: Any, place: str) -> Dimension:
    if key in OPTIONS:
        raise ConfigError(f"{place}: '{key}' is an option of the run, and can't be searched. Give it as a flag.")
    with errors_at(f"{place}: {key}"):
        if isinstance(entry, dict):
            fields = {_ALIASES.get(str(name), str(name)): value for name, value in entry.items()}
            allowed = ("choices",) if "choices" in fields else _FIELDS
            for name in fields.keys() - set(allowed):
                raise BadValue(f"'{name}' has no place here.{did_you_mean(name, allowed)} Use: {', '.join(allowed)}.")
            if "choices" not in fields:
                return _read_range(config, key, fields, place)
            entry = fields["choices"]
        if not isinstance(entry, list) or not entry:
            raise BadValue("expected a list of choices, or {low: A, high: B}. To fix one value, write [VALUE].")
    by_label = {_label(value): value for value in (_as_read(config, key, item, place) for item in entry)}
    return Dimension(key, CategoricalDistribution(list(by_label)), tuple(by_label.values()), place=place)


def _entries(document: Document, data: Settings, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any, str]]:
    """Each dotted key, with its entry and its place. Mappings may nest in place of the dots."""
    for key, entry in data.items():
        is_nested = isinstance(entry, dict) and entry and not {*_FIELDS, *_ALIASES} & entry.keys()
        if is_nested and all(isinstance(part, dict | list | None) for part in entry.values()):
            yield from _entries(document, entry, (*path, key))
        else:
            yield ".".join(map(str, (*path, key))), entry, document.place(*path, key)


def _fitted(config: RunConfig, key: str, entry: Any) -> Any:
    if key in _BUDGET_SHARES:
        limit = int(config.n_timesteps * _BUDGET_SHARES[key] / (config.n_envs if key == "n_steps" else 1))
        if isinstance(entry, list):
            return [value for value in entry if value <= limit] or entry[:1]
        return {**entry, "high": max(min(entry["high"], limit), entry["low"])}
    if key in SCHEDULE_KEYS and str(current_value(config, key)).startswith("lin_"):
        return {**entry, "schedule": "linear"}
    return entry


def default_entries(config: RunConfig) -> Entries:
    sections = read_yaml(Path(__file__).with_name("default_spaces.yml")).data
    entries, policy = sections.get(algorithm_of(config).base, {}), str(config.hyperparams.get("policy")).lower()
    if not policy.startswith(("mlp", "multiinput", "droq")):
        entries = {key: entry for key, entry in entries.items() if not key.endswith(("net_arch", "activation_fn"))}
    has_dropout = config.hyperparams.get("policy_kwargs", {}).get("dropout_rate") and algorithm_of(config).more_policies
    for name, applies in {"her": config.uses_her, "droq": has_dropout, "simba": policy == "simbapolicy"}.items():
        entries = {**entries, **(sections[name] if applies else {})}
    return {key: (_fitted(config, key, entry), "the default search space") for key, entry in entries.items()}


def pinned_keys(overrides: list[tuple[str, Any, str]]) -> Settings:
    """What the flags have fixed. `env_kwargs` merge, so only the entries given are."""
    pins: Settings = {}
    for key, value, place in overrides:
        pins.update(flatten({key: read_setting(key, value, place)}) if key == "env_kwargs" else {key: value})
    return pins


def _normalization(config: RunConfig) -> Entries:
    """With and without, in the form that the config or else the env asks for."""
    family = family_of(config.env)
    if family.is_shared or family.is_two_player or config.hyperparams.get("vec_env_wrapper"):
        return {}
    scaled = config.hyperparams.get("normalize") or fitting_normalization(probe_env(config).observation_space)
    return {"normalize": ([False, scaled], "the default search space")} if scaled else {}


def read_space(config: RunConfig, file: str | Settings | None, pins: Settings, *, normalize: bool = True) -> Space:
    entries = default_entries(config)
    entries |= _normalization(config) if entries and normalize else {}
    return build_space(config, entries, None if file is None else read_space_file(file), pins)


def read_space_file(file: str | Settings) -> Document:
    document = Document("search_space", file) if isinstance(file, dict) else read_yaml(Path(file).expanduser())
    if not isinstance(document.data, dict):
        raise ConfigError(f"{file} needs lines such as 'learning_rate: {{low: 1e-5, high: 1e-2, log: true}}'.")
    return document


def build_space(config: RunConfig, entries: Entries, document: Document | None, pins: Collection[str]) -> Space:
    """The default `entries`, or the document's, which replace them unless it says `extend: true`; less the pins."""
    if document is not None:
        data = dict(document.data)
        with errors_at(f"{document.place('extend')}: extend"):
            entries = entries if boolean(data.pop("extend", False)) else {}
        for key, entry, place in _entries(document, data):
            if is_null(entry) and key not in entries:
                raise ConfigError(f"{place}: {key} has no values, and is not in a default space that is extended.")
            entries = {name: kept for name, kept in entries.items() if not name.startswith(f"{key}.")}
            entries[key] = (entry, place)
    fixed = [key for key, (entry, _) in entries.items() if is_fixed_by_weights(key) and not is_null(entry)]
    if config.trained_agent and fixed:
        note(f"Not searching {', '.join(fixed)}: the weights of {Path(config.trained_agent).name} fix these.")
        pins = [*pins, *fixed]
    if "addons" in pins and "addons" not in entries:
        # Naming an add-on pins only the settings that are given with it.
        named = {re.split("[.:]", path)[-1]: given for path, given in components(config.hyperparams, "addons") if given}
        pins = [*(pin for pin in pins if pin != "addons"), *flatten(named, "addons.")]
    space = [
        _read_dimension(config, key, entry, place)
        for key, (entry, place) in entries.items()
        if not is_null(entry) and not any(f"{key}.".startswith(f"{pin}.") for pin in pins)
    ]
    if not space:
        raise ConfigError("There is nothing to search: the space is empty, or -params pins all of it.")
    first, places = {part.key: part.extremes()[0] for part in space}, {part.key: part.place for part in space}
    for dimension in space:
        for value in dimension.extremes():
            check_settings(with_settings(config, {**first, dimension.key: value}, places))
    return space
