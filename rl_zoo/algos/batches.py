"""Samples of a replay buffer, for the updates of one call of `train`."""

import math
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.her import HerReplayBuffer

from rl_zoo.compiler.function import as_arrays
from rl_zoo.compiler.recording import map_leaves
from rl_zoo.core.libraries import is_stock
from rl_zoo.core.spaces import parts_of
from rl_zoo.replay.buffers import sample_with_hindsight
from rl_zoo.replay.columns import draw_with_columns

# These draw each transition by itself, so one large sample is as good as many small ones, and far quicker.
UNIFORM = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer)
_MAX_NUMBERS_AT_ONCE = 200_000


def is_plain(buffer: Any, *kinds: type) -> bool:
    """Whether it samples as one of `kinds` does. An add-on's hook shadows the method on the buffer itself."""
    return type(buffer) in kinds and "sample" not in vars(buffer) and is_stock(buffer, "add", "sample", "_get_samples")


def batches_at_once(model: Any, size: int) -> int:
    """How many are drawn from a uniform buffer as one large sample."""
    numbers = sum(math.prod(part.shape) for part in parts_of(model.observation_space).values())
    return max(_MAX_NUMBERS_AT_ONCE // (size * numbers), 1)


def batches(model: Any, count: int, size: int) -> Iterator[Any]:
    """As arrays. Any but a uniform buffer is sampled anew after each gradient step, so priorities are always fresh."""
    buffer, normalizer = model.replay_buffer, model._vec_normalize_env
    at_once = batches_at_once(model, size) if count > 1 and is_plain(buffer, *UNIFORM) else 1
    for done in range(0, count, at_once):
        rows = min(at_once, count - done) * size
        hindsight = is_plain(buffer, HerReplayBuffer) and partial(sample_with_hindsight, buffer, rows, normalizer)
        drawn = draw_with_columns(buffer, hindsight or partial(buffer.sample, rows, env=normalizer))
        large, cuts = as_arrays(drawn), [itemgetter(slice(start, start + size)) for start in range(0, rows, size)]
        for cut in cuts if rows > size else [None]:
            yield map_leaves(lambda part, cut=cut: None if part is None else cut(part), large) if cut else large  # type: ignore[misc]
