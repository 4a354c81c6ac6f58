"""Building an SB3 model from a config."""

import dataclasses
import errno
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import LinearSchedule, get_device
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.imports import build_objects, import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import HARNESS_KEYS, SCHEDULE_KEYS, flatten
from rl_zoo.core.errors import ConfigError, describe
from rl_zoo.core.machine import usable_cores
from rl_zoo.core.process.startup import imports_done, quicken_action_checks, skip_torch_compiler
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import as_config_error
from rl_zoo.experiment.building.replay import buffer_capacity, make_own_buffer, needs_own_buffer, stacked_frames
from rl_zoo.experiment.building.sizes import Sizes, check_model_fits, has_images
from rl_zoo.experiment.resolution.validation import policy_class
from rl_zoo.replay.buffers import grow_unreserved
from rl_zoo.runs.run_dir import RunDir

_NOISES = {"normal": NormalActionNoise, "ornstein-uhlenbeck": OrnsteinUhlenbeckActionNoise}
_ACTING_KEYS = ("policy", "policy_kwargs", "use_sde", "action_masks", "exploration", "temperature")
# Below this many weights, a second thread costs more than it gives.
_LARGE_NETWORK = 300_000
_MAX_DEFAULT_THREADS = 8
# Above this many, `auto` takes a GPU. It is a judgement, and was not measured.
_GPU_NETWORK = 1_000_000


def _is_faster_on_cpu(config: RunConfig, env: VecEnv) -> bool:
    """SB3's manual says so of on-policy MLPs. Other small networks would lose the compiled engine on a GPU."""
    spec, settings = ALGORITHMS[config.algo], flatten(config.hyperparams)
    policy = str(settings.get("policy")).lower()
    if not spec.replays and policy in ("mlppolicy", "linearpolicy"):
        return True
    is_mlp = policy == "mlppolicy" or (policy == "multiinputpolicy" and not has_images(env.observation_space))
    is_stock = is_mlp and "policy_kwargs.features_extractor_class" not in settings
    # Whoever limits the GPU's memory means to use it.
    may_compile = spec.compiled is not None and is_stock and config.gpu_memory_fraction is None
    return may_compile and Sizes(config.algo, settings, env).weights() <= _GPU_NETWORK


def on_earlier_device(config: RunConfig, run: RunDir | None) -> RunConfig:
    """A run that `auto` once put on CUDA stays there, whatever it would choose today."""
    was_on_cuda = run is not None and run.is_ours and run.record().get("setup", {}).get("device") == "cuda"
    stays = was_on_cuda and config.device == "auto" and torch.cuda.is_available()
    return dataclasses.replace(config, device="cuda") if stays else config


def choose_device(config: RunConfig, env: VecEnv) -> torch.device:
    kind, _, index = config.device.partition(":")
    if kind not in ("auto", "cpu"):
        backend = getattr(torch, kind)
        if not backend.is_available() or int(index or 0) >= backend.device_count():
            raise ConfigError(
                f"--device {config.device}: torch {torch.__version__} sees no such device here. "
                "Use --device cpu or auto."
            )
    device = torch.device("cpu") if kind == "auto" and _is_faster_on_cpu(config, env) else get_device(config.device)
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
    # Job schedulers and users set this to share a machine.
    allowed = os.environ.get("OMP_NUM_THREADS", "").strip()
    most = int(allowed) if allowed.isdecimal() and int(allowed) else _MAX_DEFAULT_THREADS
    return min(usable_cores(), most) if is_large else 1


def _arguments(config: RunConfig, env: VecEnv) -> dict[str, Any]:
    settings = config.hyperparams
    arguments = build_objects(
        {
            key: value
            for key, value in settings.items()
            if key not in (*HARNESS_KEYS, *ALGORITHMS[config.algo].extra_keys)
        },
        class_keys=True,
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


def _construct(config: RunConfig, env: VecEnv, arguments: dict[str, Any]) -> BaseAlgorithm:
    spec = ALGORITHMS[config.algo]
    skip_torch_compiler()
    quicken_action_checks()
    imports_done()
    with as_config_error(config, "policy_kwargs", f"{spec.title} refuses these settings"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="This system does not have apparently enough memory")
        device = choose_device(config, env)
        model: Any = spec.stock_class()(env=env, seed=config.seed, device=device, verbose=0, **arguments)
    if spec.extended and config.hyperparams.keys() & spec.extra_keys:
        model.__class__ = import_object(spec.extended)
        model.extend(config.hyperparams)
    return cast(BaseAlgorithm, model)


def _as_floats(space: spaces.Space[Any]) -> spaces.Space[Any]:
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _as_floats(part) for key, part in space.items()})
    is_whole = isinstance(space, spaces.Box) and not np.issubdtype(space.dtype, np.floating)
    return spaces.Box(-np.inf, np.inf, space.shape) if is_whole and not is_image_space(space) else space


def _keep_normalized_values(model: Any) -> BaseAlgorithm:
    """VecNormalize leaves a space of integers as it is, and SB3's rollout buffer would cut its output down to them."""
    buffer, normalizer = getattr(model, "rollout_buffer", None), model.get_vec_normalize_env()
    if buffer is not None and normalizer is not None and normalizer.norm_obs:
        buffer.observation_space = _as_floats(buffer.observation_space)
        buffer.reset()
    return cast(BaseAlgorithm, model)


def _construct_with_own_buffer(config: RunConfig, env: VecEnv, arguments: dict[str, Any], n_stack: int) -> Any:
    """The zip goes on naming a stock buffer, so that plain SB3 loads it."""
    stock = {**arguments, "buffer_size": config.n_envs, **({} if env.observation_space.shape else {"n_steps": 1})}
    model: Any = _construct(config, env, stock)
    model.replay_buffer = make_own_buffer(config, model, arguments["buffer_size"], n_stack)
    return model


def make_model(config: RunConfig, env: VecEnv, *, share_frames: bool = True) -> BaseAlgorithm:
    """A new model on torch. This seeds the global generators.

    :param share_frames: whether a replay buffer may hold each frame of a stack only once
    """
    spec, arguments = ALGORITHMS[config.algo], _arguments(config, env)
    check_model_fits(config, env, on_cpu=choose_device(config, env).type == "cpu")
    if not spec.replays:
        return _keep_normalized_values(_construct(config, env, arguments))
    wanted = arguments.get("buffer_size", spec.defaults()["buffer_size"])
    n_stack = stacked_frames(config, env) if share_frames else 1
    capacity = buffer_capacity(config, env, wanted, n_stack)
    can_grow = config.ignore_memory_check and sys.platform == "linux" and not arguments.get("replay_buffer_class")
    arguments["buffer_size"] = config.n_envs if can_grow else capacity
    try:
        is_own = needs_own_buffer(config, env, n_stack)
        model: Any = (
            _construct_with_own_buffer(config, env, arguments, n_stack)
            if is_own
            else _construct(config, env, arguments)
        )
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
    acting = {key: value for key, value in config.hyperparams.items() if key in _ACTING_KEYS}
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
    vars(model).pop("_watch", None)
    if config.engine == "compiled":
        raise ConfigError(f"--engine compiled can't be used: {reason}. Use --engine auto.")
    remark(f"Engine: sb3, because {reason}.")
    return "sb3"
