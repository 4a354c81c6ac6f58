"""Taking a chunk of steps, for which the random numbers are drawn ahead."""

import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.collection.pipeline import Pipeline
from rl_zoo.algos.collection.stages import require
from rl_zoo.algos.engine import COUNTERS
from rl_zoo.compiler.errors import Unsupported
from rl_zoo.compiler.recording import Recording
from rl_zoo.core.libraries import is_stock
from rl_zoo.engine.programs.copying import Tape
from rl_zoo.envs.runners.base import MAX_SECONDS


class Chunks:
    """The model, its buffer and its envs end as single steps would have left them.

    A chunk that ends early gives back the numbers that it has not used. So results don't depend on where chunks end,
    and that can depend on the clock.
    """

    tape: Tape
    # The model's methods whose work the programs do.
    replaces: tuple[str, ...] = ("_update_info_buffer",)

    def __init__(self, model: Any) -> None:
        self.model, self.recordings = model, list[Recording]()
        self.pipeline = Pipeline(model.env, model._engine.compiles_env)
        self.runner = self.pipeline.runner
        # A kernel can't be interrupted, so chunks start short, and grow while they are quick.
        self.pace = 4

    @classmethod
    def settings(cls, model: Any) -> list[Any]:
        """All that the programs take for granted, besides their recordings and the vec wrappers."""
        return [model.env, model.gamma, model.use_sde, model.policy.squash_output, is_stock(model, *cls.replaces)]

    @classmethod
    def of(cls, model: Any, env: VecEnv) -> Self | None:
        """Made again whenever something has changed. None where steps must be taken singly."""
        engine = model._engine
        if not (engine.takes_chunks and engine.setting.is_compiled and env is model.env):
            return None
        settings, (known, chunks) = cls.settings(model), engine.chunks or (None, None)
        if settings != known or (chunks is not None and not chunks.is_current()):
            try:
                require(is_stock(model, *cls.replaces), "the algorithm has its own way to collect")
                chunks, engine.why_no_chunks = cls(model), ""
            except Unsupported as reason:
                chunks, engine.why_no_chunks = None, str(reason)
            engine.chunks = settings, chunks
        return chunks

    def is_current(self) -> bool:
        return self.pipeline.is_current() and all(recording.is_current() for recording in self.recordings)

    def _use(self, recording: Recording | None) -> Recording:
        require(recording and recording.can_plan_ahead(COUNTERS), "torch runs some of the policy")
        assert recording is not None
        self.recordings.append(recording)
        return recording

    def _plan(self, start: int, stop: int) -> None:
        """Put these steps of the chunk on the tape."""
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

    def take(self, steps: int, episodes: int) -> int:
        """Steps up to either limit. Returns how many."""
        runner, steps, started = self.runner, min(steps, self.pace, self.tape.capacity), time.monotonic()
        self._check_out()
        rewind = self._rewinder() if runner.plans_ahead and steps > 1 else None
        self._plan_anew(steps if runner.plans_ahead else 1)
        # An env may change a number that the user's network or loss reads.
        alarms = [alarm for recording in self.recordings if (alarm := recording.alarm(COUNTERS))]
        runner.must_pause = (lambda: any(alarm() for alarm in alarms)) if alarms else None
        self.model._engine.is_in_chunk = True
        try:
            runner.run(steps, episodes, None if runner.plans_ahead else lambda step: self._plan(step, step + 1))
            if rewind and runner.steps_done < steps:
                rewind()
                self._plan_anew(runner.steps_done)
        finally:
            self.model._engine.is_in_chunk = False
            self._check_in(runner.steps_done)
        rate = runner.steps_done / max(time.monotonic() - started, 1e-6)
        self.pace = max(min(int(rate * MAX_SECONDS / 2), 4 * self.pace, 8 * runner.steps_done + 8), 1)
        return runner.steps_done
