"""The `population` setting: its defaults, and what it can't be combined with."""

from dataclasses import dataclass, field

import numpy as np

from rl_zoo.algos.table import ALGORITHMS, algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import Settings

# They act on the steps, the time or the logs of a single learner.
_SINGLE_RUN_OPTIONS = ("stop_patience", "max_updates", "max_time", "best_by", "progress", "tensorboard_log", "track")


@dataclass(frozen=True)
class Population:
    kind: str
    size: int = 4
    rounds: int = 10
    temperature: float = 1.0
    space: Settings = field(default_factory=dict)


def population_of(config: RunConfig) -> Population | None:
    setting = config.hyperparams.get("population")
    return Population(**setting) if setting else None


def derived_seed(*numbers: int) -> int:
    """A seed that is unrelated to those of the runs beside this one in a sweep."""
    # SeedSequence ignores trailing zeros, so the count goes in too.
    return int(np.random.SeedSequence([len(numbers), *numbers]).generate_state(1)[0] >> 1)


def _problem_with_pbt(config: RunConfig) -> str | None:
    if "temperature" in config.hyperparams["population"]:
        return "temperature is for kind: shared_replay. Remove it."
    if config.eval_freq < 0:
        return "pbt ranks its members by evaluation, which a negative --eval-freq turns off. Remove that."
    for name in _SINGLE_RUN_OPTIONS:
        if getattr(config, name) != getattr(RunConfig(), name):
            return f"pbt can't honour --{name.replace('_', '-')}, which is for a single learner. Remove it."
    return None


def _problem_with_shared_replay(config: RunConfig) -> str | None:
    if "space" in config.hyperparams["population"]:
        return "members that share a replay buffer share their settings too. Remove the space, or use kind: pbt."
    if not algorithm_of(config).replays:
        fitting = ", ".join(name for name, spec in ALGORITHMS.items() if spec.replays)
        return f"{config.algo} has no replay buffer to share. Use kind: pbt, or one of: {fitting}."
    if config.hyperparams.get("use_sde"):
        return "shared_replay can't pass gSDE's noise between members. Add: -params use_sde:false"
    return None


def check_population(config: RunConfig) -> None:
    if population := population_of(config):
        problem = _problem_with_pbt(config) if population.kind == "pbt" else _problem_with_shared_replay(config)
        if problem:
            raise config.error("population", f"population: {problem}")
