"""The family of EnvPool's tasks, which are named `envpool:Task-v0`."""

import dataclasses
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.sections import shipped_config
from rl_zoo.config.settings import components
from rl_zoo.core.errors import BadValue, describe, did_you_mean, require
from rl_zoo.envs.families.base import EnvFamily

_PREFIX = "envpool:"
# Each argument of SB3's AtariWrapper, with its default and EnvPool's names for it.
_ATARI_ARGUMENTS = {
    "noop_max": (30, ["noop_max"]),
    "frame_skip": (4, ["frame_skip"]),
    "screen_size": (84, ["img_height", "img_width"]),
    "terminal_on_life_loss": (True, ["episodic_life"]),
    "clip_reward": (True, ["reward_clip"]),
    "action_repeat_probability": (0.0, ["repeat_action_probability"]),
}


def _envpool(task: str) -> ModuleType:
    return require("envpool", "envpool", _PREFIX + task)


def _make_pool(task: str, num_envs: int, seed: int, **arguments: Any) -> Any:
    try:
        pool = _envpool(task).make_gymnasium(task, num_envs=num_envs, seed=seed, **arguments)
    except ImportError as error:  # Some tasks need a library of the system, which the message names.
        raise BadValue(str(error)) from None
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

    def fit_config(self, config: RunConfig, spec: EnvSpec, say: Callable[[str], None]) -> RunConfig:
        is_shipped = config.places.get("env_wrapper", "").startswith(str(shipped_config(config.algo).parent))
        if not (is_shipped and config.hyperparams.get("env_wrapper")):
            return config
        say("A pool can't take the env_wrapper of the tuned settings, so it is left out. The rest were tuned with it.")
        return config.with_hyperparams(env_wrapper=[])


class AtariPool(EnvPool):
    """EnvPool's Atari games. They take the `atari` section of a config, and do AtariWrapper's work themselves."""

    def spec_of_name(self, env: str) -> EnvSpec | None:
        spec, task = super().spec_of_name(env), env.removeprefix(_PREFIX)
        return spec if spec and _envpool(task).registration.registry.specs[task][0] == "envpool.atari" else None

    def fit_config(self, config: RunConfig, spec: EnvSpec, say: Callable[[str], None]) -> RunConfig:
        settings = dict(config.hyperparams)
        # Stacking is left to frame_stack, with which a replay buffer holds each frame only once.
        arguments: dict[str, object] = {"stack_num": 1} if settings.get("frame_stack") else {}
        wrappers = list(components(settings, "env_wrapper"))
        if len(wrappers) == 1 and wrappers[0][0].endswith(".AtariWrapper"):
            given = wrappers[0][1]
            for key in given.keys() - _ATARI_ARGUMENTS.keys():
                hint = did_you_mean(key, _ATARI_ARGUMENTS)
                raise config.error("env_wrapper", f"env_wrapper: AtariWrapper has no argument '{key}'.{hint}")
            for key, (default, names) in _ATARI_ARGUMENTS.items():
                arguments |= dict.fromkeys(names, given.get(key, default))
            del settings["env_wrapper"]
            say("EnvPool does the work of AtariWrapper itself, and gets its settings as env_kwargs.")
        if arguments:
            settings["env_kwargs"] = arguments | settings.get("env_kwargs", {})
        return dataclasses.replace(config, hyperparams=settings)
