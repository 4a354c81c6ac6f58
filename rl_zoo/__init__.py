"""Train, tune, evaluate and replay reinforcement-learning agents on Stable-Baselines3.

The names here and in its modules `sb3`, `mujoco`, `compat`, `wrappers`, `callbacks`, `policies` and `addons` are
public. The rest is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rl_zoo.core.errors import ZooError

if TYPE_CHECKING:
    from rl_zoo.api import check, load, record_video, register_algorithm, results, resume, sweep, train, tune
    from rl_zoo.envs.compiled.env import CompiledEnv

__version__ = "0.1.0"
__all__ = [
    "CompiledEnv",
    "ZooError",
    "check",
    "load",
    "record_video",
    "register_algorithm",
    "results",
    "resume",
    "sweep",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    # Late, because torch takes seconds to import and `rl-zoo --help` does not need it.
    if name in __all__:
        return getattr(
            importlib.import_module("rl_zoo.envs.compiled.env" if name == "CompiledEnv" else "rl_zoo.api"), name
        )
    raise AttributeError(f"module 'rl_zoo' has no attribute '{name}'")
