"""Finding wrappers that scale observations by running statistics, which only `normalize` saves with the agent."""

from collections.abc import Iterable

import gymnasium as gym

from rl_zoo.core.errors import BadValue


def _scales_observations(layer: object) -> bool:
    attributes = getattr(layer, "__dict__", {})
    # Frozen statistics are part of the env's definition, and are the same wherever it is made.
    if not attributes.get("_update_running_mean", True) or not attributes.get("training", True):
        return False
    if "obs_rms" in attributes and "normali" in type(layer).__name__.lower():
        return True
    holders = (getattr(part, "__dict__", {}) for part in (layer, *attributes.values()))
    is_on_observations = isinstance(layer, gym.ObservationWrapper | gym.vector.VectorObservationWrapper)
    return is_on_observations and any({"mean", "count"} <= {name.strip("_") for name in held} for held in holders)


def refuse_running_statistics(layers: Iterable[object]) -> None:
    """Raise BadValue if one of these wrappers, of an env or of a vector env, learns how to scale observations."""
    for layer in filter(_scales_observations, layers):
        raise BadValue(
            f"the statistics of its {type(layer).__name__} would not be saved with the agent. "
            "Remove that wrapper, and set `normalize: true`."
        )
