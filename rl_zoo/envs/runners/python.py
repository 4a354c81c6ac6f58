"""Runners for envs that are stepped in Python, with one call of a kernel between two steps."""

import itertools
import sys
import time
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.core.errors import NOT_FINITE_ADVICE, NotFinite
from rl_zoo.core.spaces import parts_of
from rl_zoo.engine.programs.program import Program, run
from rl_zoo.envs.runners.base import MAX_SECONDS, Plan, Runner
from rl_zoo.envs.runners.lanes import Lane
from rl_zoo.envs.vector.local import LocalVecEnv


class _PythonRunner(Runner):
    def _report(self, index: int, info: dict[str, Any], done: Any) -> None:
        self.reports.append((index, info, bool(done)))
        self.any_done[0] = 1
        self.dones[index], self.timeouts[index] = done, info.get("TimeLimit.truncated", False)
        if done and info.get("terminal_observation") is not None:
            self.has_final[index] = 1
            for key, part in parts_of(info["terminal_observation"]).items():
                self.parts[key].finals[index].flat = part

    def _clear_flags(self) -> None:
        self._flags.fill(0)
        self.any_done[0] = 0


class VecRunner(_PythonRunner):
    """For any vector env, and so for the user's vec wrappers, which get all that SB3 would give them.

    :param is_wrapped: whether SB3 would reach it through a vec wrapper, which never calls `step`
    """

    plans_ahead = False

    def __init__(self, env: VecEnv, is_wrapped: bool) -> None:
        super().__init__(env)
        self._step = (lambda actions: VecEnv.step(env, actions)) if is_wrapped else env.step

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """Fill the arrays with one step. Returns its dones and infos."""
        observations, self.rewards[:], dones, infos = self._step(actions)
        for key, array in self.observations.items():
            array[:] = observations if key is None else observations[key]  # type: ignore[call-overload]
        self._clear_flags()
        for index, (info, done) in enumerate(zip(infos, dones, strict=True)):
            if done or "episode" in info:
                self._report(index, info, done)
        return dones, infos

    def run(self, steps: int, reports: int, plan: Plan | None) -> None:
        self.steps_done, self.reports, deadline = 0, [], time.monotonic() + MAX_SECONDS
        self.before()
        while True:
            self.step(self.actions.copy())
            self.steps_done += 1
            if self.steps_done >= steps or len(self.reports) >= reports or time.monotonic() > deadline:
                return self.receive(self.after)
            if self.must_pause and self.must_pause():
                return self.receive(self.after)
            if plan:
                plan(self.steps_done)
            self.receive(self.between)

    def receive(self, program: Program) -> None:
        try:
            program()
        except FloatingPointError:
            what = "an observation" if np.isfinite(self.rewards).all() else "a reward"
            raise NotFinite(f"The env gave {what} that is NaN or infinite. {NOT_FINITE_ADVICE}") from None


class DirectRunner(Runner):
    """Takes the place of a LocalVecEnv's own step, and so makes its checks."""

    env: LocalVecEnv

    def __init__(self, env: LocalVecEnv) -> None:
        super().__init__(env)
        self.lanes = list(map(Lane, env.envs))

    def settings(self) -> list[Any]:
        return list(self.env.envs)

    def _refuse_not_finite(self) -> None:
        self.env.check_finite(self.observations, "an observation")
        self.env.check_finite(self.rewards, "a reward")
        finals = {key: part.finals * self.dones[:, None] for key, part in self.parts.items()}
        self.env.check_finite(finals, "an observation")


class LocalRunner(DirectRunner, _PythonRunner):
    """It looks into an info only where an episode ends."""

    @property
    def plans_ahead(self) -> bool:  # type: ignore[override]
        """A resume can change it."""
        return not self.env.shares_generators

    def run(self, steps: int, reports: int, plan: Plan | None) -> None:
        self.steps_done, self.reports = 0, []
        self._clear_flags()
        self.before()
        for index, lane in enumerate(self.lanes):
            lane.begin()
            self._set_next_look(index)
        try:
            with self.env.own_generators(), self.env.faults_explained():
                self._steps(steps, reports, plan)
        except FloatingPointError:
            self._refuse_not_finite()
            raise
        for index in range(len(self.lanes)):
            self._count(index, self.steps_done)

    def _set_next_look(self, index: int) -> None:
        lane, ends = self.lanes[index], self.env.episode_ends[index]
        to_cap = ends.cap - ends.steps if ends.cap and ends.cap > ends.steps else sys.maxsize
        lane.next_look = lane.counted + max(min(lane.steps_left(), to_cap), 1)

    def _count(self, index: int, steps: int, uncapped: int = 0) -> None:
        lane, ends = self.lanes[index], self.env.episode_ends[index]
        ends.steps += steps - lane.counted - uncapped if ends.cap else 0
        lane.count(steps - lane.counted)

    def _finish_step(self, index: int, step: int, observation: Any, terminated: Any, truncated: Any, info: Any) -> None:
        lane = self.lanes[index]
        # The vector env counts this step towards the cap.
        self._count(index, step, uncapped=1)
        truncated = truncated or lane.steps_left() <= 0
        if lane.is_direct and (terminated or truncated):
            info["episode"], lane.monitor.needs_reset = lane.end_episode(), True
        observation = self.env.read_observation(observation)
        observation, info, done = self.env.step_taken(index, observation, terminated, truncated, info)
        if done or "episode" in info:
            self._report(index, info, done)
        lane.log = lane.monitor.rewards.append if lane.is_direct else lane.log
        self._set_next_look(index)
        self._store(index, observation)

    def _store(self, index: int, observation: Any) -> None:
        for key, array in self.observations.items():
            array[index] = observation if key is None else observation[key]

    def _steps(self, steps: int, reports: int, plan: Plan | None) -> None:
        """The hot loop of a Python env, where every lookup counts."""
        env, clock, between, run_table = self.env, time.monotonic, self.between.table, run.direct()
        actions, rewards, convert, n_reported = self.actions, self.rewards.data, env.convert_action, 0
        space, metrics, deadline = env.observation_space, env.metrics, clock() + MAX_SECONDS
        must_pause = self.must_pause
        # An array of just this kind needs no further check.
        shape, dtype = space.shape, space.dtype if isinstance(space, spaces.Box) else None
        rows: list[Any] = list(self.observations[None]) if dtype else self.lanes
        lanes = list(zip(itertools.count(), self.lanes, rows))
        for step in itertools.count(1):
            env.total_steps += len(lanes)
            started, index, taken = clock(), 0, actions.copy()
            try:
                for index, lane, row in lanes:
                    observation, reward, terminated, truncated, info = lane.step(
                        taken[index] if convert is None else convert(taken[index])
                    )
                    rewards[index] = number = float(reward)  # type: ignore[call-overload]
                    lane.log(number)
                    if terminated or truncated or step == lane.next_look or type(info) is not dict or "episode" in info:
                        self._finish_step(index, step, observation, terminated, truncated, info)
                        continue
                    if metrics:
                        metrics.add(index, info)
                    if type(observation) is np.ndarray and observation.dtype is dtype and observation.shape == shape:
                        row[...] = observation
                    else:
                        self._store(index, env.read_observation(observation))
            except Exception as error:
                env.blame(error, index, is_reset=False)
                raise
            now = clock()
            env.step_seconds += now - started
            is_last = step >= steps or now > deadline or len(self.reports) >= reports or (must_pause and must_pause())
            if plan and not is_last:
                plan(step)
            run_table(self.after.table if is_last else between)
            self.steps_done = step
            if len(self.reports) > n_reported:
                for index, info, _ in self.reports[n_reported:]:
                    env.report_episode(index, info)
                n_reported = len(self.reports)
                if not is_last:
                    self._clear_flags()
            if is_last:
                return
