"""Telling what an env did wrong, and how to fix it."""

import re
import traceback
from typing import Any

import numpy as np

from rl_zoo.core.errors import brief, describe
from rl_zoo.core.libraries import is_library

_OLD_STEP = "Now step() returns five: observation, reward, terminated, truncated, info."
_OLD_RESET = "Write `def reset(self, seed=None, options=None)`, and return two values: observation, info."
NO_MASKS = (
    "Masking needs an env with an action_masks() method or an 'action_mask' entry in its info. "
    "Add one, or use --algo ppo in place of maskable_ppo, or remove `action_masks`."
)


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
        advice = (
            "A reward is one number: sum its parts, or use .item(). "
            "For an env_wrapper such as MO-Gymnasium's LinearReward to weigh them, the env must declare a reward_space."
        )
        return EnvFault(f"a reward {what}, {brief(reward)},", advice)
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
