"""Making a VecNormalize, and its statistics as plain arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from rl_zoo.core.errors import ZooError
from rl_zoo.core.spaces import parts_of
from rl_zoo.core.state.safe_pickle import read_attributes

Statistics = dict[str, np.ndarray]

_MOMENTS = ("mean", "var", "count")


def make_normalizer(env: VecEnv, arguments: dict[str, Any]) -> VecNormalize:
    """A VecNormalize with a space of its own. SB3's rewrites the images in the very Dict that the env has declared."""
    declared = env.observation_space
    env.observation_space = spaces.Dict(list(declared.items())) if isinstance(declared, spaces.Dict) else declared
    try:
        return VecNormalize(env, **arguments)
    finally:
        env.observation_space = declared


def _scaled_keys(normalizer: VecNormalize) -> list[str | None]:
    return list(parts_of(normalizer.obs_rms)) if normalizer.norm_obs else []


def declare_floats(normalizer: VecNormalize) -> None:
    """Stacks and buffers take their type from the space, which SB3 leaves as it was: they would cut -1.29 to 255."""
    parts = parts_of(normalizer.observation_space)
    for key in _scaled_keys(normalizer):
        # A replay buffer holds the raw values in this type, so it must be wide enough for those too.
        if (dtype := np.promote_types(parts[key].dtype, np.float32)) != parts[key].dtype:
            parts[key] = spaces.Box(-np.inf, np.inf, parts[key].shape, dtype.type)
    normalizer.observation_space = parts[None] if None in parts else spaces.Dict(list(parts.items()))  # type: ignore[arg-type]


def widen_raw_observations(normalizer: VecNormalize) -> None:
    """Call before SB3 stores a transition: it unscales an episode's last observation within the array of raw ones."""
    parts = parts_of(normalizer.old_obs)
    for key in _scaled_keys(normalizer):
        parts[key] = parts[key].astype(np.promote_types(parts[key].dtype, np.float32), copy=False)
    normalizer.old_obs = parts.get(None, parts)


def _trackers(attributes: dict[str, Any]) -> dict[str, Any]:
    """The RunningMeanStd objects among a VecNormalize's attributes, by name."""
    observations = attributes.get("obs_rms") if attributes.get("norm_obs", True) else None
    if isinstance(observations, dict):
        return {"return": attributes["ret_rms"], **{f"obs.{key}": tracker for key, tracker in observations.items()}}
    return {"return": attributes["ret_rms"], **({} if observations is None else {"obs": observations})}


def get_statistics(env: VecEnv) -> Statistics:
    normalizer = unwrap_vec_normalize(env)
    trackers = _trackers(vars(normalizer)) if normalizer else {}
    return {
        f"{name}.{moment}": np.array(getattr(tracker, moment))
        for name, tracker in trackers.items()
        for moment in _MOMENTS
    }


def set_statistics(env: VecEnv, statistics: Statistics) -> None:
    normalizer = unwrap_vec_normalize(env)
    for name, tracker in _trackers(vars(normalizer)).items() if normalizer else ():
        mean = statistics.get(f"{name}.mean")
        if mean is None or mean.shape != np.shape(tracker.mean):
            saved = "are missing" if mean is None else f"have shape {mean.shape}"
            raise ZooError(
                f"The model's normalisation statistics for '{name}' {saved}, "
                f"but the env needs shape {np.shape(tracker.mean)}. "
                "Use the env, wrappers and `normalize` setting that the model was trained with."
            )
        tracker.mean, tracker.var = mean.copy(), statistics[f"{name}.var"].copy()
        tracker.count = float(statistics[f"{name}.count"])


def read_statistics(path: Path) -> Statistics:
    """The statistics in a `vecnormalize.pkl`, of any age, read without running it."""
    try:
        trackers = _trackers(read_attributes(path))
        return {
            f"{name}.{moment}": np.array(tracker.state[moment], float)
            for name, tracker in trackers.items()
            for moment in _MOMENTS
        }
    except (KeyError, AttributeError, TypeError, ValueError):
        raise ZooError(f"{path} does not hold VecNormalize statistics.") from None
