"""SB3's Atari preprocessing, with the same results for less work."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv, NoopResetEnv, StickyActionEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecFrameStack

from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.wrappers.general import Env, Step

# These pass a step's observation on without looking at it.
_BLIND = (NoopResetEnv, StickyActionEnv, Monitor, gym.wrappers.OrderEnforcing, gym.wrappers.TimeLimit)


class _SkipWithoutDrawing(MaxAndSkipEnv):
    """Only the last two frames of a skip are seen, so the others are not turned into pictures."""

    def step(self, action: Any) -> Step:
        emulator: Any = self.unwrapped
        shown, total = emulator._obs_type, 0.0
        try:
            for left in reversed(range(self._skip)):
                emulator._obs_type = shown if left < 2 else "ram"
                frame, reward, terminated, truncated, info = self.env.step(action)
                total += float(reward)
                if left < 2:
                    self._obs_buffer[1 - left] = frame
                if terminated or truncated:
                    break
        finally:
            emulator._obs_type = shown
        return np.maximum(self._obs_buffer[0], self._obs_buffer[1]), total, terminated, truncated, info


def skip_unseen_frames(env: Env) -> None:
    *wrappers, base = layers_of(env)
    if type(base).__module__ != "ale_py.env":
        return
    for index, wrapper in enumerate(wrappers):
        below = [type(layer) for layer in wrappers[index + 1 :]]
        # Gymnasium's checker looks at the first step alone, which is one of the no-ops of a reset.
        harmless = (*_BLIND, gym.wrappers.PassiveEnvChecker) if NoopResetEnv in below else _BLIND
        if type(wrapper) is MaxAndSkipEnv and all(kind in harmless for kind in below):
            wrapper.__class__ = _SkipWithoutDrawing


def keep_stack_in_planes(env: Any) -> None:
    """Lay a stack of (height, width, channels) images out as planes, as the CNN and the buffers want them.

    numpy keeps the layout from step to step, so shifting the stack and transposing it become plain copies.
    """
    if type(env) is VecFrameStack and is_image_space(env.observation_space) and not env.stacked_obs.channels_first:
        stack = env.stacked_obs
        stack.stacked_obs = np.ascontiguousarray(stack.stacked_obs.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
