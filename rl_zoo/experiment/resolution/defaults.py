"""Our own settings for an env that has no tuned ones, fitted to the env and to what the user has set."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection
from typing import Any

from gymnasium import Space, spaces
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.sections import load_config, shipped_config
from rl_zoo.config.settings import Settings, read_setting
from rl_zoo.core.errors import ZooError
from rl_zoo.core.spaces import parts_of
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import build_env
from rl_zoo.envs.registry import family_of, stdout_to_stderr
from rl_zoo.envs.vector.rescaling import rescaling_of
from rl_zoo.experiment.resolution.validation import check_settings

# A shipped setting gives way where the user has set one of these, with which it can't work or would have no effect.
_RIVALS = {"normalize": ("vec_env_wrapper",), "exploration_fraction": ("exploration",)}
_NEED_SINGLE_STEPS = {"replay_buffer_class", "optimize_memory_usage", "addons", "population"}


def without_clashes(
    shipped: Settings, config: RunConfig, given: Collection[str], say: Callable[[str], None]
) -> Settings:
    """A section less its n-step returns, where the user's buffer, add-on or own update might misread them."""
    spec = algorithm_of(config)
    causes = ["your own algorithm"] if spec.subclass else sorted(_NEED_SINGLE_STEPS.intersection(given))
    if not (spec.replays and causes and "n_steps" in shipped) or "n_steps" in given:
        return shipped
    say(f"With {causes[0]}, the shipped n_steps is left out. For a fair comparison, give other runs -params n_steps:1.")
    return {key: value for key, value in shipped.items() if key != "n_steps"}


def probe_spaces(config: RunConfig) -> tuple[Space[Any], Space[Any]]:
    """The observations and the actions of the config's env, which is made and closed."""
    bare = config.with_hyperparams(normalize=False, rescale_actions=False, frame_stack=None)
    bare = dataclasses.replace(bare, n_workers=min(config.n_workers, 1))
    bare.hyperparams.pop("n_envs", None)
    with stdout_to_stderr(), random_state_kept(), contextlib.closing(build_env(bare, "train", n_envs=1, seed=0)) as env:
        return env.observation_space, env.action_space


def fitting_normalization(observations: Space[Any]) -> bool | Settings | None:
    """The value of `normalize` that scales all that can be scaled. None for images, which the networks scale."""
    parts = parts_of(observations).values()
    if any(is_image_space(part) for part in parts):
        return None
    return any(isinstance(part, spaces.Box) for part in parts) or {"norm_obs": False}


def with_defaults(config: RunConfig, say: Callable[[str], None]) -> RunConfig:
    """Beneath the config's own settings. They were not chosen on images, games or a user's algorithm."""
    family, shipped = family_of(config.env), load_config(shipped_config("defaults")).data.get(config.algo)
    if shipped is None or config.algo_class or family.is_shared or family.is_two_player:
        return config
    given = config.hyperparams
    check_settings(config)
    observations, actions = probe_spaces(config)
    if (normalize := fitting_normalization(observations)) is None:
        return config
    defaults = {key: read_setting(key, value) for key, value in without_clashes(shipped, config, given, say).items()}
    defaults["normalize"] = normalize
    if rescaling_of(actions) is None:
        defaults.pop("rescale_actions", None)
    defaults = {key: x for key, x in defaults.items() if not given.keys() & {key, *_RIVALS.get(key, ())}}
    fitted = config.with_hyperparams(**defaults)
    try:
        check_settings(fitted)
    except ZooError:
        return config
    if defaults:
        listed = ", ".join(f"{key}: {value}" for key, value in defaults.items()).replace("True", "true")
        say(f"Using rl_zoo's defaults for an unknown env ({listed}). --sb3-defaults gives SB3's own.")
    if outside := [key for key in ("normalize", "rescale_actions") if key in defaults and normalize is True]:
        say(f"Outside rl_zoo, the zip needs the same {' and '.join(outside)}. `rl-zoo export` includes that.")
    return fitted
