"""A vector env in this process."""

from copy import deepcopy
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rl_zoo.envs.adapters import frames_per_step
from rl_zoo.envs.snapshot import load_env, save_env

_IMMUTABLE = frozenset({bool, int, float, str, np.bool_, np.int64, np.float32, np.float64})


class LocalVecEnv(DummyVecEnv):
    """DummyVecEnv with the same outputs, but without its deep copies of values that can't change."""

    def step_wait(self) -> VecEnvStepReturn:
        rewards = np.empty(self.num_envs, np.float32)
        dones = np.zeros(self.num_envs, bool)
        infos = []
        observations = self.buf_obs.get(None)  # type: ignore[call-overload]
        actions = self.actions
        for index, env in enumerate(self.envs):
            observation, rewards[index], terminated, truncated, info = env.step(actions[index])
            info = (
                {key: value if type(value) in _IMMUTABLE else deepcopy(value) for key, value in info.items()}
                if info
                else {}
            )
            info["TimeLimit.truncated"] = truncated and not terminated
            if terminated or truncated:
                dones[index] = True
                info["terminal_observation"] = deepcopy(observation)
                observation, self.reset_infos[index] = env.reset()
            if observations is None:
                self._save_obs(index, observation)
            else:
                observations[index] = observation
            infos.append(info)
        return self._obs_from_buf() if observations is None else observations.copy(), rewards, dones, infos

    def frames_per_step(self) -> int:
        return frames_per_step(self.envs[0])

    def save_envs(self) -> list[Any]:
        return [save_env(env) for env in self.envs]

    def load_envs(self, states: list[Any]) -> list[str | None]:
        return [load_env(env, state) for env, state in zip(self.envs, states, strict=True)]
