"""Atari games, and SB3's preprocessing of them with the same results for less work."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv, NoopResetEnv, StickyActionEnv
from stable_baselines3.common.monitor import Monitor

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components, override
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.families.base import EnvFamily
from rl_zoo.envs.wrappers.general import Env, Step

# These pass a step's observation on without looking at it.
_IGNORE_OBSERVATIONS = (NoopResetEnv, StickyActionEnv, Monitor, gym.wrappers.OrderEnforcing, gym.wrappers.TimeLimit)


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


class Atari(EnvFamily):
    def fit_config(self, config: RunConfig, spec: EnvSpec, say: Callable[[str], None]) -> RunConfig:
        own_skip = {**spec.kwargs, **config.hyperparams.get("env_kwargs", {})}.get("frameskip", 4)
        wrappers = components(config.hyperparams, "env_wrapper")
        skips = any(path.endswith(".AtariWrapper") and given.get("frame_skip") != 1 for path, given in wrappers)
        if own_skip == 1 or not skips:
            return config
        say(f"{config.env} skips frames itself, so AtariWrapper gets frame_skip: 1.")
        hyperparams = dict(config.hyperparams)
        override(hyperparams, "env_wrapper.AtariWrapper.frame_skip", 1)
        return dataclasses.replace(config, hyperparams=hyperparams)

    def optimize(self, env: Env) -> Env:
        wrappers = layers_of(env)[:-1]
        for index, (outer, wrapper) in enumerate(itertools.pairwise(wrappers), 1):
            below = [type(layer) for layer in wrappers[index + 1 :]]
            # Gymnasium's checker looks at the first step alone, which is one of the no-ops of a reset.
            harmless = (
                (*_IGNORE_OBSERVATIONS, gym.wrappers.PassiveEnvChecker)
                if NoopResetEnv in below
                else _IGNORE_OBSERVATIONS
            )
            if type(wrapper) is MaxAndSkipEnv and all(kind in harmless for kind in below):
                outer.env = _SkipWithoutDrawing(wrapper.env, wrapper._skip)
        return env

    def needs_replay(self, base: Any) -> bool:
        # The emulator's snapshot lacks the action that a sticky joystick would repeat.
        return bool(base.ale.getFloat("repeat_action_probability") != 0)

    def simulator_state(self, base: Any) -> Any:
        return base.clone_state(include_rng=True)

    def load_simulator_state(self, base: Any, state: Any) -> None:
        base.restore_state(state)
