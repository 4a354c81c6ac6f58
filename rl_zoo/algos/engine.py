"""A model's hold on the compiler: its recorded functions, and what it tells the user of them."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sb3_contrib.common.maskable.distributions import MaskableDistribution
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.distributions import Distribution

from rl_zoo.algos.rewrites import rewrites
from rl_zoo.compiler import descent
from rl_zoo.compiler.function import Function, Setting
from rl_zoo.compiler.reads import Slot
from rl_zoo.compiler.rules import products
from rl_zoo.core.console import note
from rl_zoo.engine import actions, advantages, compiled_envs, n_step, observations
from rl_zoo.engine.programs.copying import copy_rows
from rl_zoo.engine.programs.program import CONTROL_KERNELS

KERNELS = (
    *products.KERNELS, *descent.KERNELS, *CONTROL_KERNELS, copy_rows, advantages.bootstrap, observations.clear_timeouts,
    advantages.estimate_advantages, actions.to_bounds, actions.squeeze_and_perturb, actions.check_actions,
    compiled_envs.step_envs, compiled_envs.run_until, observations.check_finite, observations.normalize,
    observations.update_moments, observations.discount_returns, observations.replace_rows, n_step.find_windows,
    n_step.sum_windows,
)  # fmt: skip
# The model's numbers that move as it trains.
COUNTERS = frozenset(["num_timesteps", "_n_updates", "_current_progress_remaining", "exploration_rate"])


def say_fallback(step: int, reason: str, say: Callable[[str], None] = note) -> None:
    say(f"Engine: torch takes over at step {step:,}, because {reason}.")


def _is_scratch(owner: object) -> bool:
    """SB3's distributions hold the last batch's parameters."""
    return isinstance(owner, Distribution | MaskableDistribution)


class Engine:
    """None of it is saved. Whether torch or a program runs depends on the model's state and not on its past, so a
    resumed run chooses alike."""

    def __init__(self, model: Any) -> None:
        self.model = model
        # Until training starts, torch does the work, so that a model which only plays compiles nothing.
        self.setting = Setting(self.refuse, self._say_once, partial(rewrites, model), _is_scratch, is_compiled=False)
        self.has_started = False
        self.say: Callable[[str], None] = note
        # Called with the step and the reason, once for each reason.
        self.on_fallback: Callable[[int, str], None] = say_fallback
        self._said: set[str] = set()
        self._functions: dict[str, Function] = {}
        # Whether the env may give numbers that are not finite. The harness's own vector envs refuse those themselves.
        self.checks_env = True
        # Whether rollouts may be taken in chunks, and whether a compiled env may be stepped within those.
        self.takes_chunks, self.compiles_env = True, False
        self.is_in_chunk, self.why_no_chunks = False, ""
        # Whether no code of the user's can reach the model while it learns, apart from that of its networks.
        self.is_sealed = False
        # The programs for chunks and for single steps, each with what it was made for.
        self.chunks: Any = None
        self.stages: Any = None

    def __reduce__(self) -> tuple[type, tuple[BaseAlgorithm]]:
        """A copy of the model starts afresh, as the programs hold the addresses of the original's weights."""
        return Engine, (self.model,)

    def start(self, is_compiled: bool, restless: bool) -> None:
        """:param restless: whether the counters move with each update"""
        model, setting = self.model, self.setting
        self.has_started, setting.is_compiled, setting.device = True, is_compiled, model.device
        slots = [Slot(vars(model), name, model, "") for name in COUNTERS & vars(model).keys()]
        setting.variables.update({slot.identity: slot for slot in slots})
        setting.restless = COUNTERS if restless else frozenset()

    def function(self, method: Callable[..., Any]) -> Function:
        """:param method: one of the model's"""
        if method.__name__ not in self._functions:
            self._functions[method.__name__] = Function(method, self.setting, self.model._noise_source(method.__name__))
        return self._functions[method.__name__]

    def refuse(self, reason: str) -> None:
        if reason not in self._said:
            self._said.add(reason)
            self.on_fallback(self.model.num_timesteps, reason)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(f"Engine: compiled, but {text}.")

    @contextlib.contextmanager
    def refusals(self) -> Iterator[list[str]]:
        """Collect them, for the caller to tell the user."""
        reasons: list[str] = []
        self.setting.on_refusal = reasons.append
        try:
            yield reasons
        finally:
            self._said.update(reasons)
            self.setting.on_refusal = self.refuse
