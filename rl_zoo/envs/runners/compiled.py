"""The runner for compiled envs, which takes all its steps in one call of a kernel."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from rl_zoo.core.libraries import is_unpatched
from rl_zoo.engine.actions import Bounds, rescale
from rl_zoo.engine.compiled_envs import ACTIVE_ENV, N_OUTCOMES, STEPS, Signals, run_until, step_envs
from rl_zoo.engine.programs.copying import MAX_TAPE_ROWS, copy
from rl_zoo.engine.programs.program import Program, Timer, call
from rl_zoo.envs.compiled.env import CompiledEnv
from rl_zoo.envs.compiled.stepper import Stepper
from rl_zoo.envs.runners.base import Plan
from rl_zoo.envs.runners.lanes import Lane
from rl_zoo.envs.runners.python import DirectRunner
from rl_zoo.envs.vector.local import LocalVecEnv

_TIMED_STEP = 32


def _twin(base: Any) -> Any:
    if not type(base).__module__.startswith("gymnasium.envs.classic_control"):
        return None
    from rl_zoo.envs.compiled.classic import TESTED_VERSIONS, TWINS

    twin = TWINS.get(type(base))
    is_same = twin and all(np.array_equal(getattr(base, name), value) for name, value in twin.assumes.items())
    return twin if is_same and gym.__version__.startswith(TESTED_VERSIONS) and is_unpatched(base) else None


def equations_of(env: Any) -> Any:
    """The CompiledEnv whose methods give the very steps of this env with its wrappers, or None."""
    lane, base = Lane(env), env.unwrapped
    if lane.monitor is None or lane.inner is not base or base.render_mode == "human":
        return None
    if not isinstance(base, CompiledEnv):
        return _twin(base)
    is_own = all(
        getattr(getattr(base, name), "__func__", None) is vars(CompiledEnv)[name] for name in ("step", "reset")
    )
    return type(base) if is_own else None


class CompiledRunner(DirectRunner):
    """Between runs, all state is back in the envs and their wrappers, as if Python had stepped them."""

    is_compiled = True

    def __init__(self, env: LocalVecEnv, kinds: list[Any]) -> None:
        super().__init__(env)
        n, self.kinds, self.has_final = env.num_envs, kinds, self.dones
        self.elapsed, self.time_limits = np.zeros(n, np.int64), np.full(n, np.iinfo(np.int64).max)
        self.outcomes, self.calls = np.zeros((n, N_OUTCOMES)), np.zeros((2 * n, 2), np.int64)
        self.tally, self.limits = np.zeros(3, np.int64), np.zeros(2, np.int64)
        self.reward_log, self.done_log = np.zeros((n, MAX_TAPE_ROWS)), np.zeros((MAX_TAPE_ROWS, n), np.int64)
        self.keeping = Program(*map(copy, self.observations[None].reshape(n, -1), self.parts[None].finals))
        self.calls[1::2] = self.keeping.table
        self.env_actions, self.rescaling = self._rescaled()
        self.steppers = list(map(self._bind, range(n)))
        self.timer = Timer(_TIMED_STEP)

    def _rescaled(self) -> tuple[np.ndarray, Program | None]:
        """The actions in the envs' own units, and the program that fills them from the agent's."""
        if (scale := self.env.rescaling()) is None:
            return self.actions, None
        low, high, centre, radius = (
            np.ravel(x).astype(float) for x in (scale.low, scale.high, scale.centre, scale.radius)
        )
        values, actions = np.zeros((len(self.actions), len(low))), np.zeros(self.actions.shape, scale.low.dtype)
        rescaling = call(rescale, values, centre, radius, Bounds(low, high, False))
        return actions, Program(copy(self.actions, values), rescaling, copy(values, actions))

    def _bind(self, index: int) -> Stepper:
        action, observation = np.atleast_1d(self.env_actions[index, ...]), self.observations[None][index, ...]
        stepper = Stepper(self.kinds[index], self.lanes[index].inner, action, observation, self.outcomes[index])
        self.calls[2 * index] = stepper.program.table[0]
        return stepper

    def prepare(self, before: Program, after: Program) -> None:
        signals = Signals(self.rewards, self.dones, self.timeouts, self.any_done)
        logs = (self.tally, self.reward_log, self.done_log)
        stepping = call(step_envs, self.calls, self.outcomes, self.elapsed, self.time_limits, signals, *logs)
        self.step = Program(before, self.rescaling, self.timer.timed(stepping), self._receiving(), after)
        self.program = call(run_until, self.step.table, self.limits, self.tally)

    def _check_out(self) -> None:
        for index, lane in enumerate(self.lanes):
            if not self.steppers[index].is_bound_to(lane.inner):
                self.steppers[index] = self._bind(index)
            self.steppers[index].load(lane.inner)
            if lane.timer:
                self.elapsed[index], self.time_limits[index] = lane.timer._elapsed_steps, lane.timer._max_episode_steps

    def _check_in(self) -> None:
        env, steps, first = self.env, self.steps_done, self.env.total_steps
        rewards, taken = self.reward_log[:, :steps].tolist(), [0] * env.num_envs
        for step, index in np.argwhere(self.done_log[:steps]).tolist():
            lane = self.lanes[index]
            lane.monitor.rewards += rewards[index][taken[index] : step + 1]
            info, lane.monitor.rewards = {"episode": lane.end_episode()}, []
            taken[index], env.total_steps = step + 1, first + (step + 1) * env.num_envs
            self.reports.append((index, info, True))
            env.report_episode(index, info)
        env.total_steps = first + steps * env.num_envs
        for index, lane in enumerate(self.lanes):
            self.steppers[index].store(lane.inner)
            lane.monitor.rewards += rewards[index][taken[index] :]
            lane.monitor.total_steps += steps
            if lane.timer:
                lane.timer._elapsed_steps = int(self.elapsed[index])

    def run(self, steps: int, reports: int, plan: Plan | None) -> None:
        self.steps_done, self.reports = 0, []
        self._check_out()
        self.tally[:], self.limits[:] = (0, 0, -1), (min(steps, MAX_TAPE_ROWS), reports)
        failure, started = None, time.monotonic()
        try:
            self.program()
        except Exception as error:
            failure = error
        self.env.step_seconds += min(self.timer.take_seconds(), time.monotonic() - started)
        self.steps_done = int(self.tally[STEPS])
        self._check_in()
        if failure is None:
            return
        self.env.total_steps += self.env.num_envs
        if (index := self.tally[ACTIVE_ENV]) >= 0:
            raise self.steppers[index].explain(self.lanes[index].inner, failure) from None
        self._refuse_not_finite()
        raise failure
