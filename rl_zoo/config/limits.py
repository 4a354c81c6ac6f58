"""Limits on the mean of a metric, and how far a result is from keeping them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Limit(NamedTuple):
    name: str
    # `max` or `min`.
    side: str
    bound: float

    @property
    def sign(self) -> int:
        """Times this, less is safer."""
        return 1 if self.side == "max" else -1

    def excess(self, mean: float) -> float:
        """How far a mean is past the bound, as a share of it. A mean that is not known does not keep it."""
        return math.inf if math.isnan(mean) else max(self.sign * (mean - self.bound), 0) / (abs(self.bound) or 1)

    def __str__(self) -> str:
        return f"{self.name} at {'most' if self.side == 'max' else 'least'} {self.bound:g}"


def limits_of(settings: Mapping[str, Any]) -> list[Limit]:
    given = settings.get("constraints") or {}
    return [Limit(name, side, bound) for name in sorted(given) for side, bound in sorted(given[name].items())]


def total_excess(limits: Sequence[Limit], mean_of: Callable[[str], float]) -> float:
    """0 if all are kept. Results are ranked by this first, and by their score second."""
    return float(sum(limit.excess(mean_of(limit.name)) for limit in limits))
