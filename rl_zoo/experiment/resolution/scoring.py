"""Checks of a config's metrics, baselines and sets of scenarios."""

import os
from typing import Any

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scoring import QUANTITIES, Objective
from rl_zoo.core.errors import BadValue, did_you_mean
from rl_zoo.core.renames import map_strings
from rl_zoo.envs.baselines import build_rule, rule_of
from rl_zoo.envs.builder import as_config_error
from rl_zoo.envs.registry import family_of


def check_objective(config: RunConfig, objective: Objective) -> None:
    if objective.name not in (known := [*QUANTITIES, *config.metrics]):
        advice = (
            did_you_mean(objective.name, known) or f" For a value of the info, add metrics: {{{objective.name}: sum}}"
        )
        raise BadValue(f"'{objective.name}' is not one of: {', '.join(known)}.{advice}")


def _scenarios(config: RunConfig) -> Any:
    """What tells one env from another, however its files are spelt."""
    arguments = config.hyperparams.get("env_kwargs", {})
    return config.env, map_strings(lambda text: os.path.realpath(text) if os.path.exists(text) else text, arguments)


def _check_test_set(config: RunConfig) -> None:
    name, sets = config.held_out_set, config.eval_sets
    if name is None:
        return
    if name not in sets:
        listed = f"{did_you_mean(name, sets)} It has: {', '.join(sets) or 'none'}."
        raise config.error("test_set", f"test_set: eval_sets has no '{name}'.{listed}")
    for use, other in (("choose the best model", config.for_evaluation()), ("train", config)):
        if _scenarios(other) == _scenarios(config.for_evaluation(name)):
            raise config.error(
                "eval_sets",
                f"eval_sets: '{name}' is the test set, but its arguments are those used to {use}. "
                "Give it scenarios of its own, or another name.",
            )


def check_scoring(config: RunConfig) -> None:
    with as_config_error(config, "best_by"):
        check_objective(config, config.best_objective)
    for key in ("baselines", "eval_sets"):
        if getattr(config, key) and (family_of(config.env).is_shared or config.final_episodes == 0):
            cause = "final_episodes is 0" if config.final_episodes == 0 else "a running game can't be seeded"
            raise config.error(key, f"{key} are scored on common episodes, but {cause}. Remove them.")
    for name in config.baselines:
        with as_config_error(config, "baselines", f"baselines: {name}"):
            build_rule(rule_of(config, name))
    _check_test_set(config)
