"""The user's own metrics: values from each step's info, reduced to one number for each episode."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

from rl_zoo.core.errors import brief, did_you_mean
from rl_zoo.envs.vector.mistakes import EnvFault

# The key in `info["episode"]` under which an episode's metrics are reported.
METRICS = "metrics"
_FOLDS: dict[str, Callable[[float, float], float]] = {
    "sum": float.__add__, "mean": float.__add__, "last": lambda _, new: new, "min": min, "max": max,
}  # fmt: skip


def _lookup(info: Any, name: str) -> Any:
    """`costs.fuel` is a key of that name or, failing that, an entry of a nested dict."""
    head, dot, rest = name.partition(".")
    if name in info or not dot:
        return info.get(name)
    return _lookup(info[head], rest) if isinstance(info.get(head), Mapping) else None


class EpisodeMetrics:
    """:param reductions: for each key of the info, one of sum, mean, last, min and max"""

    def __init__(self, reductions: Mapping[str, str], n_envs: int) -> None:
        self.reductions = reductions
        # For each env and metric: the value so far, and the number of steps that gave one.
        self.totals: list[dict[str, tuple[float, int]]] = [{} for _ in range(n_envs)]

    def clear(self, index: int) -> None:
        self.totals[index] = {}

    def add(self, index: int, info: Mapping[str, Any]) -> None:
        for name in self.reductions:
            if (given := _lookup(info, name)) is None:
                continue
            try:
                value = float(given.item() if hasattr(given, "item") else given)
            except (TypeError, ValueError, RuntimeError):
                value = math.nan
            self.extend(index, name, [value], given)

    def extend(self, index: int, name: str, values: list[float], given: Any = math.nan) -> None:
        """:param values: those of several steps, in order"""
        if not all(map(math.isfinite, values)):
            advice = "`metrics` names it, so it must be one finite number. Leave it out of a step that has none."
            raise EnvFault(f"info['{name}'] = {brief(given)}", advice, index)
        total, count = self.totals[index].get(name, (0.0, 0))
        if values:
            folded = functools.reduce(_FOLDS[self.reductions[name]], [total, *values] if count else values)
            self.totals[index][name] = (folded, count + len(values))

    def report(self, index: int, info: dict[str, Any]) -> None:
        """Put the metrics into the last info of an episode. One that was cut short may lack those of its end."""
        values = dict.fromkeys(self.reductions, math.nan)
        for name, reduction in self.reductions.items():
            if name in self.totals[index]:
                total, count = self.totals[index][name]
                values[name] = total / count if reduction == "mean" else total
            elif not info.get("capped"):
                keys = sorted(str(key) for key in info if key not in ("episode", "TimeLimit.truncated"))
                advice = "`metrics` names it. Give it at least once in each episode, as 0 if nothing happened."
                what = f"no '{name}' in any info of an episode, whose last has {keys},"
                raise EnvFault(what, advice + did_you_mean(name, keys), index)
        info["episode"] = {**info["episode"], METRICS: values}
        self.clear(index)
