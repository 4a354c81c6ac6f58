"""Building an SB3 model from a config."""

import errno
import sys
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule, get_device
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.core.config import RunConfig
from rl_zoo.core.console import size_text
from rl_zoo.core.errors import ConfigError, describe
from rl_zoo.core.imports import build_objects, import_object
from rl_zoo.core.machine import free_memory, usable_cores
from rl_zoo.core.settings import HARNESS_KEYS, SCHEDULE_KEYS
from rl_zoo.core.startup import imports_done, skip_torch_compiler
from rl_zoo.core.state import random_state_kept
from rl_zoo.envs.builder import blamed_on
from rl_zoo.experiment.algorithms import ALGORITHMS
from rl_zoo.experiment.validation import policy_class
from rl_zoo.replay.buffers import grow_unreserved, transition_bytes

_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}
# Below this many weights, a second thread costs more than it gives.
_LARGE_NETWORK = 300_000
_MAX_DEFAULT_THREADS = 8


def choose_device(config: RunConfig) -> torch.device:
    kind, _, index = config.device.partition(":")
    if kind not in ("auto", "cpu"):
        backend = getattr(torch, kind)
        if not backend.is_available() or int(index or 0) >= backend.device_count():
            raise ConfigError(
                f"--device {config.device}: torch {torch.__version__} sees no such device here. "
                "Use --device cpu or auto."
            )
    # Small on-policy networks are slower on a GPU, as SB3's manual says, so `auto` keeps them on the CPU.
    is_small = not ALGORITHMS[config.algo].replays and config.hyperparams.get("policy") in ("MlpPolicy", "LinearPolicy")
    device = torch.device("cpu") if kind == "auto" and is_small else get_device(config.device)
    if config.gpu_memory_fraction is not None:
        if device.type != "cuda":
            raise ConfigError(
                f"--gpu-memory-fraction needs a CUDA device, and this run is on the {device.type}. "
                "Remove it, or add --device cuda."
            )
        torch.cuda.set_per_process_memory_fraction(config.gpu_memory_fraction, device.index or 0)
    return device


def default_threads(model: BaseAlgorithm) -> int:
    is_large = sum(parameter.numel() for parameter in model.policy.parameters()) > _LARGE_NETWORK
    return min(usable_cores(), _MAX_DEFAULT_THREADS) if is_large else 1


def _arguments(config: RunConfig, env: VecEnv) -> dict[str, Any]:
    settings = config.hyperparams
    arguments = build_objects(
        {key: value for key, value in settings.items() if key not in HARNESS_KEYS}, class_keys=True
    )
    arguments["policy"] = policy_class(config)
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


def _buffer_capacity(config: RunConfig, env: VecEnv, wanted: int) -> int:
    """Pages of a buffer take memory only once they are written, so what counts is how far this run fills it."""
    copies = 1 if config.hyperparams.get("optimize_memory_usage") else 2
    each, free = transition_bytes(env.observation_space, env.action_space, copies), free_memory()
    filled = min(wanted, config.n_timesteps)
    if filled * each > free and not config.ignore_memory_check:
        raise config.error(
            "buffer_size",
            f"buffer_size: this run would fill {size_text(filled * each)} of replay buffer, "
            f"and {size_text(free)} is free. "
            f"Lower it (-params buffer_size:{int(0.8 * free / each)}), or go on anyway with --ignore-memory-check.",
        )
    # The system may refuse even to reserve more than it has. A buffer that never wraps behaves the same at any size.
    return wanted if wanted * each <= free else min(wanted, max(free // each, filled + 10_000))


def _construct(config: RunConfig, env: VecEnv, arguments: dict[str, Any]) -> BaseAlgorithm:
    spec = ALGORITHMS[config.algo]
    skip_torch_compiler()
    imports_done()
    with blamed_on(config, "policy_kwargs", f"{spec.title} refuses these settings"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="This system does not have apparently enough memory")
        return spec.stock_class()(env=env, seed=config.seed, device=choose_device(config), verbose=0, **arguments)


def make_model(config: RunConfig, env: VecEnv) -> BaseAlgorithm:
    """A new stock model. This seeds the global generators."""
    spec, arguments = ALGORITHMS[config.algo], _arguments(config, env)
    if not spec.replays:
        return _construct(config, env, arguments)
    wanted = arguments.get("buffer_size", spec.defaults()["buffer_size"])
    capacity = _buffer_capacity(config, env, wanted)
    can_grow = config.ignore_memory_check and sys.platform == "linux" and not arguments.get("replay_buffer_class")
    try:
        model: Any = _construct(config, env, {**arguments, "buffer_size": config.n_envs if can_grow else capacity})
        if can_grow:
            grow_unreserved(model.replay_buffer, max(capacity, config.n_envs))
    except (MemoryError, OSError) as error:
        if getattr(error, "errno", errno.ENOMEM) != errno.ENOMEM:
            raise
        raise config.error("buffer_size", "buffer_size: the system refuses a buffer this large. Lower it.") from None
    model.buffer_size = wanted
    return cast(BaseAlgorithm, model)


def make_player(config: RunConfig, env: VecEnv) -> BaseAlgorithm:
    """A model that only acts, so that settings which matter only to training can't get in the way."""
    spec = ALGORITHMS[config.algo]
    acting = {key: value for key, value in config.hyperparams.items() if key in ("policy", "policy_kwargs", "use_sde")}
    acting["policy_kwargs"] = {
        key: value for key, value in acting.get("policy_kwargs", {}).items() if not key.startswith("optimizer_")
    }
    small = {"buffer_size": 1} if spec.replays else {"n_steps": 2, "batch_size": 2}
    acting.update({key: value for key, value in small.items() if key in spec.defaults()})
    config = RunConfig(algo=config.algo, hyperparams=acting, seed=max(config.seed, 0), device=config.device)
    with random_state_kept():
        return _construct(config, env, _arguments(config, env))


def choose_engine(config: RunConfig, model: BaseAlgorithm, remark: Callable[[str], None]) -> str:
    """Move the model to the compiled engine if the config allows it. Returns `compiled` or `sb3`."""
    spec, stock = ALGORITHMS[config.algo], type(model)
    if config.engine == "sb3":
        return "sb3"
    reason: str | None = f"{config.algo} has no compiled version"
    if spec.compiled is not None:
        try:
            # The compiled class adds no state of its own, and only a built model can tell whether it is covered.
            model.__class__ = import_object(spec.compiled)
            reason = model.why_not_compiled()  # type: ignore[attr-defined]
            if reason is None:
                model.compile()  # type: ignore[attr-defined]
                return "compiled"
        except Exception as error:  # numba, LLVM and the cache each fail in their own ways.
            reason = f"compiling failed ({describe(error)[:160]})"
    model.__class__ = stock
    vars(model).pop("_compiled", None)
    if config.engine == "compiled":
        raise ConfigError(f"--engine compiled can't be used: {reason}. Use --engine auto.")
    remark(f"Engine: sb3, because {reason}.")
    return "sb3"
