"""Listed scenarios: an env argument written as `{each: VALUES}` takes each value for one episode."""

import re

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import Settings
from rl_zoo.config.values import MAX_VALUES
from rl_zoo.core.errors import BadValue, brief

EACH = "each"


def _values(name: str, given: object) -> list[object]:
    if match := isinstance(given, str) and re.fullmatch(r"(\d+) ?(?:-|\u2013|\.\.) ?(\d+)", given.strip()):
        given = range(int(match[1]), int(match[2]) + 1)
    if not isinstance(given, list | tuple | range) or not given:
        raise BadValue(f"{name}: `each` takes a list, or a range such as 0-11, and not {brief(given)}.")
    if given[MAX_VALUES:]:
        raise BadValue(f"{name}: that is more than {MAX_VALUES:,} scenarios.")
    return list(given)


def listed_scenarios(arguments: Settings) -> list[Settings]:
    """The env's arguments in each scenario. Empty if no argument lists values."""
    lists = {
        name: _values(name, value[EACH])
        for name, value in arguments.items()
        if isinstance(value, dict) and value.keys() == {EACH}
    }
    if len({len(values) for values in lists.values()}) > 1:
        lengths = " and ".join(f"{name} has {len(values)}" for name, values in lists.items())
        raise BadValue(f"scenario k takes the k-th value of every `each`, but {lengths}. Make the lists equally long.")
    return [arguments | dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def scenarios_of(config: RunConfig) -> list[RunConfig]:
    """The config of the env in each scenario that it lists."""
    listed = listed_scenarios(config.hyperparams.get("env_kwargs") or {})
    return [config.with_hyperparams(env_kwargs=arguments) for arguments in listed]


def in_first_scenario(config: RunConfig) -> RunConfig:
    """For an env that is only looked at, as for its spaces."""
    listed = listed_scenarios(config.hyperparams.get("env_kwargs") or {})
    return config.with_hyperparams(env_kwargs=listed[0]) if listed else config
