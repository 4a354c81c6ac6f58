"""The table of add-ons, and building and starting those that a config names."""

import contextlib
import inspect
import re
from collections.abc import Sequence

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons import Addon
from rl_zoo.addons.base import changes_batches, changes_losses
from rl_zoo.algos.extension import Extensible
from rl_zoo.algos.step_budget import StepBudget
from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.arguments import arguments_for, check_arguments
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import Settings, components, read_fields
from rl_zoo.core.errors import BadValue, ZooError, did_you_mean
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.builder import Role, as_config_error, import_user_modules
from rl_zoo.envs.wrappers.general import Env
from rl_zoo.replay.columns import store_columns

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
# The add-ons that a key of the config turns on. Each is made from all the settings.
KEY_ADDONS = {"teacher": "rl_zoo.addons.teacher.Teacher", "constraints": "rl_zoo.addons.constraints.Constraints"}


def as_addon_error(config: RunConfig, addon: Addon) -> contextlib.AbstractContextManager[None]:
    kind = type(addon)
    names = {path: name for name, path in (ADDONS | KEY_ADDONS).items()}
    if (name := names.get(f"{kind.__module__}.{kind.__name__}", kind.__name__)) in KEY_ADDONS:
        return as_config_error(config, name, name)
    return as_config_error(config, "addons", f"addons: {name}")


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
    addons += [
        import_object(path)(config.hyperparams) for key, path in KEY_ADDONS.items() if config.hyperparams.get(key)
    ]
    return sorted(addons, key=lambda addon: addon.goes_last)


def extends_losses(config: RunConfig) -> bool:
    """Whether the model must be of our class, on any engine."""
    return any(map(changes_losses, build_addons(config)))


def wraps_envs(config: RunConfig) -> bool:
    return any(config.hyperparams.get(key) for key in ("addons", "teacher"))


def is_real_setting(config: RunConfig, key: str) -> bool:
    """Whether a dotted key, such as `addons.icm.scale`, names an add-on's setting that holds a float."""
    named = components(config.hyperparams, "addons") if key.startswith("addons.") else []
    for path, arguments in named:
        if setting := re.fullmatch(rf"addons\.{re.split('[.:]', path)[-1]}\.(\w+)", key):
            return isinstance(getattr(_build(path, arguments), setting[1], None), float)
    return False


def check_addons(config: RunConfig) -> None:
    if config.hyperparams.get("teaching") and not config.hyperparams.get("teacher"):
        raise config.error("teaching", "teaching: there is no teacher. Add one, as in teacher: rules.py:cautious")
    has_thread = any(path.endswith("ParallelTrainCallback") for path, _ in components(config.hyperparams, "callback"))
    for addon in build_addons(config):
        with as_addon_error(config, addon):
            addon.check(config, algorithm_of(config).stock_class())
            if has_thread and (changes_batches(addon) or changes_losses(addon)):
                raise BadValue("it can't change updates in ParallelTrainCallback's thread. Remove one of the two.")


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


class ServeExtensions(BaseCallback, ListedState):
    """Stores each step's columns, and sees that the algorithm applies the extensions."""

    model: Extensible
    reads_tensors = False

    def step_budget(self) -> StepBudget | None:
        """A chunk shows no infos, and its replayed batches have no columns."""
        return None if self._stores() or self.model._is_off_policy else StepBudget()

    def _stores(self) -> bool:
        return any(part.columns and part.reads_infos for part in self.model.extensions)

    def _on_step(self) -> bool:
        if self._stores():
            store_columns(self.model._buffer(), self.locals["infos"])
        if self.model._n_updates and not self.model._has_run_extensions:
            raise ZooError(
                f"{type(self.model).__name__} has its own `train`, which leaves out the losses that an add-on changes. "
                "Subclass the class in rl_zoo.sb3, and override a loss."
            )
        return True


def _attach_extension(addon: Addon, config: RunConfig, model: BaseAlgorithm) -> None:
    # Its networks are drawn from the run's seed, and leave the run's own random numbers as they were.
    with random_state_kept():
        if (extension := addon.extension()) is None:
            return
    if not isinstance(model, Extensible):
        raise BadValue(f"it changes the losses of the classes in rl_zoo.sb3, and {config.algo} is not one of them.")
    model.attach(extension)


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
            _attach_extension(addon, config, model)
            callbacks += addon.callbacks()
    return [ServeExtensions(), *callbacks] if isinstance(model, Extensible) and model.extensions else callbacks
