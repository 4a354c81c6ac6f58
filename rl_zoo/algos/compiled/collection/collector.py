"""What the collectors share: taking a stretch of steps, for which the random numbers are drawn ahead."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from rl_zoo.algos.compiled.collection.pipeline import Pipeline
from rl_zoo.engine.programs.copying import Tape
from rl_zoo.envs.runners.base import MAX_SECONDS


class Collector:
    """Takes the place of a model's `collect_rollouts`. The model, its buffer and its envs end as they would have.

    A stretch that ends early gives back the numbers that it has not used. So results don't depend on where stretches
    end, and that can depend on the clock.
    """

    tape: Tape

    def __init__(self, model: Any, networks: Any, may_compile: bool) -> None:
        self.model, self.networks = model, networks
        self.pipeline = Pipeline(model.env, networks, may_compile)
        self.runner = self.pipeline.runner
        # A kernel can't be interrupted, so stretches start short, and grow while they are quick.
        self.pace = 4

    def collect(self, callback: Any, log_interval: int | None) -> Any:
        """:param callback: has a method `leeway`"""
        raise NotImplementedError

    def _plan(self, start: int, stop: int) -> None:
        """Put these steps of the stretch on the tape."""
        raise NotImplementedError

    def _rewinder(self) -> Callable[[], None]:
        """Puts back all that `_plan` draws from."""
        state = np.random.get_state()
        return lambda: np.random.set_state(state)

    def _check_out(self) -> None:
        self.first_step = self.model.num_timesteps
        self.pipeline.check_out(self.model._last_obs)

    def _check_in(self, steps: int) -> None:
        model, reports = self.model, self.runner.reports
        model.num_timesteps = self.first_step + steps * model.n_envs
        if steps:
            model._last_obs = self.pipeline.check_in()
        if reports:
            model._update_info_buffer([info for _, info, _ in reports], [done for _, _, done in reports])

    def _plan_anew(self, steps: int) -> None:
        self.tape.clear()
        self._plan(0, steps)

    def _stretch(self, steps: int, episodes: int) -> int:
        """Take steps up to either limit. Returns how many."""
        runner, steps, started = self.runner, min(steps, self.pace, self.tape.capacity), time.monotonic()
        self._check_out()
        rewind = self._rewinder() if runner.plans_ahead and steps > 1 else None
        self._plan_anew(steps if runner.plans_ahead else 1)
        try:
            runner.run(steps, episodes, None if runner.plans_ahead else lambda step: self._plan(step, step + 1))
            if rewind and runner.steps_done < steps:
                rewind()
                self._plan_anew(runner.steps_done)
        finally:
            self._check_in(runner.steps_done)
        rate = runner.steps_done / max(time.monotonic() - started, 1e-6)
        self.pace = max(min(int(rate * MAX_SECONDS / 2), 4 * self.pace), 1)
        return runner.steps_done
