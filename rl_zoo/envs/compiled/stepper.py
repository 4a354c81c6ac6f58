"""One env's compiled methods, bound to its attributes and to the arrays that they work on."""

import copy
from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from rl_zoo.core.errors import ZooError, describe
from rl_zoo.engine.compiled_envs import INFO, OBSERVE, PHASE, START
from rl_zoo.engine.programs.program import call
from rl_zoo.envs.compiled.equations import METHODS, attributes_of, constants_of, equations_for, values_of


def _is_same(now: Any, before: Any) -> bool:
    """A property may give a new float each time."""
    return now is before or (isinstance(now, float) and type(now) is type(before) and now == before)


class Stepper:
    """For an env whose state is a simulator's, which its methods work on in place.

    :param kind: the class whose methods it runs. `env` is of that class, or is the Gymnasium env that it stands for.
    :param state: what the methods are given
    :param action: with one entry for a Discrete space
    :param holders: the attributes that the state comes from
    """

    def __init__(
        self, kind: Any, env: Any, state: Any, action: np.ndarray, observation: np.ndarray, outcome: np.ndarray,
        holders: tuple[str, ...] = (),
    ) -> None:  # fmt: skip
        self.kind, self.state, self.action, self.observation, self.outcome = kind, state, action, observation, outcome
        self.is_discrete, self._before = isinstance(env.action_space, spaces.Discrete), np.zeros(len(state))
        attributes = attributes_of(kind, env)
        self._names = ["np_random", *holders, *(name for name in attributes if hasattr(env, name))]
        self._values = [getattr(env, name) for name in self._names]
        # Our twins' constants are their own, and never change.
        self._constants = constants_of(kind) if isinstance(env, kind) else []
        self._constant_values = values_of(self._constants)
        kinds, values = {name: own for name, (own, _) in attributes.items()}, [pair[1] for pair in attributes.values()]
        equations = equations_for(kind, env, kinds, *map(numba.typeof, (state, action, observation)), self.is_discrete)
        self.program = call(equations, values, state, self._before, action, env.np_random, observation, outcome)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of the env gets None, as the program holds the addresses of the original's arrays."""
        return type(None), ()

    def is_bound_to(self, env: Any) -> bool:
        """False once the env's generator has been replaced, or something that its methods read has changed."""
        is_same = all(map(_is_same, [getattr(env, name) for name in self._names], self._values))
        return is_same and values_of(self._constants) == self._constant_values

    def load(self, env: Any) -> None:
        """Before steps."""

    def store(self, env: Any) -> None:
        """After them."""

    def info(self, outcome: np.ndarray) -> dict[str, Any]:
        return {key: value for key, value in zip(self.kind.info_keys, outcome[INFO:].tolist(), strict=True) if key}

    def _state_at(self, phase: int) -> Any:
        """As the method of that phase was given it, as far as that is known."""
        return self.state

    def explain(self, env: Any, error: Exception) -> Exception:
        """Compiled code has no traceback, so the method that failed is run again as Python, to get one."""
        phase, rng = int(self.outcome[PHASE]), copy.deepcopy(env.np_random)
        state, action = self._state_at(phase), int(self.action[0]) if self.is_discrete else self.action
        given = f", with the state {state.tolist()}" if phase != START and isinstance(state, np.ndarray) else ""
        given += (
            ""
            if phase in (START, OBSERVE)
            else f"{' and' if given else ', with'} the action {np.asarray(action).tolist()}"
        )
        arguments = (rng,) if phase == START else (self.observation,) if phase == OBSERVE else (action, rng)
        try:
            with np.errstate(all="ignore"):
                getattr(self.kind, METHODS[phase])(env, state, *arguments)
        except (type(error), IndexError, ZeroDivisionError, ValueError, AssertionError) as again:
            return again
        return ZooError(f"{self.kind.__name__}.{METHODS[phase]} raised {describe(error)}{given}.")


class ArrayStepper(Stepper):
    """For an env whose state is an array. It works on a copy of that, between `load` and `store`."""

    def load(self, env: Any) -> None:
        self.state[:] = env.state

    def store(self, env: Any) -> None:
        env.state = self.state.copy()

    def _state_at(self, phase: int) -> Any:
        return (
            np.zeros_like(self.state) if phase == START else (self.state if phase == OBSERVE else self._before).copy()
        )
