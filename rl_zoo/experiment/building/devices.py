"""Where a model runs: its device, and how many threads it gets."""

import dataclasses

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import flatten
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.machine import allowed_cores, gains_from_threads
from rl_zoo.experiment.building.sizes import Sizes, has_images
from rl_zoo.runs.run_dir import RunDir

# Above this many, `auto` takes a GPU. It is a judgement, and was not measured.
_GPU_NETWORK = 1_000_000


def _is_faster_on_cpu(config: RunConfig, env: VecEnv) -> bool:
    """SB3's manual says so of on-policy MLPs. Other small networks would lose the compiled engine on a GPU."""
    spec, settings = algorithm_of(config), flatten(config.hyperparams)
    policy = str(settings.get("policy")).lower()
    if not spec.replays and policy in ("mlppolicy", "linearpolicy"):
        return True
    is_mlp = policy.startswith("mlp") or (
        policy.startswith(("multiinput", "droq")) and not has_images(env.observation_space)
    )
    is_stock = is_mlp and "policy_kwargs.features_extractor_class" not in settings
    # Whoever limits the GPU's memory means to use it.
    may_compile = spec.ours is not None and is_stock and config.gpu_memory_fraction is None
    return may_compile and Sizes(spec, settings, env).weights() <= _GPU_NETWORK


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


def choose_threads(config: RunConfig, model: BaseAlgorithm, is_compiled: bool) -> int:
    if config.num_threads > 0:
        return config.num_threads
    rows = is_compiled * (getattr(model, "batch_size", None) or 0)
    return allowed_cores() if gains_from_threads(model.policy, rows) else 1
