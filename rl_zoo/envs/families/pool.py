"""The family of EnvPool's tasks, which are named `envpool:Task-v0`."""

import warnings
from functools import partial
from types import ModuleType
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rl_zoo.core.errors import BadValue, describe, did_you_mean, require
from rl_zoo.envs.families.base import EnvFamily

_PREFIX = "envpool:"


def _envpool(task: str) -> ModuleType:
    return require("envpool", "envpool", _PREFIX + task)


def _make_pool(task: str, num_envs: int, seed: int, **arguments: Any) -> Any:
    try:
        pool = _envpool(task).make_gymnasium(task, num_envs=num_envs, seed=seed, **arguments)
    except (TypeError, ValueError, AssertionError, RuntimeError) as error:
        raise BadValue(f"EnvPool refuses the arguments {arguments}: {describe(error)[:200]}") from None
    # It makes its spaces when they are first read, with warnings about its own float64 bounds.
    with warnings.catch_warnings(action="ignore"):
        _ = pool.observation_space, pool.action_space
    return pool


class EnvPool(EnvFamily):
    def spec_of_name(self, env: str) -> EnvSpec | None:
        if not env.startswith(_PREFIX):
            return None
        task = env.removeprefix(_PREFIX)
        if task not in (tasks := _envpool(task).list_all_envs()):
            raise BadValue(f"EnvPool has no task '{task}'.{did_you_mean(task, tasks)} See envpool.list_all_envs().")
        return EnvSpec("EnvPool", entry_point=partial(_make_pool, task))
