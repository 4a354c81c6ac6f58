"""The wrappers and the frame stack that a lone zip was trained with, worked out from the spaces that it describes."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.errors import ConfigError, ZooError
from rl_zoo.core.spaces import parts_of
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import build_env
from rl_zoo.envs.registry import family_of, find_spec
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.experiment.loading.zip_normalization import sign_of_normalization

_TIME_FEATURE = "sb3_contrib.common.wrappers.TimeFeatureWrapper"
_VEC_FRAME_STACK = "stable_baselines3.common.vec_env.VecFrameStack"
_BOX_IN_DICT = re.compile(r"'([^']+)'[:,] Box\(([^,]*), ([^,]*), \(([\d, ]*)\)")
_NUMBER = re.compile(r"-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?)")


class _Box(NamedTuple):
    """A Box as its text gives it. The bounds of a large one lack their middle."""

    low: list[float]
    high: list[float]
    shape: tuple[int, ...]


def _boxes(archive: Archive, name: str) -> dict[str | None, _Box]:
    """The Box parts of a space, from the text that SB3 writes beside its pickle."""

    def box(low: Any, high: Any, shape: Any) -> _Box:
        lows, highs, sides = ([float(part) for part in _NUMBER.findall(str(text))] for text in (low, high, shape))
        return _Box(lows, highs, tuple(map(int, sides)))

    saved = archive.data.get(name, {})
    if "low" in saved:
        return {None: box(saved["low"], saved.get("high"), saved.get("_shape", saved.get("shape")))}
    return {key: box(*fields) for key, *fields in _BOX_IN_DICT.findall(str(saved.get("spaces", "")))}


def _env_boxes(env: VecEnv) -> dict[str | None, spaces.Box]:
    return {key: part for key, part in parts_of(env.observation_space).items() if isinstance(part, spaces.Box)}


def _stack_size(saved: dict[str | None, _Box], env: VecEnv) -> int | None:
    """How many of the env's observations make one of the zip's, if any number does."""
    found = _env_boxes(env)
    if found.keys() != saved.keys():
        return None
    sizes = set()
    for key, part in found.items():
        shape, wanted, axis = list(part.shape) or [1], list(saved[key].shape) or [1], 0 if is_image_space(part) else -1
        sizes.add(size := wanted[axis] // shape[axis])
        shape[axis] *= size
        if shape != wanted:
            return None
    return max(sizes, default=1) if len(sizes) <= 1 else None


def _unstacked_env(config: RunConfig) -> VecEnv:
    config = family_of(config.env).fit_config(config, find_spec(config.env), lambda _: None)
    config = dataclasses.replace(config.with_hyperparams(frame_stack=None), vec_env="dummy", n_workers=0)
    return build_env(config, "evaluate", n_envs=1, seed=0)


def _probe(config: RunConfig) -> VecEnv:
    """One env with no frame stack, already closed: only its spaces are wanted."""
    env = _unstacked_env(config)
    env.close()
    return env


def _candidates(
    config: RunConfig, saved: dict[str | None, _Box], given: Collection[str]
) -> Iterator[tuple[RunConfig, VecEnv]]:
    """The config as it is, and then with the other wrappers that agents commonly have."""
    yield config, _probe(config)
    if "env_wrapper" in given:
        return
    # RL Baselines3 Zoo long gave its robots the time that is left, as a last entry from 0 to 1.
    last = saved.get(None) or saved.get("observation")
    others = [[_TIME_FEATURE]] if last and (last.low[-1:], last.high[-1:]) == ([0], [1]) else []
    for wrappers in [*others, []] if config.hyperparams.get("env_wrapper") else others:
        with contextlib.suppress(ConfigError):
            other = config.with_hyperparams(env_wrapper=wrappers)
            yield other, _probe(other)


def _with_stack(config: RunConfig, archive: Archive, size: int) -> RunConfig:
    hyperparams = {key: value for key, value in config.hyperparams.items() if key != "frame_stack" and value != []}
    unstacked = dataclasses.replace(config, hyperparams=hyperparams)
    if size == 1:
        return unstacked
    if config.normalizes_observations and not algorithm_of(config).replays and archive.statistics_file(config.env_name):
        saved, statistics = _boxes(archive, "observation_space"), archive.statistics(config.env_name)
        means = {key: statistics.get("obs.mean" if key is None else f"obs.{key}.mean") for key in saved}
        if any(mean is not None and mean.shape == saved[key].shape for key, mean in means.items()):
            # The statistics are those of whole stacks, where `frame_stack` would come after them.
            stack = {_VEC_FRAME_STACK: {"n_stack": size}}
            return unstacked.with_hyperparams(vec_env_wrapper=[*hyperparams.get("vec_env_wrapper", []), stack])
    return unstacked.with_hyperparams(frame_stack=size)


def _report(config: RunConfig, say: Callable[[str], None]) -> None:
    pairs = [*components(config.hyperparams, "env_wrapper"), *components(config.hyperparams, "vec_env_wrapper")]
    used = [re.split("[.:]", path)[-1] for path, _ in pairs]
    used += ["actions from -1 to 1"] if config.hyperparams.get("rescale_actions") else []
    used += [f"a stack of {size} frames"] if (size := config.hyperparams.get("frame_stack")) else []
    say(
        f"A zip does not record its env's wrappers or arguments. Its spaces fit {config.env_name} with "
        f"{' and '.join(used) or 'no wrappers'}. If it had others, add -params env_wrapper:NAME or --env-kwargs."
    )


def _other_bounds(archive: Archive, env: VecEnv) -> str | None:
    """How the bounds of the zip's actions differ from those of the env's, if they do."""
    saved, actions = _boxes(archive, "action_space").get(None), env.action_space
    if not (saved and isinstance(actions, spaces.Box) and len(saved.low) == len(saved.high) == actions.low.size):
        return None
    if np.allclose([saved.low, saved.high], [actions.low.ravel(), actions.high.ravel()], rtol=1e-4):
        return None
    return (
        f"its actions run from {min(saved.low):g} to {max(saved.high):g}, "
        f"and the env's from {actions.low.min():g} to {actions.high.max():g}"
    )


def _with_actions_fitted(config: RunConfig, archive: Archive, env: VecEnv, *, must_fit: bool) -> RunConfig:
    if (difference := _other_bounds(archive, env)) is None:
        return config
    other = config.with_hyperparams(rescale_actions=not config.hyperparams.get("rescale_actions"))
    if _other_bounds(archive, _probe(other)) is None:
        return other
    if must_fit:
        raise ConfigError(
            f"{archive.path} does not fit {config.env_name}: {difference}. Say how it was wrapped with "
            "-params env_wrapper:NAME or, to play it as it is, add: -params rescale_actions:false"
        )
    return config


def _check_raw_observations(config: RunConfig, archive: Archive, say: Callable[[str], None]) -> None:
    """For a zip that has no statistics, and does not say whether it had any."""
    last, original = map(archive.observation, ("_last_obs", "_last_original_obs"))
    if not last or not original:
        return
    with random_state_kept(), contextlib.closing(_unstacked_env(config)) as env:
        fits = last.keys() == original.keys() == parts_of(env.observation_space).keys()
        sign = sign_of_normalization(last, original, env) if fits else None
    if sign:
        raise ZooError(
            f"{archive.path} seems to have been trained with VecNormalize: {sign}. Save those statistics as "
            f"{archive.checkpoint_file('vecnormalize')} or, if its observations were raw, add: -params normalize:false"
        )
    say(f"{archive.path} has no statistics, and shows no sign of VecNormalize: using raw observations.")


def with_env_fitted(
    config: RunConfig, archive: Archive, given: Collection[str], say: Callable[[str], None], *, must_fit: bool
) -> RunConfig:
    """`config` with the wrappers and the frame stack under which its env gives what the zip takes.

    :param given: the settings that the user chose, which stay
    :param must_fit: whether to refuse a zip that nothing fits, or to leave that to the loading of its weights
    """
    # A live game is not started for a look at its spaces, and an add-on may change them in its own way.
    if family_of(config.env).is_shared or config.hyperparams.get("addons"):
        return config
    saved, stack = _boxes(archive, "observation_space"), config.hyperparams.get("frame_stack") or 1
    tried: list[VecEnv] = []
    fitting: list[tuple[RunConfig, VecEnv, int]] = []
    for candidate, env in _candidates(config, saved, given):
        tried.append(env)
        size = _stack_size(saved, env) or 0
        if size == stack or (size == 1 and "frame_stack" not in given):
            # This explains the shape with no new stack, which any multiple might only seem to be.
            fitting.insert(0, (candidate, env, size))
            break
        if size and "frame_stack" not in given:
            fitting.append((candidate, env, size))
    if fitting:
        config, env, size = fitting[0]
        config = _with_stack(config, archive, size)
        if "rescale_actions" not in given:
            config = _with_actions_fitted(config, archive, env, must_fit=must_fit)
        _report(config, say)
        if "normalize" not in given and archive.was_normalized is None and not config.hyperparams.get("normalize"):
            _check_raw_observations(config, archive, say)
    elif must_fit:
        takes, gives = (
            ", ".join(f"{f'{key} ' if key else ''}{part.shape}" for key, part in parts.items()) or "discrete"
            for parts in (saved, _env_boxes(tried[0]))
        )
        stacked = f", with frame_stack {stack}" if stack > 1 else ""
        raise ConfigError(
            f"{archive.path} does not fit {config.env_name}: its observations are {takes}, and the env's are "
            f"{gives}{stacked}. Check --env, or say how it was wrapped: -params env_wrapper:NAME frame_stack:N"
        )
    return config
