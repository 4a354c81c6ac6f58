"""The table of add-ons, and building and starting those that a config names."""

import contextlib
import inspect
import re
from collections.abc import Sequence

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons import Addon
from rl_zoo.addons.base import changes_batches
from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.arguments import arguments_for, check_arguments
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import Settings, components, read_fields
from rl_zoo.core.errors import BadValue, did_you_mean
from rl_zoo.envs.builder import Role, as_config_error, import_user_modules
from rl_zoo.envs.wrappers.general import Env

ADDONS: dict[str, str] = {
    "icm": "rl_zoo.addons.curiosity.icm.Icm",
    "rnd": "rl_zoo.addons.curiosity.rnd.Rnd",
    "episodic_curiosity": "rl_zoo.addons.curiosity.episodic.EpisodicCuriosity",
    "normalize_advantages": "rl_zoo.addons.advantages.NormalizeAdvantages",
    "prefill": "rl_zoo.addons.prefill.Prefill",
    "override": "rl_zoo.addons.override.Override",
    "adversary": "rl_zoo.addons.adversary.Adversary",
    "self_play": "rl_zoo.addons.self_play.SelfPlay",
    "curriculum": "rl_zoo.addons.curriculum.Curriculum",
}


def as_addon_error(config: RunConfig, addon: Addon) -> contextlib.AbstractContextManager[None]:
    kind = type(addon)
    names = {path: name for name, path in ADDONS.items()}
    return as_config_error(
        config, "addons", f"addons: {names.get(f'{kind.__module__}.{kind.__name__}', kind.__name__)}"
    )


def _build(name: str, arguments: Settings) -> Addon:
    if name.isidentifier() and name not in ADDONS:
        raise BadValue(
            f"there is no such add-on.{did_you_mean(name, ADDONS)} "
            f"Use {', '.join(ADDONS)}, or your own class as package.module.Name or file.py:Name."
        )
    kind = import_object(ADDONS.get(name, name))
    if not (inspect.isclass(kind) and issubclass(kind, Addon)):
        raise BadValue("not an add-on. Subclass rl_zoo.addons.Addon.")
    check_arguments(kind, arguments)
    arguments = arguments_for(kind, read_fields(arguments, kind.readers))
    inspect.signature(kind).bind(**arguments)
    return kind(**arguments)


def build_addons(config: RunConfig) -> list[Addon]:
    """New add-ons with their settings, and no context."""
    addons = []
    for name, arguments in components(config.hyperparams, "addons"):
        import_user_modules(config)
        with as_config_error(config, "addons", f"addons: {name}"):
            addons.append(_build(name, arguments))
    return sorted(addons, key=lambda addon: addon.goes_last)


def is_real_setting(config: RunConfig, key: str) -> bool:
    """Whether a dotted key, such as `addons.icm.scale`, names an add-on's setting that holds a float."""
    named = components(config.hyperparams, "addons") if key.startswith("addons.") else []
    for path, arguments in named:
        if setting := re.fullmatch(rf"addons\.{re.split('[.:]', path)[-1]}\.(\w+)", key):
            return isinstance(getattr(_build(path, arguments), setting[1], None), float)
    return False


def check_addons(config: RunConfig) -> None:
    has_thread = any(path.endswith("ParallelTrainCallback") for path, _ in components(config.hyperparams, "callback"))
    for addon in build_addons(config):
        with as_addon_error(config, addon):
            addon.check(config, algorithm_of(config).stock_class())
            if has_thread and changes_batches(addon):
                raise BadValue("it can't change batches in ParallelTrainCallback's thread. Remove one of the two.")


def wrap_env(config: RunConfig, role: Role, env: Env) -> Env:
    for addon in build_addons(config):
        with as_addon_error(config, addon):
            env = addon.wrap_env(env, role)
    return env


def wrap_vec(config: RunConfig, role: Role, addons: Sequence[Addon], env: VecEnv) -> VecEnv:
    for addon in addons:
        with as_addon_error(config, addon):
            env = addon.wrap_vec(env, role)
    return env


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
