"""Observations as the float32 rows that a policy's networks take."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from torch import nn

from rl_zoo.core.spaces import map_parts
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.linalg.tiles import TILES_ARE_FAST
from rl_zoo.engine.thread_pool import SINGLE_THREAD


def why_not_own_policy(model: Any) -> str | None:
    if model.device.type != "cpu":
        return f"the device is {model.device.type}"
    if type(model.policy) not in model.policy_aliases.values():
        return f"the policy is {type(model.policy).__name__}, not one of SB3's own"
    return None


def why_not_features(network: Any, *, supports_cnn: bool) -> str | None:
    """:param supports_cnn: whether the algorithm can train a CNN"""
    extractor = network.features_extractor
    if type(extractor) is NatureCNN:
        if not supports_cnn:
            return "only a2c, ppo, maskable_ppo, dqn and qrdqn have a compiled CNN"
        if not (network.normalize_images and is_image_space(network.observation_space)):
            return "the CNN's images are not bytes"
        return None if TILES_ARE_FAST else "the compiled CNN needs a processor with AVX2"
    if type(extractor) is CombinedExtractor:
        is_flat = all(type(part) is nn.Flatten for part in extractor.extractors.values())
        return None if is_flat else "the Dict observations hold an image"
    return None if type(extractor) is FlattenExtractor else "the policy has its own features extractor"


def batch_length(observations: Any, space: spaces.Space[Any]) -> int:
    """How many there are, if they are arrays in just the shape that a vec env gives. Otherwise 0."""
    if isinstance(space, spaces.Dict):
        is_dict = isinstance(observations, dict)
        return min(batch_length(observations.get(key), part) for key, part in space.items()) if is_dict else 0
    is_batch = isinstance(observations, np.ndarray) and observations.ndim > 0 and observations.shape[1:] == space.shape
    return len(observations) if is_batch else 0


class VectorFeatures:
    """What FlattenExtractor and CombinedExtractor do: vectors are flattened, and categories become one-hot."""

    has_weights = False
    pool = SINGLE_THREAD

    def __init__(self, network: Any, capacity: int) -> None:
        space = self.space = network.observation_space
        # For each part: its key, its columns, what it is divided by, and where each of its one-hot blocks starts.
        self.parts: list[tuple[str | None, slice, int, np.ndarray | None]] = []
        start = 0
        for key, part in space.items() if isinstance(space, spaces.Dict) else [(None, space)]:
            size = int(get_flattened_obs_dim(part))
            counts = part.n if isinstance(part, spaces.Discrete) else getattr(part, "nvec", None)
            blocks = None if counts is None else np.cumsum(counts) - np.ravel(counts)
            divisor = 255 if network.normalize_images and is_image_space(part) else 1
            self.parts.append((key, slice(start, start + size), divisor, blocks))
            start += size
        self.n_inputs, self.rows = start, aligned_zeros(capacity, start)

    def blank(self) -> Any:
        """A batch of one observation."""
        return map_parts(lambda part: np.zeros((1, *part.shape), part.dtype), self.space)

    def __call__(self, observations: Any, out: np.ndarray | None = None) -> np.ndarray:
        """Without `out`, the result lives here, until the next call."""
        out = self.rows if out is None else out
        for key, columns, divisor, blocks in self.parts:
            values = observations if key is None else observations[key]
            n = len(values)
            if blocks is not None:
                out[:n, columns] = 0
                out[np.arange(n)[:, None], columns.start + blocks + values.reshape(n, -1).astype(np.int64)] = 1
                continue
            out[:n, columns] = values.reshape(n, -1)
            if divisor != 1:
                out[:n, columns] /= divisor
        return out[:n]
