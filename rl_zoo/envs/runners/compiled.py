"""The runner for compiled envs, which takes all its steps in one call of a kernel."""

import importlib
import itertools
import time
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rl_zoo.core.libraries import is_unpatched
from rl_zoo.core.machine import allowed_cores
from rl_zoo.engine.actions import Bounds, rescale
from rl_zoo.engine.compiled_envs import DONE, INFO, PHASE, REWARD, STEPS, Signals, run_until, step_envs
from rl_zoo.engine.programs.copying import MAX_TAPE_ROWS, copy
from rl_zoo.engine.programs.program import Program, Timer, call, python_call
from rl_zoo.engine.programs.threads import side_by_side
from rl_zoo.envs.compiled.env import CompiledSteps
from rl_zoo.envs.compiled.stepper import Stepper
from rl_zoo.envs.families.table import family_of_class
from rl_zoo.envs.recorder import EpisodeRecorder, add_steps
from rl_zoo.envs.runners.base import Plan
from rl_zoo.envs.runners.lanes import Lane
from rl_zoo.envs.runners.python import DirectRunner
from rl_zoo.envs.vector.local import LocalVecEnv

# The releases of Gymnasium whose steps the tests have compared with those of our twins.
TESTED_VERSIONS = ("1.4.",)
_TIMED_STEP = 31
# Of this many runs, one tries the number of threads that was last the slower.
_TRIAL_PERIOD = 24


def _twin(base: Any) -> Any:
    twins = family_of_class(type(base)).twins
    twin = twins and gym.__version__.startswith(TESTED_VERSIONS) and importlib.import_module(twins).twin_of(base)
    is_same = twin and all(np.array_equal(getattr(base, name), value) for name, value in twin.assumes.items())
    return twin if is_same and is_unpatched(base) else None


def equations_of(env: Any) -> Any:
    """The compiled class whose methods give the very steps of this env with its wrappers, or None."""
    lane, base = Lane(env), env.unwrapped
    is_bare = lane.inner is base or (type(lane.inner) is EpisodeRecorder and lane.inner.env is base)
    if lane.monitor is None or not is_bare or base.render_mode == "human":
        return None
    if not isinstance(base, CompiledSteps):
        return _twin(base)
    # A simulator's reset runs in Python, and so may be the user's.
    names = ("step", "reset") if "start" in base.compiled_methods else ("step",)
    modules = (getattr(getattr(base, name), "__module__", "") for name in names)
    return type(base) if all(module == CompiledSteps.__module__ for module in modules) else None


class CompiledRunner(DirectRunner):
    """Between runs, all state is back in the envs and their wrappers, as if Python had stepped them."""

    is_compiled = True

    def __init__(self, env: LocalVecEnv, kind: Any) -> None:
        super().__init__(env)
        n, self.kind, self.has_final = env.num_envs, kind, self.dones
        self.bases, self.is_simulator = [part.unwrapped for part in env.envs], "start" not in kind.compiled_methods
        self.elapsed, self.time_limits = np.zeros(n, np.int64), np.full(n, np.iinfo(np.int64).max)
        self.tally, self.limits = np.zeros((2, 2), np.int64)
        self.env_actions, self.rescaling = self._rescaled()
        self.outcomes, self.done_log = np.zeros((n, INFO + len(kind.info_keys))), np.zeros((MAX_TAPE_ROWS, n), np.int64)
        self.outcomes[:, PHASE] = DONE
        self.outcome_log, self.action_log = (
            np.zeros((MAX_TAPE_ROWS, *part.shape), part.dtype) for part in (self.outcomes, self.env_actions)
        )
        self.keeping = list(map(copy, self.observations[None].reshape(n, -1), self.parts[None].finals))
        self.steppers = list(map(self._bind, range(n)))
        self.timer, self.runs = Timer(1 if self.is_simulator else _TIMED_STEP), itertools.count()
        # The seconds of a step on each number of threads. Results don't depend on it, and a busy machine favours one.
        self.costs = dict.fromkeys({1, min(allowed_cores(), n) if self.is_simulator else 1}, 0.0)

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
        return self.kind.stepper_for(self.bases[index], action, observation, self.outcomes[index])

    def _reset_simulator(self, index: int) -> None:
        self.outcomes[index, PHASE] = DONE
        self.observations[None][index], self.env.reset_infos[index] = self.lanes[index].inner.reset()
        # The reset may have changed what a step reads, such as a goal.
        if not self.steppers[index].is_bound_to(self.bases[index]):
            self.limits[STEPS] = 0

    def _program(self, threads: int) -> Program:
        steps = [stepper.program for stepper in self.steppers]
        resets = (
            [python_call(partial(self._reset_simulator, k)) for k in range(len(steps))] if self.is_simulator else steps
        )
        advancing, endings = (
            side_by_side(steps, threads),
            Program(*itertools.chain(*zip(self.keeping, resets, strict=True))),
        )
        signals = Signals(self.rewards, self.dones, self.timeouts, self.any_done)
        counts = (self.elapsed, self.time_limits, signals, self.tally, self.done_log)
        stepping = self.timer.timed(call(step_envs, advancing.table, endings.table, self.outcomes, *counts))
        logs = [(self.outcomes, self.outcome_log), *[(self.env_actions, self.action_log)] * self.is_simulator]
        logging = (copy(now, log.reshape(MAX_TAPE_ROWS, -1), to_rows=self.tally[:1]) for now, log in logs)
        step = Program(self.before, self.rescaling, stepping, *logging, self.after)
        program = call(run_until, step.table, self.limits, self.tally)
        program.kept_alive += [step, advancing, endings]
        return program

    def prepare(self, before: Program, after: Program) -> None:
        self.before, self.after = before, Program(self._receiving(), after)
        self.programs = {threads: self._program(threads) for threads in self.costs}

    def _check_out(self) -> None:
        for index, (lane, base) in enumerate(zip(self.lanes, self.bases, strict=True)):
            if not self.steppers[index].is_bound_to(base):
                self.steppers[index] = self._bind(index)
                self.programs.clear()
            self.steppers[index].load(base)
            if lane.timer:
                self.elapsed[index], self.time_limits[index] = lane.timer._elapsed_steps, lane.timer._max_episode_steps

    def _count(self, index: int, start: int, stop: int) -> None:
        """Hand these steps of one episode to the Monitor and the metrics."""
        outcomes = self.outcome_log[start:stop, index]
        self.lanes[index].monitor.rewards += outcomes[:, REWARD].tolist()
        if metrics := self.env.metrics:
            for name in metrics.reductions:
                metrics.extend(index, name, outcomes[:, INFO + self.kind.info_keys.index(name)].tolist())

    def _check_in(self) -> None:
        env, steps, first, taken = self.env, self.steps_done, self.env.total_steps, [0] * self.env.num_envs
        for step, index in np.argwhere(self.done_log[:steps]).tolist():
            lane = self.lanes[index]
            self._count(index, taken[index], step + 1)
            info = self.steppers[index].info(self.outcome_log[step, index]) | {"episode": lane.end_episode()}
            lane.monitor.rewards, taken[index], env.total_steps = [], step + 1, first + (step + 1) * env.num_envs
            if env.metrics:
                env.metrics.report(index, info)
            self.reports.append((index, info, True))
            env.report_episode(index, info)
        env.total_steps = first + steps * env.num_envs
        for index, lane in enumerate(self.lanes):
            self.steppers[index].store(self.bases[index])
            self._count(index, taken[index], steps)
            lane.monitor.total_steps += steps
            if lane.timer:
                lane.timer._elapsed_steps = int(self.elapsed[index])
            if lane.inner is not self.bases[index] and taken[index] < steps:
                add_steps(lane.inner, self.action_log[taken[index] : steps, index], self.observations[None][index])

    def run(self, steps: int, reports: int, plan: Plan | None) -> None:
        self.steps_done, self.reports = 0, []
        self._check_out()
        self.tally[:], self.limits[:] = 0, (min(steps, MAX_TAPE_ROWS), reports)
        threads = sorted(self.costs, key=self.costs.__getitem__)[-1 if next(self.runs) % _TRIAL_PERIOD == 2 else 0]
        if threads not in self.programs:
            self.programs[threads] = self._program(threads)
        failure, started = None, time.monotonic()
        try:
            with self.env.own_generators(self.is_simulator):
                self.programs[threads]()
        except Exception as error:
            failure = error
        self.env.step_seconds += min(self.timer.take_seconds(), seconds := time.monotonic() - started)
        self.steps_done = int(self.tally[STEPS])
        # An idle thread may slow the acting and the updates, so those count too.
        cost = seconds / max(self.steps_done, 1)
        self.costs[threads] = (cost + (self.costs[threads] or cost)) / 2
        with self.env.faults_explained():
            self._check_in()
        if failure is None:
            return
        self.env.total_steps += self.env.num_envs
        for index in np.flatnonzero(self.outcomes[:, PHASE] != DONE).tolist():
            raise self.steppers[index].explain(self.bases[index], failure) from None
        self._refuse_not_finite()
        raise failure
