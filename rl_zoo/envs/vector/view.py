"""A vector env's normalising, stacking and transposing, done on recorded observations."""

import copy
import itertools
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from rl_zoo.core.spaces import map_parts
from rl_zoo.envs.vector.stack import base_of, built_in_layers


def below_view(env: VecEnv) -> VecEnv:
    """The part of a vector env whose observations are the ones that datasets hold."""
    layers = built_in_layers(env)
    return layers[0].venv if layers else env


def insert_below_view(env: VecEnv, wrapper: VecEnv) -> VecEnv:
    """Put in a wrapper of `below_view(env)`, and return the whole env."""
    layers = built_in_layers(env)
    if not layers:
        return wrapper
    layers[0].venv = wrapper
    return env


def _stacked(stacker: Any, frames: Any, is_real: np.ndarray) -> Any:
    if isinstance(frames, dict):
        return {key: _stacked(stacker.sub_stacked_observations[key], part, is_real) for key, part in frames.items()}
    frames = frames.astype(stacker.stacked_obs.dtype)
    frames[~is_real] = 0
    return np.concatenate(list(frames.swapaxes(0, 1)), 1 if stacker.channels_first else -1)[:, None]


def _transposed(part: np.ndarray, inner: Any, outer: Any) -> np.ndarray:
    return part if inner.shape == outer.shape else np.moveaxis(part, -1, 2)


class EnvView:
    """Shows recorded frames exactly as `env` would have shown them to its policy.

    :param normalized: False gives what a replay buffer holds, as that normalises when it is sampled
    """

    def __init__(self, env: VecEnv, *, normalized: bool = True) -> None:
        self.layers = [layer for layer in built_in_layers(env) if normalized or type(layer) is not VecNormalize]
        inner = below_view(env)
        self.action_space, self.rescaling = inner.action_space, base_of(env).rescaling()
        self.observation_space = inner.observation_space
        self.depth = next((layer.stacked_obs.n_stack for layer in self.layers if type(layer) is VecFrameStack), 1)

    def __call__(self, frames: Any, is_real: np.ndarray) -> Any:
        """
        :param frames: (batch, depth, ...), the newest last
        :param is_real: (batch, depth), False for frames from before the episode began
        """
        for layer in self.layers:
            if type(layer) is VecNormalize:
                frames = layer.normalize_obs(frames)
            elif type(layer) is VecFrameStack:
                frames = _stacked(layer.stacked_obs, frames, is_real)
            else:
                frames = map_parts(_transposed, frames, layer.venv.observation_space, layer.observation_space)
        return map_parts(lambda part: part[:, -1], frames)

    def actions(self, recorded: np.ndarray) -> np.ndarray:
        """Datasets hold actions in the env's own units."""
        return self.rescaling.to_agent(recorded) if self.rescaling else recorded

    def normalizer_input(self) -> "EnvView":
        """The view that ends just before normalisation, on which statistics are gathered."""
        view = copy.copy(self)
        view.layers = list(itertools.takewhile(lambda layer: type(layer) is not VecNormalize, self.layers))
        return view
