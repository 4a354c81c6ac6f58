"""How to learn from a dataset, and its train, dev and test splits."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from rl_zoo.config.values import number
from rl_zoo.core.errors import BadValue, ConfigError, brief

Shares = tuple[float, ...]


class Splits(NamedTuple):
    """They are by episode, as neighbouring steps are nearly the same example."""

    train: list[int]
    dev: list[int]
    test: list[int]


def shares(value: Any) -> Shares:
    """Three percentages, from `80/10/10`, `80,10,10` or `0.8 0.1 0.1`."""
    words = re.split(r"[\s,/:;-]+", str(value).replace("%", "").strip("[]() "))
    if len(words) != len(Splits._fields):
        raise BadValue(f"expected the shares of train, dev and test, such as 80/10/10, not {brief(value)}.")
    parts = [number(0)(word) for word in words]
    if not any(math.isclose(sum(parts), whole, rel_tol=1e-6) for whole in (1, 100)):
        raise BadValue(f"the shares must add up to 100, and {value} adds up to {sum(parts):g}.")
    if parts[0] == 0:
        raise BadValue("the first share is for training, and can't be 0.")
    return tuple(round(100 * part / sum(parts), 6) for part in parts)


def split_episodes(count: int, percentages: Shares, seed: int) -> Splits:
    """A split whose share is not 0 gets at least one episode."""
    # Late, as `clone --help` imports this module.
    import numpy as np

    dev, test = (max(round(count * share / 100), 1) if share else 0 for share in percentages[1:])
    if dev + test >= count:
        raise ConfigError(
            f"{count} episode{'s are' if count != 1 else ' is'} too few to split into train, dev and test. "
            "Record more, or train on all of the data with --split 100/0/0."
        )
    # The legacy generator is the one whose stream numpy promises never to change.
    order = np.random.RandomState(seed).permutation(count).tolist()
    return Splits(sorted(order[dev + test :]), sorted(order[test : dev + test]), sorted(order[:test]))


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
