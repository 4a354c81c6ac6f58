"""Our own settings for an env that has no tuned ones, fitted to the env and to what the user has set."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import ALGORITHMS, LOSSES, algorithm_of, uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.sections import load_config, shipped_config
from rl_zoo.config.settings import Settings, read_setting
from rl_zoo.core.errors import ZooError
from rl_zoo.core.process import watchdog
from rl_zoo.core.spaces import parts_of, set_role
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import build_env
from rl_zoo.envs.random_play import step_seconds
from rl_zoo.envs.registry import family_of, stdout_to_stderr
from rl_zoo.envs.vector.rescaling import rescaling_of
from rl_zoo.experiment.resolution.validation import check_settings

# What trains an env with action masks, unless the user names an algorithm.
MASKED_ALGO = "maskable_ppo"
# A shipped setting gives way where the user has set one of these, with which it can't work or would have no effect.
_RIVALS = {"normalize": ("vec_env_wrapper",), "exploration_fraction": ("exploration",)}
_NEED_SINGLE_STEPS = {"replay_buffer_class", "optimize_memory_usage", "addons", "population", "constraints"}


class Probe(NamedTuple):
    """What a look at an env has shown."""

    observation_space: Space[Any]
    action_space: Space[Any]
    has_masks: bool
    step_seconds: float


def offers_masks(env: VecEnv) -> bool:
    """Whether an env that was just reset says which of its actions are valid."""
    if not isinstance(env.action_space, ALGORITHMS[MASKED_ALGO].actions):
        return False
    infos = env.unwrapped.reset_infos
    return env.has_attr("action_masks") or (bool(infos) and np.ndim(infos[0].get("action_mask", 0)) > 0)


def unused_masks_warning(config: RunConfig, env: VecEnv) -> str | None:
    """Where the env has masks, and the run does not use them although the user has not turned them off."""
    if uses_masks(config) or "action_masks" in config.hyperparams or not offers_masks(env):
        return None
    return (
        f"{config.algo} ignores the action masks of {config.env_name}, so it will choose forbidden actions too. "
        f"To use them: --algo {MASKED_ALGO}"
    )


def probe_env(config: RunConfig, *, reset: bool = False, timed: bool = False) -> Probe:
    """Make the config's env, and close it. A mask in the info shows only with `reset`."""
    bare = config.with_hyperparams(normalize=False, rescale_actions=False, frame_stack=None, train_only={})
    bare = dataclasses.replace(bare, n_workers=min(config.n_workers, 1))
    bare.hyperparams.pop("n_envs", None)
    with stdout_to_stderr(), random_state_kept(), contextlib.closing(build_env(bare, "train", n_envs=1, seed=0)) as env:
        if reset and not isinstance(env.action_space, spaces.Box) and not offers_masks(env):
            # An env that can't be reset fails again when the run starts, where that is reported.
            with watchdog.watching(config.title, lambda _: None), contextlib.suppress(Exception):
                env.reset()
        has_masks = offers_masks(env)
        # Real hardware must get no trial actions, and is slow.
        is_real = not env.unwrapped.metadata.get("replayable", True)
        seconds = 0.0 if has_masks or not timed else math.inf if is_real else step_seconds(env)
        return Probe(env.observation_space, env.action_space, has_masks, seconds)


def tuned_keys(config: RunConfig, keys: Iterable[str]) -> list[str]:
    """Those of a config file's keys that are arguments of the algorithm. A subclass's own arguments don't count."""
    spec = algorithm_of(config)
    arguments = {*spec.defaults(), *spec.extra_keys, "noise_type", "noise_std"} - spec.own_keys() - {"action_masks"}
    return [key for key in map(str, keys) if key.partition(".")[0] in arguments]


def without_clashes(
    shipped: Settings, config: RunConfig, given: Collection[str], say: Callable[[str], None]
) -> Settings:
    """A section less its n-step returns, where the user's buffer, add-on or own update might misread them."""
    spec = algorithm_of(config)
    has_own_update = spec.has_own("train", *LOSSES)
    causes = ["your own update"] if has_own_update else sorted(_NEED_SINGLE_STEPS.intersection(given))
    if not (spec.replays and causes and "n_steps" in shipped) or "n_steps" in given:
        return shipped
    say(f"With {causes[0]}, the shipped n_steps is left out. For a fair comparison, give other runs -params n_steps:1.")
    return {key: value for key, value in shipped.items() if key != "n_steps"}


def fitting_normalization(observations: Space[Any]) -> bool | Settings | None:
    """The value of `normalize` that scales all that can be scaled. None for images, which the networks scale."""
    parts = parts_of(observations).values()
    if any(is_image_space(part) for part in parts):
        return None
    return any(isinstance(part, spaces.Box) and not set_role(part) for part in parts) or {"norm_obs": False}


def is_valid(config: RunConfig) -> bool:
    try:
        check_settings(config)
    except ZooError:
        return False
    return True


def suits_masked_algo(config: RunConfig) -> bool:
    """Whether a config that was written for PPO can train with masks, which need their own policy and buffer."""
    settings = config.hyperparams
    has_own_parts = (
        settings.get("critic_only") or settings.get("rollout_buffer_class") or "." in settings.get("policy", "")
    )
    return not has_own_parts and is_valid(dataclasses.replace(config, algo=MASKED_ALGO))


def defaults_for(config: RunConfig, probe: Probe, say: Callable[[str], None]) -> Settings:
    """Those that the config leaves open. They were not chosen on images or board games, which get none."""
    spec, given = algorithm_of(config), config.hyperparams
    if (normalize := fitting_normalization(probe.observation_space)) is None or family_of(config.env).is_two_player:
        return {}
    sections = load_config(shipped_config("defaults")).data
    defaults = without_clashes(sections["all"] | sections.get(spec.base, {}), config, given, say)
    if isinstance(normalize, dict):
        defaults["normalize"] = normalize | ({} if defaults["normalize"] is True else defaults["normalize"])
    rate = read_setting("learning_rate", defaults.get("learning_rate", "lin_0"))
    if isinstance(rate, float) and (given.get("constraints") or given.get("action_items")):
        # At a constant rate, the last policy would still swing about a limit, or between items of nearly equal worth.
        defaults["learning_rate"] = f"lin_{rate}"
    if rescaling_of(probe.action_space) is None:
        del defaults["rescale_actions"]
    # A default that the user's subclass declares for itself is the user's choice.
    own, stock = spec.defaults(), ALGORITHMS.get(spec.base, spec).defaults()
    taken = {*given, *(key for key in defaults if own.get(key) != stock.get(key))}
    defaults = {key: read_setting(key, x) for key, x in defaults.items() if not taken & {key, *_RIVALS.get(key, ())}}
    if not is_valid(config.with_hyperparams(**defaults)):
        defaults = {key: x for key, x in defaults.items() if is_valid(config.with_hyperparams(**{key: x}))}
    if defaults:
        listed = ", ".join(f"{key}: {value}" for key, value in defaults.items()).replace("True", "true")
        say(f"Using rl_zoo's defaults for an unknown env ({listed}). --sb3-defaults gives SB3's own.")
    if outside := [key for key in ("normalize", "rescale_actions") if key in defaults and normalize is True]:
        say(f"Outside rl_zoo, the zip needs the same {' and '.join(outside)}. `rl-zoo export` includes that.")
    return defaults
