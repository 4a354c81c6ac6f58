"""How to learn from a dataset."""

from dataclasses import dataclass

from rl_zoo.datasets.splits import Shares


@dataclass(frozen=True)
class OfflineSettings:
    method: str = "bc"
    epochs: int = 100
    patience: int = 10
    batch_size: int = 128
    learning_rate: float = 1e-3
    penalty: float = 1.0
    split: Shares = (80, 10, 10)
    split_seed: int = 0
