"""Train, tune, evaluate and replay reinforcement-learning agents on Stable-Baselines3.

The names here, `rl_zoo.wrappers` and `rl_zoo.callbacks` are the public interface. The subpackages are internal.
"""

from typing import TYPE_CHECKING, Any

from rl_zoo.core.errors import ZooError

if TYPE_CHECKING:
    from rl_zoo.api import load, resume, train

__version__ = "0.1.0"
__all__ = ["ZooError", "load", "resume", "train"]


def __getattr__(name: str) -> Any:
    # Late, because torch takes seconds to import and `rl-zoo --help` does not need it.
    if name in __all__:
        from rl_zoo import api

        return getattr(api, name)
    raise AttributeError(f"module 'rl_zoo' has no attribute '{name}'")
