"""A vector env's `step` for a loop that shows each step to callbacks, with the kernels' normalisation."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.compiled.collection.stages import NotCovered, Stages, require
from rl_zoo.core.spaces import parts_of
from rl_zoo.engine.programs.program import Program
from rl_zoo.envs.runners.python import VecRunner
from rl_zoo.envs.vector.view import below_view

# Beyond this many numbers in a step, numpy's fixed costs no longer matter.
_MAX_NUMBERS = 4096


class WatchedStep:
    """The wrappers have their state back after each step, and a change to their settings counts from the next."""

    def __init__(self, env: VecEnv) -> None:
        self.env = env
        self._bind()

    def _settings(self) -> list[Any]:
        return [stage.settings() for stage in self.stages.stages] if self.stages else []

    def _bind(self) -> None:
        self.stages: Stages | None = None
        self.runner = VecRunner(below_view(self.env), is_wrapped=True)
        try:
            require(sum(flow.values.size for flow in self.runner.flows.values()) <= _MAX_NUMBERS)
            stages = Stages(self.env, self.runner)
            require(stages.normalizing)
            self.runner.prepare(Program(), stages.program)
            self.stages = stages
        except NotCovered:
            pass
        self.settings = self._settings()

    def __call__(self, actions: np.ndarray) -> Any:
        if self._settings() != self.settings:
            self._bind()
        if (stages := self.stages) is None or stages.normalizing is None:
            return self.env.step(actions)
        self.runner.reports.clear()
        dones, infos = self.runner.step(actions)
        for stage in stages.stages:
            stage.check_out()
        self.runner.after()
        for index in np.flatnonzero(self.runner.has_final).tolist() if self.runner.any_done[0] else ():
            parts = parts_of(infos[index]["terminal_observation"])
            parts |= {
                key: flow.final(index) for key, flow in stages.flows.items() if flow is not self.runner.flows[key]
            }
            infos[index]["terminal_observation"] = parts.get(None, parts)
        return stages.check_in(), stages.normalizing.rewards[:, 0].astype(np.float32), dones, infos
