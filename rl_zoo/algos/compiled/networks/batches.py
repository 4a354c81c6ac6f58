"""Replay samples as the arrays that kernels take."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.her import HerReplayBuffer

from rl_zoo.algos.compiled.watch import shadowed_methods
from rl_zoo.core.spaces import map_parts
from rl_zoo.replay.buffers import sample_with_hindsight

# These draw each transition by itself, so one large sample is as good as many small ones, and far quicker.
_UNIFORM = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer)
_MAX_NUMBERS_AT_ONCE = 200_000


class Batch(NamedTuple):
    """The last four are columns, but for the masks."""

    observations: Any
    actions: np.ndarray
    next_observations: Any
    rewards: np.ndarray
    discounts: np.ndarray  # 0 at a terminal state.
    weights: Any  # None without priorities.
    next_masks: Any  # None without masks.


def _is_untouched(buffer: Any, *kinds: type) -> bool:
    """Whether it samples as one of `kinds` does. An add-on's hook shadows the method on the buffer itself."""
    return type(buffer) in kinds and not shadowed_methods(buffer)


def _sample(model: Any, size: int) -> Batch:
    buffer, normalizer = model.replay_buffer, model._vec_normalize_env
    is_her = _is_untouched(buffer, HerReplayBuffer)
    samples = sample_with_hindsight(buffer, size, normalizer) if is_her else buffer.sample(size, env=normalizer)

    def field(name: str) -> Any:
        value = getattr(samples, name, None)
        return None if value is None else map_parts(torch.Tensor.numpy, value)

    rewards = field("rewards").astype(np.float32, copy=False)
    discounts = np.float32(model.gamma) if samples.discounts is None else field("discounts")
    discounts = ((1 - field("dones")) * discounts).astype(np.float32, copy=False)
    observations, next_observations = field("observations"), field("next_observations")
    return Batch(
        observations, field("actions"), next_observations, rewards, discounts, field("weights"), field("next_masks")
    )


def batches_at_once(size: int, numbers_per_observation: int) -> int:
    """How many are drawn from a uniform buffer as one large sample."""
    return max(_MAX_NUMBERS_AT_ONCE // (size * numbers_per_observation), 1)


def batches(model: Any, count: int, size: int, numbers_per_observation: int) -> Iterator[Batch]:
    """Any but a stock uniform buffer is sampled anew after each gradient step, so priorities are always fresh."""
    is_uniform = _is_untouched(model.replay_buffer, *_UNIFORM)
    at_once = batches_at_once(size, numbers_per_observation) if is_uniform else 1
    for done in range(0, count, at_once):
        rows = min(at_once, count - done) * size
        large = _sample(model, rows)
        if rows == size:
            yield large
            continue
        for start in range(0, rows, size):
            cut = itemgetter(slice(start, start + size))
            yield Batch._make(None if field is None else map_parts(cut, field) for field in large)
