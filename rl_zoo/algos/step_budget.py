"""How many steps a run may take before a callback has work to do."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from stable_baselines3.common.callbacks import (
    BaseCallback,
    CallbackList,
    CheckpointCallback,
    ConvertCallback,
    EvalCallback,
    EventCallback,
)

from rl_zoo.core.libraries import is_stock

NO_LIMIT = sys.maxsize
# SB3's callbacks that work only at every so many calls, and the attribute that says how many.
_PERIODS = {EvalCallback._on_step: "eval_freq", CheckpointCallback._on_step: "save_freq"}


class StepBudget(NamedTuple):
    # Before a callback must be called. Steps are those of all the envs together.
    steps: int = NO_LIMIT
    episodes: int = NO_LIMIT
    # Before the run must pause between two updates. Timesteps count those of each env, from the run's start.
    updates: int = NO_LIMIT
    timesteps: int = NO_LIMIT


def least(*budgets: StepBudget | None) -> StepBudget | None:
    return None if None in budgets else StepBudget(*map(min, StepBudget(), StepBudget(), *budgets))


def _goes_on(callback: BaseCallback) -> bool:
    return True


def _does_nothing(method: Any) -> bool:
    code = getattr(method, "__code__", None)
    # A docstring only takes the place of None among the constants.
    return code is not None and code.co_code == _goes_on.__code__.co_code and code.co_consts[-1] is True


def step_budget(callback: BaseCallback) -> StepBudget | None:
    """None if it must see every step."""
    if (own := getattr(callback, "step_budget", None)) is not None:
        return own()
    method = getattr(callback._on_step, "__func__", None)
    if not is_stock(callback, "on_step", "update_locals", "update_child_locals"):
        return None
    if method is CallbackList._on_step:
        return least(*map(step_budget, vars(callback)["callbacks"]))
    if method in _PERIODS and (period := getattr(callback, _PERIODS[method])) > 0:
        return StepBudget(period - callback.n_calls % period)
    is_idle = _does_nothing(method) or (method is ConvertCallback._on_step and vars(callback)["callback"] is None)
    return StepBudget() if is_idle else None


def _members(callback: BaseCallback) -> Iterator[BaseCallback]:
    yield callback
    for member in callback.callbacks if isinstance(callback, CallbackList) else ():
        yield from _members(member)


def count_steps(callback: BaseCallback, steps: int) -> None:
    """Those for which it was not called."""
    for member in _members(callback):
        member.n_calls += steps


def has_hooks(callback: BaseCallback) -> bool:
    """Whether any code of the user's runs in it."""
    if (own := getattr(callback, "reads_tensors", None)) is not None:
        return bool(own)
    children = list(callback.callbacks) if isinstance(callback, CallbackList) else []
    if isinstance(callback, EventCallback):
        children += filter(None, [callback.callback, getattr(callback, "callback_on_new_best", None)])
    is_plain = is_stock(callback, "on_step", "update_locals", "_on_step", "_on_rollout_start", "_on_rollout_end")
    if isinstance(callback, ConvertCallback):
        return not is_plain or callback.callback is not None
    return not is_plain or not type(callback).__module__.startswith("stable_") or any(map(has_hooks, children))
