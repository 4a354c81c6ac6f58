"""What lies between the envs and the network, as programs."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.compiled.collection.stages import FLOATS, Stages, require
from rl_zoo.core.spaces import Parts
from rl_zoo.engine import observations as kernels
from rl_zoo.engine.actions import Bounds, to_bounds
from rl_zoo.engine.programs.copying import copy
from rl_zoo.engine.programs.program import Program, call
from rl_zoo.envs.runners.choice import make_runner


class Pipeline(Stages):
    """The stages, with a runner under them, and with the encoding of observations and the bounds of actions."""

    def __init__(self, env: VecEnv, networks: Any, may_compile: bool) -> None:
        self.features, self.bounds, actions = networks.features, None, env.action_space
        require(not self.features.has_weights and all(divisor == 1 for _, _, divisor, _ in self.features.parts))
        # Such networks may draw random numbers as they act.
        require(not any(network.torch_layers or network.dropout_keys for network in networks.acting_networks()))
        if isinstance(actions, spaces.Box):
            require(actions.dtype in FLOATS)
            low, high = (part.astype(float).ravel() for part in (actions.low, actions.high))
            self.bounds = Bounds(low, high, actions.dtype == np.float32)
        super().__init__(env, make_runner(env, may_compile))

    def encode(self, parts: Parts, out: np.ndarray) -> Program:
        """From a flat matrix for each part of the observations to the network's inputs."""
        return Program(
            *(
                copy(parts[key], out[:, columns])
                if blocks is None
                else call(kernels.one_hot, parts[key], blocks.astype(np.int64), columns.start, columns.stop, out)
                for key, columns, _, blocks in self.features.parts
            )
        )

    def show(self, out: np.ndarray) -> Program:
        return self.encode({key: flow.values for key, flow in self.flows.items()}, out)

    def unscale(self, actions: np.ndarray, is_squashed: bool, out: np.ndarray) -> Program:
        """From the network's actions to the env's, as doubles."""
        return copy(actions, out) if self.bounds is None else call(to_bounds, actions, self.bounds, is_squashed, out)

    def send(self, actions: np.ndarray, is_squashed: bool) -> Program:
        """Give the network's actions to the runner."""
        unscaled = np.zeros(actions.shape)
        return Program(self.unscale(actions, is_squashed, unscaled), copy(unscaled, self.runner.actions))
