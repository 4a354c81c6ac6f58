"""What rl_zoo's vector envs have in common, including the diagnosis of an env's mistakes.

They add no wrapper, so the user's code finds SB3's own stack.
"""

import math
import re
import time
import traceback
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.core.errors import NotFinite, ZooError, brief, describe
from rl_zoo.core.libraries import is_library
from rl_zoo.core.spaces import map_parts

_OLD_STEP = "Now step() returns five: observation, reward, terminated, truncated, info."
_OLD_RESET = "Write `def reset(self, seed=None, options=None)`, and return two values: observation, info."


class EnvFault(Exception):
    """Completes "The env gave ...". The vector env adds the env's name and the step."""

    def __init__(self, what: str, advice: str, index: int = 0) -> None:
        super().__init__(what, advice, index)
        self.what, self.advice, self.index = what, advice, index


def check_reset(result: Any) -> Any:
    # An observation of two numbers would unpack without complaint.
    if not isinstance(result, tuple | list) or len(result) != 2 or not isinstance(result[1], dict):
        raise EnvFault(f"{brief(result)} from reset(), as in the old Gym API,", _OLD_RESET)
    return result


def _fault_in_values(names: dict[str, Any]) -> EnvFault | None:
    """:param names: the variables of the wrapper that could not use what a step returned"""
    reward = names.get("reward", 0.0)
    try:
        float(reward)
    except (TypeError, ValueError):
        what = f"of shape {tuple(reward.shape)}" if hasattr(reward, "shape") else f"of type {type(reward).__name__}"
        return EnvFault(f"a reward {what}, {brief(reward)},", "A reward is one number: sum its parts, or use .item().")
    for name in ("terminated", "truncated"):
        if np.size(names.get(name, False)) != 1:
            return EnvFault(f"`{name}` of shape {np.shape(names[name])}", "It must be one True or False.")
    if not isinstance(info := names.get("info", {}), dict):
        return EnvFault(f"the info {brief(info)}", "It must be a dict: return {} if there is nothing to say.")
    for key in getattr(names.get("self"), "info_keywords", ()):
        if key not in info:
            advice = "info_keywords names it. Give it at each episode's last step, or take it out of monitor_kwargs."
            return EnvFault(f"no '{key}' in its info, which has {sorted(map(str, info))},", advice)
    return None


def diagnose(error: Exception, is_reset: bool) -> EnvFault | None:
    """The mistake of the env that made a library's wrapper raise this. None if it is an error of another kind."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module, text = frame.f_globals.get("__name__", ""), str(error)
    if isinstance(error, EnvFault):
        return error
    is_caller = frame.f_code.co_name.strip("_").startswith(("step", "reset", "env_step", "env_reset", "check_"))
    if not is_library(module) or not is_caller or module.startswith("gymnasium.envs"):
        return None
    if is_reset and re.search(r"unpack|keyword argument '(seed|options)'", text):
        return EnvFault(f"no proper answer to reset() ({text})", f"It may follow the old Gym API. {_OLD_RESET}")
    if "expected 5, got 4" in text:
        return EnvFault("four values from step(), as in the old Gym API,", _OLD_STEP)
    if "unpack" in text or "Expected `Env.step` to return" in text:
        return EnvFault(f"no proper answer to step() ({text})", _OLD_STEP)
    if fault := _fault_in_values(frame.f_locals):
        return fault
    if module.endswith("passive_env_checker"):
        return EnvFault("what Gymnasium's checker refuses", describe(error).partition(": ")[2])
    return None


@dataclass(frozen=True)
class VecOptions:
    # How messages name the env.
    label: str = "The env"
    # In evaluation, the step at which an episode is cut.
    cap: int | None = None
    # Whether the algorithm needs action masks, and whether its replay buffer needs the next one in each info.
    masks: bool = False
    next_masks: bool = False
    # The order of a Dict observation's keys in training.
    key_order: tuple[str, ...] = ()


def _first_bad_row(values: Any) -> int | None:
    if isinstance(values, dict):
        return next((row for part in values.values() if (row := _first_bad_row(part)) is not None), None)
    # One dot product is the quickest test; overflow only sends us to the slow one.
    if values.dtype.kind != "f" or math.isfinite(np.vdot(values, values)):
        return None
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    return None if finite.all() else int(finite.argmin())


class WatchedVecEnv(VecEnv):
    """Refuses NaN and infinity, times the steps, and calls `on_episode(env index, info, steps so far)`."""

    options: VecOptions
    total_steps = 0
    step_seconds = 0.0
    on_episode: Callable[[int, dict[str, Any], int], None] | None = None

    @abstractmethod
    def _reset_envs(self) -> VecEnvObs: ...

    @abstractmethod
    def _step_envs(self) -> VecEnvStepReturn: ...

    @abstractmethod
    def describe_env(self) -> dict[str, Any]:
        """Facts about the first env, as it declares itself."""

    @abstractmethod
    def save_envs(self) -> list[dict[str, Any]]:
        """One state for each set of envs that share their global generators."""

    @abstractmethod
    def load_envs(self, states: list[dict[str, Any]], again: bool) -> list[str]:
        """Returns the reasons why the result is not exact.

        :param again: whether these states have been loaded and checked before
        """

    def _message(self, fault: EnvFault) -> str:
        return (
            f"{self.options.label} (env {fault.index}) gave {fault.what} at step {self.total_steps:,}. {fault.advice}"
        )

    def _check_finite(self, values: Any, what: str, first_index: int = 0) -> None:
        if (row := _first_bad_row(values)) is not None:
            advice = "Look for a division by zero or an unstable simulation in the env or its wrappers."
            raise NotFinite(self._message(EnvFault(f"{what} that is NaN or infinite", advice, first_index + row)))

    def reset(self) -> VecEnvObs:
        try:
            observations = self._reset_envs()
        except EnvFault as fault:
            raise ZooError(self._message(fault)) from None
        self._check_finite(observations, "an observation")
        return observations

    def _end_episode(self, index: int, info: dict[str, Any]) -> None:
        if not isinstance(info["episode"], Mapping) or not {"r", "l"} <= info["episode"].keys():
            advice = "SB3 keeps each episode's return under that key. Use another."
            raise EnvFault(f"info['episode'] = {brief(info['episode'])}", advice, index)
        if self.on_episode is not None:
            self.on_episode(index, info, self.total_steps)

    def step_wait(self) -> VecEnvStepReturn:
        self.total_steps += self.num_envs
        try:
            started = time.monotonic()
            observations, rewards, dones, infos = self._step_envs()
            self.step_seconds += time.monotonic() - started
            self._check_finite(observations, "an observation")
            self._check_finite(rewards, "a reward")
            for index, info in enumerate(infos):
                if "terminal_observation" in info:
                    last = map_parts(lambda part: np.array([part]), info["terminal_observation"])
                    self._check_finite(last, "an observation", index)
                if "episode" in info:
                    self._end_episode(index, info)
        except EnvFault as fault:
            raise ZooError(self._message(fault)) from None
        return observations, rewards, dones, infos
