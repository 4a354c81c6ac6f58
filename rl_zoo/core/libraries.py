"""Telling the user's code from that of the libraries which rl_zoo runs on."""

import os
import site
import sys
import sysconfig
import traceback
from types import FunctionType, TracebackType

# These are libraries even when they are run from a checkout.
_OUR_STACK = ("rl_zoo", "gymnasium", "stable_baselines3", "sb3_contrib", "torch", "numpy")
_LIBRARIES = {*_OUR_STACK, "ale_py", "minigrid", "panda_gym", "pybullet_envs_gymnasium", *sys.stdlib_module_names}
_INSTALLED = tuple(
    os.path.join(spelling, "")
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    for spelling in (folder, os.path.realpath(folder))
    # On Windows the list has the prefix itself, which may be the user's project.
    if folder != sys.prefix
)


def is_users_file(module: str, location: str) -> bool:
    """Whether a module's file or folder is the user's own work, and not part of an installed package."""
    is_installed = location.startswith(_INSTALLED) or "site-packages" in location
    return not is_installed and module.partition(".")[0] not in _OUR_STACK


def is_library(module: str) -> bool:
    """Whether a module belongs to Python, to rl_zoo or to a package that rl_zoo knows."""
    return module.partition(".")[0] in _LIBRARIES


def is_local(module: str) -> bool:
    """Whether a loaded module is the user's own work."""
    path = getattr(sys.modules.get(module), "__file__", None)
    return module == "__main__" or (not is_library(module) and path is not None and is_users_file(module, path))


def is_stock(target: object, *methods: str) -> bool:
    """Whether those methods of an object or a class are a library's: neither overridden nor patched.

    Each class that has one counts, as a mixin of ours may stand before the user's subclass and pass the call on.
    """
    classes = [vars(kind) for kind in (target if isinstance(target, type) else type(target)).__mro__]
    for name in methods:
        inherited = [own[name] for own in classes if isinstance(own.get(name), FunctionType)]
        for method in (getattr(target, name), *inherited):
            module = getattr(getattr(method, "__func__", method), "__globals__", {}).get("__name__", "")
            if module.partition(".")[0] not in _LIBRARIES:
                return False
    return True


def is_unpatched(target: object) -> bool:
    """Whether a library's object still has its library's methods, with none replaced on it or on its class."""
    for kind in type(target).__mro__:
        for name, member in vars(kind).items():
            if isinstance(member, FunctionType) and (
                name in vars(target) or not is_library(member.__globals__["__name__"])
            ):
                return False
    return True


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
