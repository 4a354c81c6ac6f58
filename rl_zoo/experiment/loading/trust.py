"""What a stranger's settings would make us import or write, beyond the building blocks of known libraries."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from rl_zoo.config.imports import canonical_path, import_object

# No part may be private, as `__main__` is, and no colon may lead on to a module's own imports.
_KNOWN_PATH = re.compile(
    r"(stable_baselines3|sb3_contrib|gymnasium|minigrid|torch\.(nn|optim)|rl_zoo\.(wrappers|callbacks|policies))"
    r"(\.[A-Za-z]\w*)+"
)
# These libraries have functions that run code too, such as `load`.
_KNOWN_KINDS = (gym.Wrapper, VecEnvWrapper, BaseCallback, BaseBuffer, torch.nn.Module, torch.optim.Optimizer)
_NUMBER = re.compile(r"(lin_|auto_)?[-+]?\d*\.\d*(e[-+]?\d+)?")
# Arguments by which a known class, such as Monitor, is told where to write.
_NAMES_A_PLACE = re.compile(r"file|folder|path|dir$")


def _is_known(text: str) -> bool:
    try:
        path = canonical_path(text)
        target = import_object(path) if _KNOWN_PATH.fullmatch(path) else None
    except Exception:  # Odd text, or a library that lacks an optional package.
        return False
    return inspect.isclass(target) and issubclass(target, _KNOWN_KINDS)


def untrusted(value: Any, key: object = "") -> Iterator[str]:
    """The text in a setting that may name a file, or code that is no wrapper, network or the like of a known library.

    An env or a wrapper can import any argument that it is given, so all text is looked at, under whatever key.
    """
    if isinstance(value, dict):
        for name, item in value.items():
            yield from untrusted(name)
            yield from untrusted(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from untrusted(item, key)
    elif isinstance(value, str):
        is_name = re.search(r"[.:/\\]", value) and not _NUMBER.fullmatch(value)
        if _NAMES_A_PLACE.search(str(key)) or (is_name and not _is_known(value)):
            yield value
