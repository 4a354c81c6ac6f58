"""Mixed actions and `critic_only`: checking that a run can have them, and giving it the policy that they need."""

from typing import Any

from stable_baselines3.common.policies import ActorCriticCnnPolicy
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import ALGORITHMS, algorithm_of
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.spaces import choices_of, hidden_keys
from rl_zoo.envs.builder import as_config_error

# By its path, as importing it imports sb3-contrib.
_POLICY = "rl_zoo.policies.StructuredPolicy"


def critic_only_keys(config: RunConfig, env: VecEnv) -> list[str]:
    """The keys of the agent's observation that the config hides from the actor, checked."""
    names = config.hyperparams.get("critic_only")
    if not names:
        return []
    if not algorithm_of(config).structured:
        fitting = " or ".join(name for name, spec in ALGORITHMS.items() if spec.structured and not spec.subclass)
        raise config.error(
            "critic_only", f"critic_only: {config.algo} can't hide keys from its actor. Use {fitting}, or remove it."
        )
    with as_config_error(config, "critic_only"):
        return hidden_keys(env.observation_space, names)


def structured_arguments(config: RunConfig, env: VecEnv, arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of an algorithm's arguments that must change for mixed actions or for `critic_only`."""
    hidden, policy = critic_only_keys(config, env), arguments["policy"]
    if not hidden and not choices_of(env.action_space):
        return {}
    ours = import_object(_POLICY)
    options = {**(arguments.get("policy_kwargs") or {}), **({"critic_only": hidden} if hidden else {})}
    if policy is ActorCriticCnnPolicy:
        options.setdefault("features_extractor_class", NatureCNN)
    if policy in algorithm_of(config).base_class().policy_aliases.values():
        policy = ours
    elif not issubclass(policy, ours):
        need = "critic_only" if hidden else "actions that mix discrete and continuous parts"
        raise config.error("policy", f"policy: for {need}, {policy.__name__} must be a subclass of {_POLICY}.")
    return {"policy": policy, "policy_kwargs": options}
