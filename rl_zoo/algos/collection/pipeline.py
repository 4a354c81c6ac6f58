"""What lies between the envs and the policy, as programs."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.collection.stages import FLOATS, Stages, require
from rl_zoo.core.spaces import parts_of
from rl_zoo.engine.actions import Bounds, check_actions, to_bounds
from rl_zoo.engine.programs.copying import copy
from rl_zoo.engine.programs.program import Program, call
from rl_zoo.envs.runners.choice import make_runner


class Pipeline(Stages):
    """The stages, with a runner under them, and with the bounds of actions."""

    def __init__(self, env: VecEnv, may_compile: bool) -> None:
        self.bounds, actions = None, env.action_space
        self.check_size(env)
        if isinstance(actions, spaces.Box):
            require(actions.dtype in FLOATS, f"the actions are {actions.dtype}")
            low, high = (part.astype(float).ravel() for part in (actions.low, actions.high))
            self.bounds = Bounds(low, high, actions.dtype == np.float32)
        require(not isinstance(actions, spaces.MultiBinary), "the actions are MultiBinary")
        super().__init__(env, make_runner(env, may_compile))

    def observations(self) -> Any:
        """As the vec env would give them now."""
        arrays = {key: part.to_array() for key, part in self.parts.items()}
        return arrays.get(None, arrays)

    def show(self, inputs: Any) -> Program:
        return Program(*(copy(self.parts[key].values, array) for key, array in parts_of(inputs).items()))

    def unscale(self, actions: np.ndarray, is_squashed: bool, out: np.ndarray) -> Program:
        """From the policy's actions to the env's, as doubles."""
        if self.bounds is None:
            return copy(actions, out)
        require(actions.dtype == np.float32, f"the policy's actions are {actions.dtype}")
        rows = actions.reshape(len(actions), -1)
        return Program(call(check_actions, rows), call(to_bounds, rows, self.bounds, is_squashed, out))

    def send(self, actions: np.ndarray, is_squashed: bool) -> Program:
        """Give the policy's actions to the runner."""
        unscaled = np.zeros((len(actions), actions[0].size))
        return Program(self.unscale(actions, is_squashed, unscaled), copy(unscaled, self.runner.actions))
