"""Building an SB3 model from a config."""

import dataclasses
import errno
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.learner import Learner
from rl_zoo.algos.managed import Managed
from rl_zoo.algos.table import LOSSES, algorithm_of, without_own_keys
from rl_zoo.compiler.errors import Unsupported
from rl_zoo.config.arguments import arguments_for
from rl_zoo.config.imports import build_objects, import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import HARNESS_KEYS, SCHEDULE_KEYS
from rl_zoo.core.errors import BadValue, ConfigError
from rl_zoo.core.process.startup import imports_done, skip_torch_compiler
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import as_config_error
from rl_zoo.experiment.building.addons import extends_losses
from rl_zoo.experiment.building.batches import skip_idle_rows
from rl_zoo.experiment.building.devices import choose_device, choose_threads
from rl_zoo.experiment.building.replay import buffer_capacity, make_own_buffer, needs_own_buffer, stacked_frames
from rl_zoo.experiment.building.sizes import check_model_fits
from rl_zoo.experiment.building.structured import structured_arguments
from rl_zoo.replay.buffers import grow_unreserved

_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}
_ACTING_KEYS: tuple[str, ...] = (
    "policy",
    "policy_kwargs",
    "use_sde",
    "action_masks",
    "exploration",
    "temperature",
    "critic_only",
)
_ACTING_KEYS += ("action_items", "set_attention")


def policy_class(config: RunConfig) -> Any:
    name, aliases = config.hyperparams["policy"], algorithm_of(config).stock_class().policy_aliases
    aliases = {**algorithm_of(config).more_policies, **aliases}
    # As in SBX, these arguments are enough to ask for DroQ's critics.
    is_droq = config.hyperparams.get("policy_kwargs", {}).keys() & {"dropout_rate", "layer_norm"}
    if is_droq and name.lower() in ("mlppolicy", "multiinputpolicy") and "DroQPolicy" in aliases:
        name = "DroQPolicy"
    by_lower = {alias.lower(): policy for alias, policy in aliases.items()}
    with as_config_error(config, "policy"):
        if "." not in name and name.lower() not in by_lower:
            raise BadValue(f"{config.algo} has no policy '{name}'. Use {', '.join(aliases)}, or a dotted path.")
        found = by_lower.get(name.lower(), name)
        return import_object(found) if isinstance(found, str) else found


def _arguments(config: RunConfig, env: VecEnv) -> dict[str, Any]:
    settings, spec = config.hyperparams, algorithm_of(config)
    given = {key: value for key, value in settings.items() if key not in (*HARNESS_KEYS, *spec.extra_keys)}
    arguments = build_objects(given, class_keys=True)
    arguments |= arguments_for(spec.stock_class(), {key: arguments[key] for key in spec.own_keys() & given.keys()})
    arguments["policy"] = policy_class(config)
    arguments |= structured_arguments(config, env, arguments)
    for key in SCHEDULE_KEYS:
        if isinstance(arguments.get(key), str):
            arguments[key] = LinearSchedule(float(arguments[key].removeprefix("lin_")), 0.0, 1.0)
    if isinstance(arguments.get("train_freq"), list):
        arguments["train_freq"] = tuple(arguments["train_freq"])
    if settings.get("noise_type"):
        zeros = np.zeros(env.action_space.shape or ())
        arguments["action_noise"] = _NOISES[settings["noise_type"]](zeros, zeros + settings["noise_std"])
    if arguments.get("optimize_memory_usage"):
        # SB3 refuses both at once, and older configs name only the first.
        arguments["replay_buffer_kwargs"] = {
            "handle_timeout_termination": False,
            **arguments.get("replay_buffer_kwargs", {}),
        }
    return arguments


@cache
def _combined(name: str, *bases: type) -> Any:
    return type(name, bases, {}) if len(bases) > 1 else bases[0]


def _uses_extra_keys(config: RunConfig) -> bool:
    return bool(config.hyperparams.keys() & algorithm_of(config).extra_keys)


def _model_class(config: RunConfig, mixins: tuple[type, ...], is_compiled: bool) -> Any:
    """The mixins, then the user's subclass, then our class where the engine or an extra setting needs it, or SB3's."""
    spec = algorithm_of(config)
    is_ours = is_compiled or _uses_extra_keys(config) or extends_losses(config)
    base = import_object(spec.ours if spec.ours and is_ours else spec.stock)
    return _combined(spec.title, *dict.fromkeys([*mixins, *filter(None, [spec.subclass]), base]))


def _construct(kind: Any, config: RunConfig, env: VecEnv, arguments: dict[str, Any]) -> Any:
    skip_torch_compiler()
    imports_done()
    with as_config_error(config, "policy_kwargs", f"{kind.__name__} refuses these settings"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="This system does not have apparently enough memory")
        model = kind(env=env, seed=config.seed, device=choose_device(config, env), verbose=0, **arguments)
    if _uses_extra_keys(config):
        model.extend(without_own_keys(config).hyperparams)
    return model


def _construct_with_replay(kind: Any, config: RunConfig, env: VecEnv, share_frames: bool) -> Any:
    arguments, ours = _arguments(config, env), without_own_keys(config)
    wanted = arguments.get("buffer_size", algorithm_of(config).defaults()["buffer_size"])
    n_stack = stacked_frames(config, env) if share_frames else 1
    capacity = buffer_capacity(config, env, wanted, n_stack)
    can_grow = config.ignore_memory_check and sys.platform == "linux" and not arguments.get("replay_buffer_class")
    size = config.n_envs if can_grow else capacity
    try:
        if needs_own_buffer(ours, env, n_stack):
            # The zip goes on naming a stock buffer, so that plain SB3 loads it.
            stock = {"buffer_size": config.n_envs, **({} if env.observation_space.shape else {"n_steps": 1})}
            model = _construct(kind, config, env, arguments | stock)
            model.replay_buffer = make_own_buffer(ours, model, size, n_stack)
        else:
            model = _construct(kind, config, env, {**arguments, "buffer_size": size})
        if can_grow:
            grow_unreserved(model.replay_buffer, max(capacity, config.n_envs))
    except (MemoryError, OSError) as error:
        if getattr(error, "errno", errno.ENOMEM) != errno.ENOMEM:
            raise
        raise config.error("buffer_size", "buffer_size: the system refuses a buffer this large. Lower it.") from None
    model.buffer_size = wanted
    return model


def _compiled_model(config: RunConfig, build: Callable[[], Any], say: Callable[[str], None]) -> Any:
    spec = algorithm_of(config)
    if spec.ours is None:
        raise Unsupported(f"{config.algo} has no compiled version")
    if clashes := spec.clashes():
        hint = " (a subclass of the class in rl_zoo.sb3 can override that)" * (clashes[0] in LOSSES)
        raise Unsupported(f"{spec.title} has its own {clashes[0]}{hint}")
    # Only a built model can tell whether the engine covers it.
    model = build()
    model._engine.say = say
    model.start_engine()
    acting, updating = model.compile()
    if (acting and updating) or (config.engine == "compiled" and (acting or updating)):
        raise Unsupported([*acting, *updating][0])
    for work, reasons in (("acts", acting), ("updates", updating)):
        for reason in reasons[:1]:
            say(f"Engine: compiled, but torch {work}, because {reason}.")
    return model


def make_model(
    config: RunConfig,
    env: VecEnv,
    mixins: tuple[type, ...] = (Managed,),
    *,
    leads: bool = False,
    share_frames: bool = True,
) -> Any:
    """A new model, on the compiled engine where the config allows it. This seeds the global generators.

    :param leads: whether it is the run's own model, which sets torch's threads and says why it is not compiled
    :param share_frames: whether a replay buffer may hold each frame of a stack only once
    """
    spec, threads = algorithm_of(config), torch.get_num_threads()
    check_model_fits(config, env, on_cpu=choose_device(config, env).type == "cpu")

    def build(is_compiled: bool) -> Any:
        kind = _model_class(config, mixins, is_compiled)
        torch.set_num_threads(threads)
        if "buffer_size" in spec.defaults():
            model = _construct_with_replay(kind, config, env, share_frames)
        else:
            model = _construct(kind, config, env, _arguments(config, env))
        skip_idle_rows(config, model)
        if isinstance(model, Learner):
            model._engine.checks_env = model._engine.takes_chunks = False
            model.start_engine(is_compiled=False)
        if leads:
            torch.set_num_threads(choose_threads(config, model, is_compiled))
        return model

    if config.engine != "sb3":
        try:
            return _compiled_model(config, lambda: build(is_compiled=True), config.say if leads else lambda _: None)
        except Unsupported as reason:
            if config.engine == "compiled":
                raise ConfigError(f"--engine compiled can't be used: {reason}. Use --engine auto.") from None
            if leads:
                config.say(f"Engine: sb3, because {reason}.")
    return build(is_compiled=False)


def engine_of(model: BaseAlgorithm) -> str:
    return "compiled" if isinstance(model, Learner) and model._engine.setting.is_compiled else "sb3"


def make_player(config: RunConfig, env: VecEnv) -> BaseAlgorithm:
    """A model that only acts, so that settings which matter only to training can't get in the way."""
    spec = algorithm_of(config)
    acting = {key: value for key, value in config.hyperparams.items() if key in (*_ACTING_KEYS, *spec.own_keys())}
    acting["policy_kwargs"] = {
        key: value for key, value in acting.get("policy_kwargs", {}).items() if not key.startswith("optimizer_")
    }
    small = {"buffer_size": 1} if spec.replays else {"n_steps": 2, "batch_size": 2}
    acting.update({key: value for key, value in small.items() if key in spec.defaults().keys() - spec.own_keys()})
    config = dataclasses.replace(config, hyperparams=acting, seed=max(config.seed, 0))
    with random_state_kept():
        return _construct(_model_class(config, (), False), config, env, _arguments(config, env))
