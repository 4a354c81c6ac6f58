"""Versions of an env that Gymnasium has retired."""

import re

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rl_zoo.config.run_config import env_folder_name, without_version
from rl_zoo.core.errors import ConfigError


class RetiredEnv(ConfigError):
    """An env that exists only in later versions."""


def _can_be_made(spec: EnvSpec) -> bool:
    # MuJoCo's old versions stay registered, with a function that only raises.
    return getattr(spec.entry_point, "__name__", "") != "_raise_mujoco_py_error"


def refuse_retired(env: str, flag: str) -> None:
    """Name the nearest version that can be made, if `env` is an older one that can't. Its package must be imported."""
    name = env_folder_name(env).lower()
    # EnvPool keeps its own versions.
    if env.startswith("envpool:") or not (match := re.search(r"-v(\d+)$", name)):
        return
    ids = {
        spec.version: spec.id
        for spec in gym.registry.values()
        if without_version(env_folder_name(spec.id).lower()) == without_version(name)
        and spec.version is not None
        and spec.version >= int(match[1])
        and _can_be_made(spec)
    }
    if ids and int(match[1]) not in ids:
        module, colon, _ = env.rpartition(":")
        raise RetiredEnv(
            f"{env} is retired. The nearest version is {ids[min(ids)]}, where an agent may score differently. "
            f"To try it: {flag} {module}{colon}{ids[min(ids)]}"
        )
