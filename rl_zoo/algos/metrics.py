"""What a loss logs, from one update to the means that a call of `train` reports."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from torch import Tensor

from rl_zoo.compiler.recorder import as_scalar
from rl_zoo.core.errors import NotFinite

# A metric's key, and the outputs that leave it out.
Name = tuple[str, Any]


class Metrics(NamedTuple):
    """Of one update, or with a row of `values` for each of several."""

    names: tuple[Name, ...]
    values: Any
    # Those that are not single numbers.
    others: dict[Name, Any]
    # Each transition's error, which sets its priority. For PPO, whether the policy is still near the old one.
    errors: Any


class UpdateLog:
    """Stands in for the model's logger within an update."""

    def __init__(self) -> None:
        self.logged: dict[Name, Any] = {}
        self.errors: Tensor | None = None
        # What one loss keeps for another of the same update.
        self.shared: dict[str, Any] = {}

    def record(self, key: str, value: Any, exclude: str | tuple[str, ...] | None = None) -> None:
        self.logged[key, exclude] = value.detach() if isinstance(value, Tensor) else value

    record_mean = record

    def metrics(self, device: torch.device) -> Metrics:
        numbers = {
            name: as_scalar(value, device)
            for name, value in self.logged.items()
            if isinstance(value, int | float | np.number) or (isinstance(value, Tensor) and value.numel() == 1)
        }
        others = {name: value for name, value in self.logged.items() if name not in numbers}
        return Metrics(tuple(numbers), torch.stack(list(numbers.values())), others, self.errors)


class Means:
    """Of the metrics of several updates, which need not all log the same ones."""

    def __init__(self) -> None:
        self.rows: dict[tuple[Name, ...], list[list[float]]] = {}
        self.others: dict[Name, Any] = {}

    def add(self, metrics: Metrics, rows: Iterable[list[float]] | None = None) -> None:
        self.rows.setdefault(metrics.names, []).extend([metrics.values.tolist()] if rows is None else rows)
        self.others |= metrics.others

    def series(self) -> dict[Name, list[float]]:
        series: dict[Name, list[float]] = {}
        for names, rows in self.rows.items():
            for name, column in zip(names, zip(*rows, strict=True), strict=False):
                series.setdefault(name, []).extend(column)
        return series

    def record(self, logger: Logger, step: int, **last: int) -> None:
        """:param last: for some of SB3's metrics, the number of updates at the end that count"""
        for (key, exclude), values in self.series().items():
            values = values[-last.get(key.removeprefix("train/"), 0) :]
            logger.record(key, mean := sum(values) / len(values), exclude)
            if key.endswith("loss") and not math.isfinite(mean):
                raise NotFinite(
                    f"Training has diverged: {key} is {mean} at step {step:,}. Lower the learning rate, or scale the "
                    "observations and the rewards."
                )
        for (key, exclude), value in self.others.items():
            logger.record(key, torch.tensor(value) if isinstance(value, np.ndarray) else value, exclude)
