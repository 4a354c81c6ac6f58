"""The envs of a run, and the checks of whether its algorithm can learn in them."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons import Addon
from rl_zoo.algos.table import ALGORITHMS, algorithm_of, uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.process.forks import spare_cores
from rl_zoo.core.spaces import (
    AS_CONTINUOUS,
    BOUND_ACTIONS,
    bounded_values,
    check_same_spaces,
    choices_of,
    describe_spaces,
    is_integer_box,
)
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import Role, build_env, has_sets
from rl_zoo.envs.vector.normalization import get_statistics, set_statistics
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.envs.vector.standard_spaces import key_order
from rl_zoo.envs.video import grab_frame
from rl_zoo.experiment.building.addons import wrap_env, wrap_vec, wraps_envs
from rl_zoo.experiment.building.structured import critic_only_keys, scale_items

# Far from the training envs' seeds, and from those of the next runs in a sweep.
EVALUATION_SEED_OFFSET = 1_000_003


class Envs(NamedTuple):
    train: VecEnv
    evaluation: VecEnv | None


def make_env(
    config: RunConfig, role: Role, n_envs: int, seed: int, addons: Sequence[Addon] = (), **options: Any
) -> VecEnv:
    """`build_env`, with what the algorithm and the add-ons need. The options are its own."""
    return build_env(
        config,
        role,
        n_envs=n_envs,
        seed=seed,
        replays=algorithm_of(config).replays,
        masks=uses_masks(config),
        wrap_env=partial(wrap_env, config, role) if wraps_envs(config) else None,
        wrap_vec=partial(wrap_vec, config, role, addons),
        **options,
    )


def completed(config: RunConfig, env: VecEnv) -> RunConfig:
    """With what only the env can tell: the default policy, and the order of its keys."""
    base = base_of(env)
    orders = {"env": base.describe_env()["key_order"], "agent": key_order(base.observation_space)}
    policy = config.hyperparams.get("policy") or algorithm_of(config).default_policy(env.observation_space)
    orders = {name: keys for name, keys in orders.items() if keys}
    # With more items, an env has more actions, and this number stays.
    ordinary = (
        {"ordinary_actions": count} if (count := getattr(env.action_space, "n_ordinary", None)) is not None else {}
    )
    return dataclasses.replace(config.with_hyperparams(policy=policy, **ordinary), key_orders=orders)


def make_envs(config: RunConfig, addons: Sequence[Addon], cleanup: contextlib.ExitStack, n_workers: int = 0) -> Envs:
    """The envs to train and to evaluate in, checked. `cleanup` closes them.

    :param n_workers: for the training envs, where the config names none
    """
    own = dataclasses.replace(config, n_workers=config.n_workers or n_workers)
    if n_workers and spare_cores():
        # Known simulators survive a fork, which spares them seconds of imports.
        own = own.with_hyperparams(vec_env_kwargs={"start_method": "fork", **own.hyperparams.get("vec_env_kwargs", {})})
    train = make_env(own, "train", config.n_envs, config.seed, addons=addons)
    cleanup.callback(train.close)
    config, evaluation = completed(config, train), None
    check_env(config, train)
    if config.eval_freq >= 0:
        seed = (config.seed + EVALUATION_SEED_OFFSET) % 2**32
        evaluation = make_env(config.for_evaluation(), "evaluate", config.n_eval_envs, seed, addons=addons)
        cleanup.callback(evaluation.close)
        check_same_spaces(describe_spaces(train), evaluation, config.env_name, "the evaluation env")
    if config.video_every:
        with temporary_env(config, train, 1, config.seed, addons, render_mode="rgb_array") as env:
            env.reset()
            grab_frame(env)
    return Envs(train, evaluation)


@contextlib.contextmanager
def temporary_env(
    config: RunConfig, like: VecEnv, n_envs: int, seed: int, addons: Sequence[Addon], **options: Any
) -> Iterator[VecEnv]:
    """An env to play in during training, with the statistics of `like`. Training's generators do not move."""
    with random_state_kept(), contextlib.closing(make_env(config, "evaluate", n_envs, seed, addons, **options)) as env:
        set_statistics(env, get_statistics(like))
        yield env


def scale_new_policy(config: RunConfig, model: Any, addons: Sequence[Addon]) -> None:
    if has_sets(model.env):
        with temporary_env(config.for_training(), model.env, 1, config.seed, addons) as env:
            scale_items(config, model.policy, env)


def reset_env(model: Any) -> None:
    """What `learn` does first. Done earlier, an env that can't reset fails before a run folder is made."""
    model._last_obs = model.env.reset()
    model._last_episode_starts = np.ones(model.n_envs, bool)
    if model.get_vec_normalize_env() is not None:
        model._last_original_obs = model.get_vec_normalize_env().get_original_obs()


def check_spaces(config: RunConfig, env: VecEnv) -> None:
    """Whether any algorithm can read this env."""
    # The vector env itself never gives these.
    if isinstance(env.observation_space, spaces.Tuple):
        raise ConfigError(f"A vec_env_wrapper of {config.env_name} gives Tuple observations. Let it give a Dict.")


def check_env(config: RunConfig, env: VecEnv) -> None:
    """Whether the algorithm can learn in this env."""
    spec, actions, observations = algorithm_of(config), env.action_space, env.observation_space
    if not spec.can_choose(actions):
        fitting = [name for name, other in ALGORITHMS.items() if other.can_choose(actions)]
        kind = "continuous" if isinstance(actions, spaces.Box) else type(actions).__name__
        kind = "mixed discrete and continuous" if choices_of(actions) else kind
        advice = (
            f"Use one of: {', '.join(fitting)}." if fitting else "Wrap the env so that its actions are Box or Discrete."
        )
        if is_integer_box(base_of(env).describe_env()["action_space"]) and spaces.Box in spec.actions:
            advice += f" Actions in a Box of integers are discrete. {AS_CONTINUOUS}"
        raise ConfigError(f"{config.algo} can't choose the {kind} actions of {config.env_name}. {advice}")
    if isinstance(actions, spaces.Box):
        # A policy that squashes its actions spreads them over the whole range, which even the largest float overflows.
        is_squashed = spec.replays or config.hyperparams.get("policy_kwargs", {}).get("squash_output")
        if not (bounded_values(actions).all() if is_squashed else actions.is_bounded()):
            raise ConfigError(f"{config.env_name} has actions in {actions}, which lacks a bound. {BOUND_ACTIONS}")
    check_spaces(config, env)
    critic_only_keys(config, env)
    policy = str(config.hyperparams.get("policy", "")).lower()
    fits_any = "." in policy or policy in map(str.lower, spec.more_policies)
    if not fits_any and isinstance(observations, spaces.Dict) != policy.startswith("multiinput"):
        fitting_policy = spec.default_policy(observations)
        advice = (
            f"Use {fitting_policy}, or remove the key."
            if fitting_policy.lower() != policy
            else "Add: env_wrapper: gymnasium.wrappers.FlattenObservation"
        )
        raise config.error(
            "policy",
            f"policy: {config.hyperparams['policy']} does not fit {type(observations).__name__} observations. {advice}",
        )
    if config.uses_her:
        is_goal_env = isinstance(observations, spaces.Dict) and {"achieved_goal", "desired_goal"} <= observations.keys()
        if not is_goal_env or not env.has_attr("compute_reward"):
            raise config.error(
                "replay_buffer_class",
                "HER needs a goal env: Dict observations with achieved_goal and desired_goal, and compute_reward().",
            )


def _first_mask(env: VecEnv) -> Any:
    if env.has_attr("action_masks"):
        return env.env_method("action_masks", indices=0)[0]
    return env.unwrapped.reset_infos[0].get("action_mask")


def offers_unused_masks(config: RunConfig, env: VecEnv) -> bool:
    """Whether an env that was just reset has masks that the algorithm could use, and the config is silent on them."""
    keys = config.hyperparams.keys()
    rivals = any(config.hyperparams.get(key) for key in ("replay_buffer_class", "optimize_memory_usage"))
    spec = algorithm_of(config)
    if spec.replays and config.hyperparams.get("action_items") and not uses_masks(config):
        if "action_masks" in keys or rivals:
            raise config.error("action_items", "action_items: dqn needs action_masks, and its own replay buffer.")
        return True
    if not (spec.replays and "action_masks" in spec.extra_keys) or "action_masks" in keys or rivals:
        return False
    return np.shape(_first_mask(env)) == (env.action_space.n,)  # type: ignore[attr-defined]


def check_masks(config: RunConfig, env: VecEnv) -> None:
    """Check the action masks of an env that was just reset."""
    if not uses_masks(config):
        return
    takes_buttons = algorithm_of(config).masks and isinstance(env.action_space, spaces.MultiBinary)
    if not takes_buttons and not isinstance(env.action_space, spaces.Discrete | spaces.MultiDiscrete):
        raise config.error(
            "action_masks", f"action_masks: {config.env_name} has no discrete actions to mask. Remove it."
        )
    env.env_method("action_masks")
