"""The user's callbacks: building them, and calling them before the run's own."""

import inspect
from functools import cached_property
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from rl_zoo.algos.step_budget import NO_LIMIT, StepBudget, has_hooks, least, step_budget
from rl_zoo.config.arguments import arguments_for
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.errors import BadValue
from rl_zoo.envs.builder import as_config_error
from rl_zoo.experiment.live_run import LiveRun


def make_user_callbacks(config: RunConfig) -> list[BaseCallback]:
    callbacks = []
    for path, arguments in components(config.hyperparams, "callback"):
        with as_config_error(config, "callback", f"callback: {path}"):
            target = import_object(path)
            if inspect.isfunction(target) or (inspect.isclass(target) and issubclass(target, BaseCallback)):
                target = target(**arguments_for(target, arguments))
            if not isinstance(target, BaseCallback):
                raise BadValue("not an SB3 callback. Subclass stable_baselines3.common.callbacks.BaseCallback.")
            callbacks.append(target)
    return callbacks


class UserCallbacks(CallbackList):
    """The user's callbacks. It remembers that one of them asked to stop, which ARS would otherwise ignore."""

    def __init__(self, live: LiveRun, callbacks: list[BaseCallback]) -> None:
        super().__init__(callbacks)
        self.live = live
        self.asked_to_stop = False

    def _on_step(self) -> bool:
        self.live.stopper.poll()
        if super()._on_step():
            return True
        self.asked_to_stop = True
        self.live.stop("a callback asked to stop")
        return False


class RunCallbacks(CallbackList):
    """All the callbacks of a run, with less work at each step than a plain list."""

    def __init__(self, users: UserCallbacks, own: list[BaseCallback]) -> None:
        super().__init__([users, *own])
        self.users = users

    @cached_property
    def reads_tensors(self) -> bool:
        """Whether the user's code runs in it, so that the engine must show it SB3's locals."""
        return any(map(has_hooks, self.users.callbacks))

    def step_budget(self) -> StepBudget | None:
        live, config = self.users.live, self.users.live.config
        updates = NO_LIMIT if config.max_updates is None else config.max_updates - live.model._n_updates - 1
        if config.resume_interval is not None and config.resume_interval < 1:
            updates = 0
        members = (*self.users.callbacks, *self.callbacks[1:])
        return least(StepBudget(updates=updates, timesteps=live.control.pause_at), *map(step_budget, members))

    def update_child_locals(self, locals_: dict[str, Any]) -> None:
        # SB3 has given this list and its members the same dict, which is already up to date.
        self.users.update_child_locals(locals_)
