"""One gradient step of an off-policy learner, as a program."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.preprocessing import get_action_dim

from rl_zoo.algos.compiled.networks.batches import Batch
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.programs.program import Program
from rl_zoo.engine.value_losses import COUNT, TOTAL

_MAX_METRICS = 4


class Update:
    """The arrays that the program reads and writes. A learner sets `program`, and says what to draw for it.

    Random numbers are drawn in Python, from the generators that SB3 uses and in its order. So both engines follow one
    stream.
    """

    def __init__(self, model: Any, networks: Any, size: int) -> None:
        self.size, self.networks, self.program = size, networks, Program()
        # A CNN reads the images of `batch` itself.
        width = 0 if networks.features.has_weights else networks.features.n_inputs
        self.features, self.next_features = aligned_zeros(size, width), aligned_zeros(size, width)
        self.actions = aligned_zeros(size, get_action_dim(model.action_space))
        self.rewards, self.discounts, self.weights = aligned_zeros(size), aligned_zeros(size), np.ones(size, np.float32)
        self.next_masks = np.ones((size, getattr(model.action_space, "n", 0)), np.float32)
        # A row for each critic. They set the priorities.
        self.errors = aligned_zeros(1, size)
        self.metrics, self._names = np.zeros((_MAX_METRICS, 3)), list[str]()
        self.drawn: list[np.ndarray] = []
        self._draws: list[Callable[[int, int], object]] = []
        for network in networks.networks:
            self.drawn += network.dropout_keys
            self._draws += [lambda *_, network=network: network.draw_dropout()] if network.dropout_keys else []

    def load(self, batch: Batch) -> None:
        self.batch, features = batch, self.networks.features
        if not features.has_weights:
            features(batch.observations, self.features)
            features(batch.next_observations, self.next_features)
        self.actions[:], self.rewards[:], self.discounts[:] = batch.actions, batch.rewards[:, 0], batch.discounts[:, 0]
        self.weights[:] = 1 if batch.weights is None else batch.weights[:, 0]
        self.next_masks[:] = 1 if batch.next_masks is None else batch.next_masks

    def draw(self, n_updates: int, step: int) -> None:
        """:param step: the gradient steps so far in this call of `train`"""
        for draw in self._draws:
            draw(n_updates, step)

    def add_draw(self, target: np.ndarray, draw: Callable[[int, int], object]) -> np.ndarray:
        """:param draw: fills `target`, from the arguments of `draw`"""
        self.drawn.append(target)
        self._draws.append(draw)
        return target

    def flag(self, is_set: Callable[[int, int], bool]) -> np.ndarray:
        """A count for `repeat`."""
        flag = np.zeros(1, np.int64)
        return self.add_draw(flag, lambda n_updates, step: flag.fill(is_set(n_updates, step)))

    def normal(self, period: int = 1) -> np.ndarray:
        """Standard normal numbers in the shape of the actions, drawn for every `period`-th update."""
        draws = torch.from_numpy(np.zeros_like(self.actions))
        return self.add_draw(draws.numpy(), lambda n_updates, _: n_updates % period or draws.normal_())

    def metric(self, name: str) -> np.ndarray:
        self._names.append(name)
        return self.metrics[len(self._names) - 1]

    def take_means(self) -> dict[str, float]:
        """Of the metrics that have had a value since the last call."""
        pairs = zip(self._names, self.metrics.tolist(), strict=False)
        self.metrics.fill(0)
        return {name: metric[TOTAL] / metric[COUNT] for name, metric in pairs if metric[COUNT]}
