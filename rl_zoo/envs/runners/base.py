"""What every runner has: the arrays through which envs and kernels meet."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.core.spaces import parts_of
from rl_zoo.engine.observations import check_finite
from rl_zoo.engine.programs.copying import copy
from rl_zoo.engine.programs.program import Program, call

# A run of steps ends after this long, so that signals and the progress bar are served.
MAX_SECONDS = 0.1
# Draws the random numbers for the step of this number.
Plan = Callable[[int], None]


class ObservationPart(NamedTuple):
    """One part of the observations, as doubles with a flat row for each env."""

    values: np.ndarray
    finals: np.ndarray  # The last observation of each episode that has just ended.
    # Those that one observation has in SB3.
    shape: tuple[int, ...]
    dtype: Any

    @classmethod
    def zeros(cls, n_envs: int, shape: tuple[int, ...], dtype: Any) -> "ObservationPart":
        values, finals = np.zeros((2, n_envs, math.prod(shape)))
        return cls(values, finals, shape, np.dtype(dtype))

    def to_array(self) -> np.ndarray:
        return self.values.astype(self.dtype).reshape(-1, *self.shape)

    def final(self, index: int) -> np.ndarray:
        return self.finals[index].astype(self.dtype).reshape(self.shape)

    def load(self, array: np.ndarray) -> None:
        self.values[:] = array.reshape(self.values.shape)


class Runner:
    """Takes steps of `actions`, and leaves what each gave in its other arrays."""

    # Whether random numbers may be drawn for many steps at once, as the envs don't use the agent's generators.
    plans_ahead = True
    is_compiled = False
    # Asked after each step of a Python env.
    must_pause: Callable[[], bool] | None = None

    def __init__(self, env: VecEnv) -> None:
        self.env, n, space = env, env.num_envs, env.action_space
        parts = parts_of(env.observation_space)
        self.observations = {key: np.zeros((n, *part.shape), part.dtype) for key, part in parts.items()}
        self.parts = {key: ObservationPart.zeros(n, part.shape, part.dtype) for key, part in parts.items()}
        self.actions = np.zeros((n, *(space.shape or ())), space.dtype if isinstance(space, spaces.Box) else np.int64)
        self.rewards, self._flags = np.zeros(n, np.float32), np.zeros((3, n), np.float32)
        # A vec wrapper may drop an episode's last observation.
        self.dones, self.timeouts, self.has_final = self._flags
        self.any_done = np.zeros(1, np.int64)
        # Of the last `run`: its whole steps, and the env's index, info and end flag wherever there was one to report.
        self.steps_done, self.reports = 0, list[tuple[int, dict[str, Any], bool]]()

    def _receiving(self) -> Program:
        checks = (
            call(check_finite, part.values, part.finals, self.rewards, self.dones) for part in self.parts.values()
        )
        return Program(*(copy(self.observations[key], part.values) for key, part in self.parts.items()), *checks)

    def settings(self) -> list[Any]:
        """All that it takes for granted."""
        return []

    def prepare(self, before: Program, after: Program) -> None:
        """:param before: ends by filling `actions`
        :param after: takes in the results of a step
        """
        self.before, self.after = before, Program(self._receiving(), after)
        self.between = Program(self.after, before)

    def run(self, steps: int, reports: int, plan: Plan | None) -> None:
        """Take at least one step, and stop at either limit or sooner.

        :param plan: unless None, it is called for each step but the first, just before `before` runs
        """
        raise NotImplementedError
