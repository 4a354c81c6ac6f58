"""One env's compiled methods, bound to its attributes and to the arrays that they work on."""

import copy
from operator import is_
from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import ZooError, describe
from rl_zoo.engine.compiled_envs import OBSERVE, PHASE, START
from rl_zoo.engine.programs.program import call
from rl_zoo.envs.compiled.equations import METHODS, attributes_of, constants_of, equations_for, values_of


class Stepper:
    """It works on a copy of the env's state, between `load` and `store`.

    :param kind: the class whose methods it runs. `env` is of that class, or is the Gymnasium env that it stands for.
    :param action: with one entry for a Discrete space
    """

    def __init__(self, kind: Any, env: Any, action: np.ndarray, observation: np.ndarray, outcome: np.ndarray) -> None:
        self.kind, self.action, self.observation, self.outcome = kind, action, observation, outcome
        self.is_discrete = isinstance(env.action_space, spaces.Discrete)
        self.state, self._before = np.zeros((2, env.state_size if isinstance(env, kind) else kind.state_size))
        attributes = attributes_of(kind, env)
        self._names = ["np_random", *attributes]
        self._values = [getattr(env, name) for name in self._names]
        # Our twins' constants are their own, and never change.
        self._constants = constants_of(kind) if isinstance(env, kind) else []
        self._constant_values = values_of(self._constants)
        kinds, values = {name: own for name, (own, _) in attributes.items()}, [pair[1] for pair in attributes.values()]
        equations = equations_for(kind, env, kinds, numba.typeof(action), numba.typeof(observation), self.is_discrete)
        self.program = call(equations, values, self.state, self._before, action, env.np_random, observation, outcome)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of the env gets None, as the program holds the addresses of the original's arrays."""
        return type(None), ()

    def is_bound_to(self, env: Any) -> bool:
        """False once the env's generator has been replaced, or something that its methods read has changed."""
        is_same = all(map(is_, [getattr(env, name) for name in self._names], self._values))
        return is_same and values_of(self._constants) == self._constant_values

    def load(self, env: Any) -> None:
        self.state[:] = env.state

    def store(self, env: Any) -> None:
        env.state = self.state.copy()

    def explain(self, env: Any, error: Exception) -> Exception:
        """Compiled code has no traceback, so the method that failed is run again as Python, to get one."""
        phase, rng = int(self.outcome[PHASE]), copy.deepcopy(env.np_random)
        state = np.zeros_like(self.state) if phase == START else (self.state if phase == OBSERVE else self._before)
        action = int(self.action[0]) if self.is_discrete else self.action
        arguments = (rng,) if phase == START else (self.observation,) if phase == OBSERVE else (action, rng)
        try:
            with np.errstate(all="ignore"):
                getattr(self.kind, METHODS[phase])(env, state.copy(), *arguments)
        except type(error) as again:
            return again
        given = "" if phase == START else f", with the state {state.tolist()}"
        given += "" if phase in (START, OBSERVE) else f" and the action {np.asarray(action).tolist()}"
        return ZooError(f"{self.kind.__name__}.{METHODS[phase]} raised {describe(error)}{given}.")
