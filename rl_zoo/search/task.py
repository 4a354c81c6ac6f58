"""Which searched settings change the task. A trial trains with those, and is scored without them.

Otherwise the easiest task would win: the lowest fee, or the longest time limit.
"""

import contextlib
import inspect

import gymnasium as gym
from stable_baselines3.common import atari_wrappers, vec_env

from rl_zoo import wrappers
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import TASK_KEYS, Settings, components
from rl_zoo.core.spaces import describe_spaces
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.resolution.defaults import probe_env
from rl_zoo.search.space import Dimension, Space, with_settings

# Wrappers that decide how the agent sees the task or acts in it, so that it needs them wherever it plays.
_PART_OF_AGENT = (
    gym.ObservationWrapper, gym.ActionWrapper, wrappers.FrameSkip, wrappers.HistoryWrapper,
    gym.wrappers.MaxAndSkipObservation, atari_wrappers.MaxAndSkipEnv, vec_env.VecNormalize,
)  # fmt: skip
# These derive from those, but only make the task harder.
_HANDICAPS = (
    wrappers.ActionNoiseWrapper, wrappers.MaskVelocityWrapper, gym.wrappers.StickyAction, gym.wrappers.DelayObservation,
)  # fmt: skip


def _is_part_of_agent(path: str) -> bool:
    kind = import_object(path)
    return inspect.isclass(kind) and issubclass(kind, _PART_OF_AGENT) and not issubclass(kind, _HANDICAPS)


def _changes_task(config: RunConfig, dimension: Dimension) -> bool:
    head = dimension.key.partition(".")[0]
    if head not in TASK_KEYS or head == "env_kwargs":
        return head in TASK_KEYS
    if dimension.key.endswith("AtariWrapper.frame_skip"):
        return False
    own = components(config.hyperparams, head)
    for value in dimension.extremes():
        tried = components(with_settings(config, {dimension.key: value}).hyperparams, head)
        if not all(_is_part_of_agent(part[0]) for part in (*own, *tried) if (part in own) != (part in tried)):
            return True
    return False


def _changes_spaces(config: RunConfig, dimension: Dimension) -> bool:
    own = describe_spaces(probe_env(config))
    for value in dimension.extremes():
        # An env that can't be made with this value fails the trials that have it.
        with contextlib.suppress(Exception):
            if describe_spaces(probe_env(with_settings(config, {dimension.key: value}))) != own:
                return True
    return False


def task_keys(config: RunConfig, space: Space) -> tuple[list[str], list[str]]:
    """The searched keys that change the task: those that can be left to training, and those that can't.

    An agent fits no env with other spaces, and a game has one instance for training and for evaluation.
    """
    given, is_shared = config.hyperparams.get("train_only", {}), family_of(config.env).is_shared
    changing = [part for part in space if part.key in given or _changes_task(config, part)]
    bound = [part.key for part in changing if is_shared or _changes_spaces(config, part)]
    return [part.key for part in changing if part.key not in bound], bound


def with_task_kept(config: RunConfig, settings: Settings, keys: list[str]) -> Settings:
    """A trial's settings, with `keys` and the entries inside them moved under `train_only`."""
    moved = {key: value for key, value in settings.items() if f"{key}.".startswith(tuple(f"{k}." for k in keys))}
    kept = {key: value for key, value in settings.items() if key not in moved}
    return kept | ({"train_only": {**config.hyperparams.get("train_only", {}), **moved}} if moved else {})
