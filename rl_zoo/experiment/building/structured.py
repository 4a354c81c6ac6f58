"""Mixed actions, sets and `critic_only`: checking that a run can have them, and giving it the policy that they need."""

import itertools
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticCnnPolicy
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import ALGORITHMS, algorithm_of
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.spaces import choices_of, hidden_keys, parts_of, set_role
from rl_zoo.envs.builder import as_config_error, has_sets
from rl_zoo.envs.random_play import random_steps

# The steps of random play by which the items of a set are scaled.
_SAMPLED_STEPS = 1000


def _policy_for(config: RunConfig, key: str, field: str) -> Any:
    """By its path, as importing it imports sb3-contrib."""
    if (name := getattr(algorithm_of(config), field)) is None:
        fitting = ", ".join(name for name, spec in ALGORITHMS.items() if getattr(spec, field) and not spec.subclass)
        raise config.error(key, f"{key}: {config.algo} has no policy for it. Remove it, or use one of: {fitting}.")
    return import_object(f"rl_zoo.policies.{name}")


def critic_only_keys(config: RunConfig, env: VecEnv) -> list[str]:
    """The keys of the agent's observation that the config hides from the actor, checked."""
    if not (names := config.hyperparams.get("critic_only")):
        return []
    _policy_for(config, "critic_only", "asymmetric")
    with as_config_error(config, "critic_only"):
        return hidden_keys(env.observation_space, names)


def _set_options(config: RunConfig, env: VecEnv, options: dict[str, Any]) -> dict[str, Any]:
    settings, extractor = config.hyperparams, options.get("features_extractor_class")
    if not has_sets(env):
        for key in [key for key in ("max_items", "set_attention", "ordinary_actions") if settings.get(key)]:
            raise config.error(key, f"{key}: {config.env_name} observes no Sequence or Graph. Remove it.")
        return {}
    if settings.get("ordinary_actions") and not settings.get("action_items"):
        raise config.error("ordinary_actions", "ordinary_actions goes with action_items. Add that, or remove it.")
    ours = import_object("rl_zoo.policies.sets.SetExtractor")
    own = {"attention": settings.get("set_attention"), "picks": getattr(env.action_space, "picks", None)}
    own = {key: value for key, value in own.items() if value}
    if own and extractor and not issubclass(extractor, ours):
        problem = (
            "for action_items and set_attention, a features extractor must subclass rl_zoo.policies.sets.SetExtractor."
        )
        raise config.error("policy_kwargs", f"policy_kwargs: {problem}")
    if "picks" in own and settings.get("dueling"):
        raise config.error("dueling", "dueling needs a fixed number of actions. Remove it, or action_items.")
    given = options.get("features_extractor_kwargs") or {}
    return {"features_extractor_class": extractor or ours, "features_extractor_kwargs": {**given, **own}}


def structured_arguments(config: RunConfig, env: VecEnv, arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of an algorithm's arguments that must change."""
    hidden, policy, given = critic_only_keys(config, env), arguments["policy"], arguments.get("policy_kwargs") or {}
    options = {**given, **_set_options(config, env, given), **({"critic_only": hidden} if hidden else {})}
    if config.hyperparams.get("action_items"):
        need, ours = "action_items", _policy_for(config, "action_items", "pointer")
    elif hidden or choices_of(env.action_space):
        need = "critic_only" if hidden else "actions that mix discrete and continuous parts"
        ours = _policy_for(config, "critic_only", "asymmetric")
    else:
        return {} if options == given else {"policy_kwargs": options}
    if policy is ActorCriticCnnPolicy:
        options.setdefault("features_extractor_class", NatureCNN)
    if policy in algorithm_of(config).base_class().policy_aliases.values():
        policy = ours
    elif not issubclass(policy, (ours, import_object("rl_zoo.policies._Asymmetric"))):
        path = f"{ours.__module__}.{ours.__name__}"
        raise config.error("policy", f"policy: for {need}, {policy.__name__} must be a subclass of {path}.")
    return {"policy": policy, "policy_kwargs": options}


def _check_ordinary_actions(config: RunConfig, env: VecEnv, counts: np.ndarray) -> None:
    """Where nobody has said how many items there can be, every action is taken to pick one."""
    is_stated = env.has_attr("max_items") or config.hyperparams.get("max_items") or env.action_space.n_ordinary  # type: ignore[attr-defined]
    most, n_actions = int(counts.max()), int(env.action_space.n)  # type: ignore[attr-defined]
    if is_stated or most == n_actions:
        return
    fix = f"If the actions from {most} on pick no item, add max_items: {most}."
    if (counts == most).mean() > 0.02:
        seen = f"random play often saw {most} items and never more, but there are {n_actions} actions."
        raise config.error("action_items", f"action_items: {seen} {fix} If they all do, add max_items: {n_actions}.")
    config.say(f"Each of the {n_actions} actions picks an item. If the last ones don't, state max_items.")


def scale_items(config: RunConfig, policy: Any, env: VecEnv) -> None:
    """Fit a new policy's networks for sets to random play in `env`."""
    first = env.reset()
    steps = itertools.islice(random_steps(env, env.has_attr("action_masks"), config.seed), _SAMPLED_STEPS)
    seen = [parts_of(part) for part in (first, *(step[0] for step in steps))]
    keys = [key for key, part in parts_of(env.observation_space).items() if set_role(part)]
    tables = {key: np.concatenate([part[key] for part in seen]) for key in keys}
    if picks := getattr(env.action_space, "picks", None):
        _check_ordinary_actions(config, env, tables[picks][:, :, 0].sum(axis=1))
    kind = import_object("rl_zoo.policies.sets.SetExtractor")
    for extractor in [module for module in policy.modules() if isinstance(module, kind)]:
        extractor.fit({key: torch.as_tensor(table, device=policy.device) for key, table in tables.items()})
