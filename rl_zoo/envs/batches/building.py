"""Making the batches of a run: how many, how large, and which settings they can't honour."""

import contextlib
import inspect
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.vec_env import VecNormalize

from rl_zoo.config.arguments import arguments_for, check_arguments
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import BadValue, ConfigError
from rl_zoo.envs.batches.base import SEEDS, EnvBatch, parts_inside
from rl_zoo.envs.batches.monitor import SlotMonitor
from rl_zoo.envs.batches.vec_env import BatchVecEnv
from rl_zoo.envs.families.table import batch_family
from rl_zoo.envs.running_statistics import refuse_running_statistics
from rl_zoo.envs.vector.base import VecOptions

_SIZES = ("num_envs", "n_envs")


class IsBatch(ConfigError):
    """The env is a batch. The builder then makes it as one, unless it was to run in worker processes."""

    @classmethod
    def of(cls, config: RunConfig) -> "IsBatch":
        return cls(f"{config.env_name} steps its own envs together. Leave out --n-workers and --vec-env subproc.")


def _open_parameters(creator: Callable[..., Any], given: dict[str, Any]) -> dict[str, inspect.Parameter]:
    with contextlib.suppress(TypeError, ValueError):
        return {name: part for name, part in inspect.signature(creator).parameters.items() if name not in given}
    return {}


def needs_size(creator: Callable[..., Any], given: dict[str, Any]) -> bool:
    """Whether it can't be called without a number of envs, and so must make a batch."""
    return any(name in _SIZES and part.default is part.empty for name, part in _open_parameters(creator, given).items())


def _takes_seed(creator: Callable[..., Any], given: dict[str, Any]) -> bool:
    """A seed that has a default may well choose the level, so it stays."""
    seed = _open_parameters(creator, given).get("seed")
    return seed is not None and seed.default in (None, seed.empty)


def _make(config: RunConfig, creator: Any, given: dict[str, Any], size: int, render_mode: str | None, seed: int) -> Any:
    parameters, arguments = _open_parameters(creator, given), arguments_for(creator, given)
    check_arguments(creator, arguments)
    if size or needs_size(creator, given):
        arguments |= {name: size or 1 for name in _SIZES if name in parameters}
    arguments |= {"seed": seed % SEEDS} if _takes_seed(creator, given) else {}
    if render_mode is not None:
        with contextlib.suppress(BadValue):
            check_arguments(creator, {"render_mode": None})
            arguments["render_mode"] = render_mode
    env = creator(**arguments)
    for part in parts_inside(env) if render_mode else ():
        with contextlib.suppress(AttributeError):
            part.render_mode = getattr(part, "render_mode", None) or render_mode
    return env


def _check_settings(config: RunConfig, spec: EnvSpec) -> None:
    name = config.env_name
    if config.has_workers:
        raise IsBatch.of(config)
    if config.hyperparams.get("env_wrapper"):
        raise config.error(
            "env_wrapper",
            f"env_wrapper wraps single envs, and {name} steps its own envs together. Use vec_env_wrapper, or wrap "
            "them where you make them.",
        )
    for key in config.hyperparams.get("monitor_kwargs", {}).keys() - {"info_keywords"}:
        raise config.error("monitor_kwargs", f"monitor_kwargs: {name} takes only info_keywords. Remove {key}.")
    if spec.max_episode_steps or spec.additional_wrappers:
        raise ConfigError(f"{name} steps its own envs together. Register it with no max_episode_steps and no wrappers.")


def _adapted(env: Any, make: Callable[[int], Any], seed: int, options: VecOptions) -> EnvBatch:
    if (family := batch_family(type(env))) is None:
        raise BadValue(f"it takes a number of envs, but gave a {type(env).__name__}, which is no vector env.")
    if isinstance(env, gym.vector.VectorWrapper):
        family = batch_family(type(env.unwrapped)) or family
    return import_object(family.adapter)(env, make, seed, options)


def _refuse_normalizers(batch: EnvBatch) -> None:
    """Those whose statistics the agent would need, and those that hide the env's own rewards."""
    parts = parts_inside(batch.env)
    if is_remote := any("processes" in vars(part) for part in parts):
        # Wrappers in other processes are known by their attributes.
        is_frozen = batch.is_in_sub_envs("update_running_mean") and not batch.get_attr("update_running_mean", [0])[0]
        if batch.is_in_sub_envs("obs_rms") and not is_frozen:
            parts.append(type("NormalizeObservation", (SimpleNamespace,), {})(obs_rms=None))
    refuse_running_statistics(parts)
    hides_rewards = is_remote and batch.is_in_sub_envs("return_rms") and not batch.is_in_sub_envs("episode_returns")
    for part in parts:
        if isinstance(part, gym.wrappers.NormalizeReward) or (isinstance(part, VecNormalize) and part.norm_reward):
            hides_rewards |= not any("episode_returns" in vars(inner) for inner in parts_inside(part))
    if hides_rewards:
        raise BadValue(
            "its rewards are normalised before anything has counted them, so its returns would not be the env's. "
            "Remove NormalizeReward or VecNormalize, and set `normalize: true`."
        )


def _count_batches(config: RunConfig, batch: EnvBatch, size: int, is_training: bool) -> int:
    count = max(math.ceil(size / batch.size), 1) if batch.is_repeatable else 1
    facts = f"{config.env_name} has {batch.size} {'agents, each of which is an env' if batch.is_repeatable else 'envs'}"
    if is_training and size and size != count * batch.size:
        fix = f"Use a multiple of {batch.size}" if batch.is_repeatable else "Give it a num_envs argument"
        raise config.error("n_envs", f"n_envs is {size}, but {facts}. {fix}, or set n_envs to {batch.size}.")
    if size > 1 and size != count * batch.size:
        config.say(f"{facts}, so {count * batch.size} are played and not {size}.")
    return count


def build_batches(
    config: RunConfig,
    spec: EnvSpec,
    creator: Any,
    options: VecOptions,
    n_envs: int,
    seed: int,
    render_mode: str | None,
    monitor_dir: Path | None,
) -> BatchVecEnv:
    """Raises BadValue for a fault of the env.

    :param n_envs: in training it must be met, unless the config leaves it open. In play, the env's own size goes first.
    """
    _check_settings(config, spec)
    given = {**spec.kwargs, **config.hyperparams.get("env_kwargs", {})}
    is_training = options.cap is None
    size = 0 if is_training and n_envs == 1 and "n_envs" not in config.hyperparams else n_envs
    make, batches = partial(_make, config, creator, given, size, render_mode), list[EnvBatch]()
    with contextlib.ExitStack() as on_error:
        count = 1
        while len(batches) < count:
            env = make(own_seed := seed + sum(batch.size for batch in batches))
            on_error.callback(getattr(env, "close", int))
            batches.append(_adapted(env, make, own_seed, options))
            count = count if batches[1:] else _count_batches(config, batches[0], size, is_training)
        # A run of an earlier release must still open.
        if config.env_format > 1:
            _refuse_normalizers(batches[0])
            if batches[0].is_seeded_when_made and not _takes_seed(creator, given):
                raise BadValue(
                    "the run's seed would not reach it, so all runs and evaluations would meet the same episodes. "
                    "Give it a `seed` argument with no default, pass that on to the pool, and use --seed."
                )
        keywords = tuple(config.hyperparams.get("monitor_kwargs", {}).get("info_keywords", ()))
        monitor = SlotMonitor(count * batches[0].size, keywords, options.metrics, monitor_dir, config.env_name)
        vec_env = BatchVecEnv(batches, options, monitor)
        on_error.pop_all()
    vec_env.seed(seed)
    return vec_env
