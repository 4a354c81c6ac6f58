"""The base class of compiled envs."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import ZooError, brief
from rl_zoo.engine.compiled_envs import N_OUTCOMES, PHASE, START, TRANSITION
from rl_zoo.envs.compiled.stepper import Stepper

_ACTION_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete)


class CompiledEnv(gym.Env[Any, Any]):
    """A Gymnasium env whose steps numba compiles, so that rl_zoo can run whole rollouts with no Python.

    A subclass sets `state_size`, a Box `observation_space` and an `action_space`, and writes three methods:

        def start(self, state, rng): ...                # Writes a new episode's state, which begins as zeros.
        def transition(self, state, action, rng): ...   # Changes it, and returns reward, terminated, truncated.
        def observe(self, state, observation): ...      # Fills the observation.

    `state` is an array of `state_size` floats, and `rng` is the env's numpy Generator. The methods may read the env's
    numbers and numpy arrays through `self`, and call plain functions.
    """

    state_size: int
    state: Any = None
    _stepper: Stepper | None = None

    def _check_declarations(self) -> None:
        size, name = getattr(self, "state_size", None), type(self).__name__
        if not isinstance(size, int | np.integer) or size < 1:
            raise ZooError(f"{name} needs `state_size`, the number of floats in its state. It is {brief(size)}.")
        if not isinstance(getattr(self, "observation_space", None), spaces.Box):
            raise ZooError(f"{name} is a compiled env, so it needs a Box as its observation_space.")
        if not isinstance(getattr(self, "action_space", None), _ACTION_SPACES):
            raise ZooError(f"{name} is a compiled env, so its action_space must be a Box, Discrete or MultiDiscrete.")

    def _ready_stepper(self) -> Stepper:
        if self._stepper is None or not self._stepper.is_bound_to(self):
            self._check_declarations()
            seen, taken = self.observation_space, self.action_space
            action = np.zeros(taken.shape or 1, taken.dtype if isinstance(taken, spaces.Box) else np.int64)
            observation = np.full(seen.shape or (), np.nan if np.issubdtype(seen.dtype, np.floating) else 0, seen.dtype)
            self._stepper = Stepper(type(self), self, action, observation, np.zeros(N_OUTCOMES))
        return self._stepper

    def _advance(self, stepper: Stepper, phase: int) -> np.ndarray:
        stepper.outcome[PHASE] = phase
        try:
            stepper.program()
        except Exception as error:
            raise stepper.explain(self, error) from None
        stepper.store(self)
        if self.render_mode == "human":
            self.render()
        return stepper.observation.copy()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ZooError(f"{type(self).__name__} takes no options in reset(). Set its attributes instead.")
        gym.Env.reset(self, seed=seed)
        observation = self._advance(self._ready_stepper(), START)
        if len(unset := np.argwhere(observation != observation)):
            raise ZooError(f"{type(self).__name__}.observe leaves observation{unset[0].tolist()} unset, or NaN.")
        return observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        stepper, space = self._ready_stepper(), self.action_space
        is_box = isinstance(space, spaces.Box)
        if not (np.size(action) == stepper.action.size if is_box else space.contains(action)):
            raise ZooError(f"{type(self).__name__} got the action {brief(action)}, which is not in {space}.")
        stepper.action.flat[:] = action
        stepper.load(self)
        observation = self._advance(stepper, TRANSITION)
        reward, terminated, truncated, _ = stepper.outcome.tolist()
        return observation, reward, bool(terminated), bool(truncated), {}
