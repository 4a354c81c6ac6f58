"""Telling the user's code from that of the libraries which rl_zoo runs on."""

import sys
import sysconfig
import traceback
from types import TracebackType

_LIBRARIES = frozenset(
    {
        *("rl_zoo", "gymnasium", "stable_baselines3", "sb3_contrib", "torch", "numpy"),
        *("ale_py", "minigrid", "panda_gym", "pybullet_envs_gymnasium"),
        *sys.stdlib_module_names,
    }
)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_library(module: str) -> bool:
    """Whether a module belongs to Python, to rl_zoo or to a package that rl_zoo knows."""
    return module.partition(".")[0] in _LIBRARIES


def is_local(module: str) -> bool:
    """Whether a module is the user's own work, and not an installed package."""
    path = getattr(sys.modules.get(module), "__file__", None)
    return module == "__main__" or (not is_library(module) and path is not None and not path.startswith(_INSTALLED))


def user_frames(error: BaseException) -> TracebackType | None:
    """The traceback from its first frame outside the libraries, if it has one."""
    frames = error.__traceback__
    while frames is not None and is_library(frames.tb_frame.f_globals.get("__name__", "")):
        frames = frames.tb_next
    return frames


def raised_in_user_code(error: BaseException) -> bool:
    cause = error.__cause__ or error.__context__
    return user_frames(error) is not None or (cause is not None and raised_in_user_code(cause))


def format_traceback(error: BaseException) -> str:
    """Without the frames that only lead to the user's code."""
    return "".join(traceback.format_exception(type(error), error, user_frames(error) or error.__traceback__))
