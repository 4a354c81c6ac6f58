"""Readers of the options that say how an agent is scored: its metrics, baselines, sets of scenarios and objective."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from rl_zoo.config.expressions import parse_expression
from rl_zoo.config.settings import Settings, dotted_path, mapping
from rl_zoo.config.values import choice, is_null, text
from rl_zoo.core.errors import BadValue, brief, errors_at

AGENT, RANDOM = "agent", "random"
# What every evaluation measures, beside the user's metrics.
QUANTITIES = ("return", "length", "success")
_SYNONYMS = {"reward": "return", "mean_return": "return", "success_rate": "success", "ep_length": "length"}
# These name columns of a monitor file, or of the tables of results.
_TAKEN = (*QUANTITIES, *_SYNONYMS, "r", "l", "t", "episode", "total_timesteps", "eval", "train")
_REDUCTION = choice("sum", "mean", "last", "min", "max", total="sum", average="mean", avg="mean", final="last")
_DIRECTION = r"(min|max)(?:imi[sz]e|imum)?"


def _parsed(value: Any) -> Any:
    is_expression = isinstance(value, str) and value.lstrip().startswith(("[", "{", "dict("))
    return parse_expression(value) if is_expression else value


def metrics(value: Any) -> dict[str, str]:
    """For each key of the info, how an episode's values become one."""
    value = _parsed(value)
    if isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value):
        value = {name: reduction for item in value for name, reduction in item.items()}
    if not is_null(value) and not isinstance(value, Mapping):
        raise BadValue(f"{brief(value)} does not say how to reduce each one. Write them as {{profit: sum, soc: last}}.")
    found = {}
    for name, reduction in mapping(value).items():
        if name in _TAKEN or not re.fullmatch(r"\w[\w ./-]*", name):
            raise BadValue(f"'{name}' can't name a metric. Give that value another key in the env's info.")
        with errors_at(name, BadValue):
            found[name] = _REDUCTION(reduction)
    return found


def eval_sets(value: Any) -> dict[str, Settings]:
    """By name, the env's arguments in each set."""
    value, found = _parsed(value), {}
    if not is_null(value) and not isinstance(value, Mapping):
        raise BadValue("expected a name for each set, with the env's arguments below it, as in test: {file: test.csv}.")
    for name, arguments in () if is_null(value) else value.items():
        if not is_null(arguments) and not isinstance(_parsed(arguments), Mapping):
            raise BadValue(f"{name}: expected the env's arguments, as in {name}: {{file: {arguments}}}.")
        found[text(name)] = mapping(arguments)
    return found


def _baseline(item: Any) -> list[tuple[str | None, str, Settings]]:
    """The name if one is given, the path and the arguments of each baseline in one entry."""
    if not isinstance(item, Mapping):
        return [(None, dotted_path(item), {})]
    found: list[tuple[str | None, str, Settings]] = []
    for key, entry in item.items():
        if re.search(r"\.py$", str(key)) and isinstance(entry, str):
            raise BadValue(f"write {key}:{entry} with no space after the colon.")
        if not isinstance(key, str) or re.search("[.:]", key) or key == RANDOM:
            found.append((None, dotted_path(key), {} if entry == RANDOM else mapping(entry)))
        else:
            found += [(key, path, arguments) for _, path, arguments in _baseline(entry)]
    return found


def baselines(value: Any) -> Settings:
    """By name, `path` or `{path: arguments}`. Random play is always scored, so it needs no entry."""
    value, found = _parsed(value), dict[str, Any]()
    items = [] if is_null(value) else value if isinstance(value, list | tuple) else [value]
    for given, path, arguments in (entry for item in items for entry in _baseline(item)):
        if path.lower() == RANDOM:
            continue
        name = given or re.split("[.:]", path)[-1]
        if name in (*found, AGENT, RANDOM):
            raise BadValue(f"the name '{name}' is taken. Name each baseline, as in {{cautious: rules.py:{name}}}.")
        found[name] = {path: arguments} if arguments else path
    return found


class Objective(NamedTuple):
    """A quantity or a metric, and whether less of it is better."""

    name: str
    minimize: bool = False

    @classmethod
    def parse(cls, value: Any) -> "Objective":
        if isinstance(value, Mapping) and len(value) == 1:
            value = ":".join(map(str, *value.items()))
        name, direction = text(value), "max"
        if match := re.fullmatch(rf"{_DIRECTION}[:= ]+(.+)", name, re.IGNORECASE):
            direction, name = match.groups()
        elif match := re.fullmatch(rf"(.+?)[:= ]+{_DIRECTION}", name, re.IGNORECASE):
            name, direction = match.groups()
        word = name.lower().replace("-", "_")
        return cls(_SYNONYMS.get(word, word) if word in _TAKEN else name, direction.lower() == "min")

    @property
    def sign(self) -> int:
        return -1 if self.minimize else 1

    @property
    def direction(self) -> Literal["minimize", "maximize"]:
        return "minimize" if self.minimize else "maximize"

    def __str__(self) -> str:
        return f"min:{self.name}" if self.minimize else self.name


def objective(value: Any) -> str:
    """`profit` or `min:cost`."""
    return str(Objective.parse(value))
