"""VecNormalize's statistics as plain arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rl_zoo.core.errors import ZooError
from rl_zoo.core.state.safe_pickle import read_attributes

Statistics = dict[str, np.ndarray]

_MOMENTS = ("mean", "var", "count")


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
