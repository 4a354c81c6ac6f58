"""The base class of compiled envs."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import ZooError, brief
from rl_zoo.engine.compiled_envs import INFO, PHASE, REWARD, START, TRANSITION
from rl_zoo.envs.compiled.equations import METHODS
from rl_zoo.envs.compiled.stepper import ArrayStepper, Stepper

_ACTION_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete)


class CompiledSteps(gym.Env[Any, Any]):
    """An env whose `step` runs its compiled `transition` and `observe`."""

    compiled_methods: ClassVar[tuple[str, ...]] = METHODS
    # The names of the values that `transition` returns after its first three.
    info_keys: ClassVar[tuple[str, ...]] = ()
    _stepper: Stepper | None = None

    @classmethod
    def stepper_for(cls, env: Any, *arrays: np.ndarray) -> Stepper:
        """:param arrays: the action, the observation and the outcome"""
        raise NotImplementedError

    def _ready_stepper(self) -> Stepper:
        if self._stepper is None or not self._stepper.is_bound_to(self):
            seen, taken, name = (
                getattr(self, "observation_space", None),
                getattr(self, "action_space", None),
                type(self).__name__,
            )
            if not isinstance(seen, spaces.Box):
                raise ZooError(f"{name} is a compiled env, so it needs a Box as its observation_space.")
            if not isinstance(taken, _ACTION_SPACES):
                raise ZooError(
                    f"{name} is a compiled env, so its action_space must be a Box, Discrete or MultiDiscrete."
                )
            if isinstance(self.info_keys, str) or self.info_keys is not type(self).info_keys:
                raise ZooError(f'{name} must set info_keys on its class, as a tuple of names: info_keys = ("cost",)')
            action = np.zeros(taken.shape or 1, taken.dtype if isinstance(taken, spaces.Box) else np.int64)
            observation = np.full(seen.shape or (), np.nan if np.issubdtype(seen.dtype, np.floating) else 0, seen.dtype)
            self._stepper = self.stepper_for(self, action, observation, np.zeros(INFO + len(self.info_keys)))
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

    def _checked(self, observation: np.ndarray) -> np.ndarray:
        if len(unset := np.argwhere(observation != observation)):
            raise ZooError(f"{type(self).__name__}.observe leaves observation{unset[0].tolist()} unset, or NaN.")
        return observation

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if getattr(self, "state", ()) is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        stepper, space = self._ready_stepper(), self.action_space
        is_box = isinstance(space, spaces.Box)
        if not (np.size(action) == stepper.action.size if is_box else space.contains(action)):
            raise ZooError(f"{type(self).__name__} got the action {brief(action)}, which is not in {space}.")
        stepper.action.flat[:] = action
        stepper.load(self)
        observation = self._advance(stepper, TRANSITION)
        reward, terminated, truncated = stepper.outcome[REWARD:INFO].tolist()
        return observation, reward, bool(terminated), bool(truncated), stepper.info(stepper.outcome)


class CompiledEnv(CompiledSteps):
    """A Gymnasium env whose steps numba compiles, so that rl_zoo can run whole rollouts with no Python.

    A subclass sets `state_size`, a Box `observation_space` and an `action_space`, and writes three methods:

        def start(self, state, rng): ...                # Writes a new episode's state, which begins as zeros.
        def transition(self, state, action, rng): ...   # Changes it, and returns reward, terminated, truncated.
        def observe(self, state, observation): ...      # Fills the observation.

    `state` is an array of `state_size` floats, and `rng` is the env's numpy Generator. The methods may read the env's
    numbers and numpy arrays through `self`, and call plain functions. Any further values that `transition` returns go
    in the step's info, under the names in the class's `info_keys`.
    """

    state_size: int
    state: Any = None

    @classmethod
    def stepper_for(cls, env: Any, *arrays: np.ndarray) -> Stepper:
        size = getattr(env if isinstance(env, cls) else cls, "state_size", None)
        if not isinstance(size, int | np.integer) or size < 1:
            raise ZooError(
                f"{cls.__name__} needs `state_size`, the number of floats in its state. It is {brief(size)}."
            )
        return ArrayStepper(cls, env, np.zeros(size), *arrays)  # type: ignore[arg-type]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ZooError(f"{type(self).__name__} takes no options in reset(). Set its attributes instead.")
        gym.Env.reset(self, seed=seed)
        return self._checked(self._advance(self._ready_stepper(), START)), {}
