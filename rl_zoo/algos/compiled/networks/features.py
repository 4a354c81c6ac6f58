"""Observations as the float32 rows that a policy's networks take."""

import copy
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor, nn

from rl_zoo.algos.compiled.tracing.network import N_EXAMPLES
from rl_zoo.algos.compiled.watch import REPLACED
from rl_zoo.core.libraries import is_library
from rl_zoo.core.spaces import map_parts, parts_of
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.linalg.tiles import TILES_ARE_FAST
from rl_zoo.engine.thread_pool import SINGLE_THREAD

# Beyond this many numbers, torch's convolutions take most of the time whatever runs the rest.
_SMALL_IMAGE = 1024
# A policy's further methods that the kernels do without.
_PREPARING = ("obs_to_tensor", "reset_noise", "_process_sequence")


def why_not_own_policy(model: Any) -> str | None:
    if model.device.type != "cpu":
        return f"the device is {model.device.type}"
    if set(type(model.policy).__mro__).isdisjoint(model.policy_aliases.values()):
        return f"the policy is {type(model.policy).__name__}, which is built on none of SB3's own"
    for network in [part for part in model.policy.modules() if isinstance(part, BaseModel)]:
        for kind in type(network).__mro__:
            if not is_library(kind.__module__) and (own := vars(kind).keys() & {*REPLACED, *_PREPARING}):
                return f"{kind.__name__} has its own {min(own)}"
        distribution = type(vars(network).get("action_dist"))
        if not is_library(distribution.__module__):
            return f"the distribution is {distribution.__name__}"
    return None


def why_not_features(network: Any, *, supports_cnn: bool) -> str | None:
    """:param supports_cnn: whether the algorithm can train a CNN"""
    if not isinstance(network, BaseModel):
        return f"{type(network).__name__} is not one of SB3's networks"
    extractor: Any = network.features_extractor
    if type(extractor) is NatureCNN:
        if not supports_cnn:
            return "only the PPOs, a2c, dqn and qrdqn have a compiled CNN"
        if not (network.normalize_images and is_image_space(network.observation_space)):
            return "the CNN's images are not bytes"
        return None if TILES_ARE_FAST else "the compiled CNN needs a processor with AVX2"
    parts = parts_of(network.observation_space)
    has_image = any(len(part.shape) > 2 and math.prod(part.shape) > _SMALL_IMAGE for part in parts.values())
    # The image may be one that only a critic sees.
    extractors = (extractor, getattr(network, "vf_features_extractor", extractor))
    if not has_image or not any(list(part.parameters()) for part in extractors):
        return None
    return (
        "the images have a features extractor of their own" if None in parts else "the Dict observations hold an image"
    )


def _examples(space: Any) -> np.ndarray:
    if np.issubdtype(space.dtype, np.floating):
        return np.asarray(np.random.default_rng(0).normal(size=(N_EXAMPLES, *space.shape)).clip(space.low, space.high))
    space = copy.deepcopy(space)
    space.seed(0)
    return np.array([space.sample() for _ in range(N_EXAMPLES)])


def batch_length(observations: Any, space: spaces.Space[Any]) -> int:
    """How many there are, if they are arrays in just the shape that a vec env gives. Otherwise 0."""
    if isinstance(space, spaces.Dict):
        is_dict = isinstance(observations, dict)
        return min(batch_length(observations.get(key), part) for key, part in space.items()) if is_dict else 0
    is_batch = isinstance(observations, np.ndarray) and observations.ndim > 0 and observations.shape[1:] == space.shape
    return len(observations) if is_batch else 0


class VectorFeatures:
    """SB3's preprocessing, with all the parts side by side: categories become one-hot, and images are scaled."""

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
        self.is_plain = isinstance(space, spaces.Box) and len(space.shape) == 1

    def examples(self) -> np.ndarray:
        return self(map_parts(_examples, self.space), aligned_zeros(N_EXAMPLES, self.n_inputs))

    def extract(self, extractor: nn.Module, rows: Tensor) -> Tensor:
        """In a trace: give the extractor these rows in the shapes that SB3 would."""
        parts, declared = {}, parts_of(self.space)
        for key, columns, _, _ in self.parts:
            space = declared[key]
            shape = (-1,) if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else space.shape
            parts[key] = rows[:, columns].reshape(len(rows), *shape)
        return extractor(parts.get(None, parts))

    def __call__(self, observations: Any, out: np.ndarray | None = None) -> np.ndarray:
        """Without `out`, the result lives here until the next call, or is the observations themselves."""
        if out is None and self.is_plain:
            return observations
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
