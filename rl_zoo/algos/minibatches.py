"""The updates of an on-policy algorithm on the minibatches of one rollout."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rl_zoo.algos.collection.rollout import MEMORIES
from rl_zoo.algos.learner import examples_of
from rl_zoo.algos.metrics import Metrics
from rl_zoo.compiler.function import as_arrays
from rl_zoo.compiler.recording import Recording
from rl_zoo.core.spaces import map_parts
from rl_zoo.replay.columns import columns_of, draw_with_columns


class Minibatches:
    """A recording takes the whole rollout and the rows of a minibatch. A buffer of another kind makes its own."""

    def __init__(self, model: Any) -> None:
        self.model, self.buffer, self.n = model, model.rollout_buffer, model.rollout_buffer.buffer_size * model.n_envs
        self.size = min(getattr(model, "batch_size", None) or self.n, self.n)
        self.function = model._engine.function(model._update_rows)
        self.is_own = model._owns_buffer("get", "_get_samples")
        # By the length of a minibatch, as the last may be shorter.
        self.recordings: dict[int, Recording] = {}

    def _flattened(self, buffer: Any) -> dict[str, Any]:
        """Its arrays, with a row for each sample. It is left as its own `get` would leave it."""
        for name in () if buffer.generator_ready else self.model._buffer_fields():
            arrays = getattr(buffer, name).swapaxes(1, 2) if name in MEMORIES else getattr(buffer, name)
            setattr(buffer, name, map_parts(buffer.swap_and_flatten, arrays))
        buffer.generator_ready = True
        columns = {name: x.swapaxes(0, 1).reshape(self.n, *x.shape[2:]) for name, x in columns_of(buffer).items()}
        return {name: getattr(buffer, name) for name in self.model._buffer_fields()} | {"columns": columns}

    def record(self) -> Recording | None:
        """On a made-up rollout."""
        if not self.is_own:
            return None
        vars(buffer := copy.copy(self.buffer)).update(observations={})
        buffer.reset()
        data, spaces = self._flattened(buffer), (buffer.observation_space, buffer.action_space)
        for name in ("values", "advantages", "returns"):
            data[name] = np.random.standard_normal(data[name].shape).astype(np.float32)
        for name, made_up in zip(("observations", "actions"), (examples_of(x, self.n) for x in spaces), strict=True):
            data[name] = map_parts(lambda own, new: new.astype(own.dtype).reshape(own.shape), data[name], made_up)
        return self.function.recording(data, np.arange(self.size))

    def _load(self) -> bool:
        assert self.buffer.full, "n_steps is not the size of the rollout buffer"
        data, self.recordings = self._flattened(self.buffer), {}
        for length in {self.size, self.n % self.size} - {0}:
            if (recording := self.function.recording(data, np.arange(length))) is None:
                self.recordings = {}
                return False
            recording.prepare()
            recording.load(data, np.arange(length))
            self.recordings[length] = recording
        return True

    def epoch(self) -> Iterator[Metrics]:
        """Each update is made when it is asked for."""
        model, is_loaded = self.model, self.recordings and all(part.holds() for part in self.recordings.values())
        if not (is_loaded or (self.is_own and self._load())):
            draw = partial(next, iter(self.buffer.get(self.size)), None)
            while (batch := draw_with_columns(self.buffer, draw)) is not None:
                # The padded sequences of a recurrent buffer differ in shape from one minibatch to the next.
                if model._engine.setting.is_compiled and not (self.is_own or hasattr(batch, "mask")):
                    yield model._engine.function(model._logged_update)(as_arrays(batch))
                else:
                    yield as_arrays(model._logged_update(batch))
            return
        order = model._draw_order(self.n, self.size)
        for start in range(0, self.n, self.size):
            recording = self.recordings[len(rows := order[start : start + self.size])]
            recording.inputs[1][:] = rows
            if start == 0 or len(rows) < self.size:
                # Two recordings take turns, so each must show its own gradients again.
                recording.prepare() if len(self.recordings) > 1 else None
                recording.feed_numbers()
            recording.feed_noise()
            recording.program()
            yield recording.outputs
