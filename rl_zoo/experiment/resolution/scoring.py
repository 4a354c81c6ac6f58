"""Checks of a config's metrics, baselines and sets of scenarios."""

import json
import os

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scenarios import listed_scenarios, scenarios_of
from rl_zoo.config.scoring import QUANTITIES, Objective
from rl_zoo.core.errors import BadValue, did_you_mean
from rl_zoo.core.renames import map_strings
from rl_zoo.envs.baselines import build_rule, rule_of
from rl_zoo.envs.builder import as_config_error
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.scoring.plan import set_names


def check_objective(config: RunConfig, objective: Objective) -> None:
    if objective.name not in (known := [*QUANTITIES, *config.metrics]):
        advice = (
            did_you_mean(objective.name, known) or f" For a value of the info, add metrics: {{{objective.name}: sum}}"
        )
        raise BadValue(f"'{objective.name}' is not one of: {', '.join(known)}.{advice}")


def _scenarios(config: RunConfig) -> list[str]:
    """What tells each of an env's scenarios from any other, however its files are spelt."""

    def real(text: str) -> str:
        return os.path.realpath(text) if os.path.exists(text) else text

    arguments = [part.hyperparams.get("env_kwargs", {}) for part in scenarios_of(config) or [config]]
    return [json.dumps([config.env, map_strings(real, part)], sort_keys=True, default=repr) for part in arguments]


def _check_scenarios(config: RunConfig) -> None:
    envs = {name: config.for_evaluation(name) for name in set_names(config)}
    for name, env in envs.items():
        key, subject = ("eval_sets", f"eval_sets: {name}") if name else ("eval_env_kwargs", "")
        with as_config_error(config, key, subject):
            if len(set(found := _scenarios(env))) < len(found):
                raise BadValue("it lists a scenario twice, which would count as two. Remove the repeat.")
    if family_of(config.env).is_shared and any(map(scenarios_of, envs.values())):
        raise config.error("eval_env_kwargs", "A running game has one instance, so it can't play listed scenarios.")
    if config.final_episodes and not config.is_candidate and all(map(scenarios_of, envs.values())):
        problem = "final_episodes: each listed scenario is played once, which fixes the number of episodes. Remove it."
        raise config.error("final_episodes", problem)


def _check_training_env(config: RunConfig) -> None:
    with as_config_error(config, "env_kwargs"):
        if listed_scenarios(config.for_training().hyperparams.get("env_kwargs") or {}):
            raise BadValue("`each` lists scenarios to score on. Move it to eval_sets or eval_env_kwargs.")


def _check_test_set(config: RunConfig) -> None:
    name, sets = config.held_out_set, config.eval_sets
    if name is None:
        return
    if name not in sets:
        listed = f"{did_you_mean(name, sets)} It has: {', '.join(sets) or 'none'}."
        raise config.error("test_set", f"test_set: eval_sets has no '{name}'.{listed}")
    for use, other in (("choose the best model", config.for_evaluation()), ("train", config.for_training())):
        if set(_scenarios(other)) & set(_scenarios(config.for_evaluation(name))):
            raise config.error(
                "eval_sets",
                f"eval_sets: '{name}' is the test set, but it has a scenario that is also used to {use}. "
                "Give it scenarios of its own, or another name.",
            )


def check_scoring(config: RunConfig, *, to_train: bool = True) -> None:
    if to_train:
        _check_training_env(config)
    with as_config_error(config, "best_by"):
        check_objective(config, config.best_objective)
    for limit in config.limits:
        with as_config_error(config, "constraints"):
            check_objective(config, Objective(limit.name))
            if config.best_by == "train":
                raise BadValue("best_by: train knows nothing of limits. Remove it.")
    for key in ("baselines", "eval_sets"):
        if getattr(config, key) and (family_of(config.env).is_shared or config.final_episodes == 0):
            cause = "final_episodes is 0" if config.final_episodes == 0 else "a running game can't be seeded"
            raise config.error(key, f"{key} are scored on common episodes, but {cause}. Remove them.")
    for name in config.baselines:
        with as_config_error(config, "baselines", f"baselines: {name}"):
            build_rule(rule_of(config, name))
    _check_scenarios(config)
    _check_test_set(config)
