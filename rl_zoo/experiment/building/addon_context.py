"""Joining add-ons to a run. They get the harness's tools from here, so they never import it."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons import Addon, Context
from rl_zoo.algos.state import load_model_state, model_state
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.experiment.building.addons import as_addon_error, build_addons
from rl_zoo.experiment.building.envs import make_env
from rl_zoo.experiment.building.models import make_model


def _make_another_model(config: RunConfig, env: VecEnv) -> BaseAlgorithm:
    with random_state_kept():
        return make_model(config, env)


def make_addons(
    config: RunConfig, source: Path | None, load_agent: Callable[..., Any], is_resumed: bool = False
) -> list[Addon]:
    addons = build_addons(config)
    context = Context(
        config, source, is_resumed, addons, make_env, _make_another_model, load_agent, model_state, load_model_state
    )
    for addon in addons:
        addon.context = context
    return addons


def start_addons(
    addons: Sequence[Addon], config: RunConfig, model: BaseAlgorithm, cleanup: contextlib.ExitStack
) -> list[BaseCallback]:
    """Hand the add-ons the model and the completed config. Returns their callbacks."""
    callbacks = []
    for addon in addons:
        addon.context.config, addon.context.model = config, model
        with as_addon_error(config, addon):
            addon.start()
            cleanup.callback(addon.close)
            callbacks += addon.callbacks()
    return callbacks
