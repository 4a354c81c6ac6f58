"""The first vec wrapper: it sees raw steps, before any statistic can be spoilt by them."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.core.errors import NotFinite


def _first_bad_row(values: Any) -> int | None:
    if isinstance(values, dict):
        return next((row for part in values.values() if (row := _first_bad_row(part)) is not None), None)
    # One dot product is the quickest test; overflow only sends us to the slow one.
    if values.dtype.kind != "f" or math.isfinite(np.vdot(values, values)):
        return None
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    return None if finite.all() else int(finite.argmin())


def _as_batch(observation: Any) -> Any:
    return (
        {key: _as_batch(part) for key, part in observation.items()}
        if isinstance(observation, dict)
        else np.array([observation])
    )


class VecWatch(VecEnvWrapper):
    """Refuses NaN and infinity, times the steps, and calls `on_episode(env index, info, steps so far)`."""

    def __init__(self, venv: VecEnv, label: str) -> None:
        super().__init__(venv)
        self.label = label
        self.steps = 0
        self.seconds = 0.0
        self.on_episode: Callable[[int, dict[str, Any], int], None] | None = None

    def _check(self, values: Any, what: str, first_index: int = 0) -> None:
        row = _first_bad_row(values)
        if row is not None:
            raise NotFinite(
                f"{self.label} (env {first_index + row}) gave {what} that is NaN or infinite at step {self.steps:,}. "
                "Look for a division by zero or an unstable simulation in the env or its wrappers."
            )

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self._check(observations, "an observation")
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._asked_at = time.monotonic()
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.seconds += time.monotonic() - self._asked_at
        self.steps += self.num_envs
        self._check(observations, "an observation")
        self._check(rewards, "a reward")
        for index, info in enumerate(infos):
            if "terminal_observation" in info:
                self._check(_as_batch(info["terminal_observation"]), "an observation", index)
            if "episode" in info and self.on_episode is not None:
                self.on_episode(index, info, self.steps)
        return observations, rewards, dones, infos
