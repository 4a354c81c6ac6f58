"""From what a user calls an env to something Gymnasium can make."""

import contextlib
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rl_zoo.config.imports import canonical_path, import_module, import_object
from rl_zoo.config.run_config import is_game_file, without_version
from rl_zoo.core.errors import BadValue, ConfigError, did_you_mean, install_hint, require
from rl_zoo.envs.wrappers.general import VELOCITY_INDICES, MaskVelocityWrapper

# Packages that register envs: what their ids look like, and the extra that installs them.
_PROVIDERS = {
    "ale_py": (r"^ale[/-]|noframeskip", None),
    "pybullet_envs_gymnasium": (r"bullet", "bullet"),
    "minigrid": (r"^(minigrid|babyai)", "minigrid"),
    "panda_gym": (r"^panda", "panda"),
    "vizdoom.gymnasium_wrapper": (r"^vizdoom", "vizdoom"),
    "rl_zoo.envs.families.two_player": (r"^pettingzoo|_v\d+$", None),
    # RL Baselines3 Zoo imports these when they are there, so its users name no package for them.
    **dict.fromkeys(("highway_env", "custom_envs", "gym_donkeycar", "rocket_lander_gym"), (r"^$", None)),
}
_SIMULATORS = {"gymnasium.envs.box2d": ("Box2D", "box2d"), "gymnasium.envs.mujoco": ("mujoco", "mujoco")}
_FAMILIES = {"ale_py": "atari", "minigrid": "minigrid", "panda_gym": "panda", "pybullet_envs_gymnasium": "bullet"}


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep the banners that simulators print, some of them from C, out of YAML and JSON output."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        if os.name == "posix":
            import ctypes

            ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def _without_velocity(env_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    return MaskVelocityWrapper(gym.make(env_id, **kwargs), env_id)


def _register_no_velocity_envs() -> None:
    for env_id in VELOCITY_INDICES:
        name = env_id.replace("-v", "NoVel-v")
        if name not in gym.registry:
            gym.register(name, entry_point=partial(_without_velocity, env_id), disable_env_checker=True)


def _spelling(env_id: str) -> str:
    return env_id.lower().replace("/", "-")


def _versions_of(name: str) -> list[EnvSpec]:
    stem = without_version(_spelling(name))
    specs = [spec for env_id, spec in gym.registry.items() if without_version(_spelling(env_id)) == stem]
    return sorted(specs, key=lambda spec: spec.version or 0)


def _import_providers(name: str) -> None:
    """Import env packages, the likeliest first, until one registers `name`."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    _register_no_velocity_envs()
    likely = [module for module, (pattern, _) in _PROVIDERS.items() if re.search(pattern, name.lower())]
    for module in (*likely, *_PROVIDERS):
        if name in gym.registry or _versions_of(name):
            return
        with contextlib.suppress(ImportError):
            importlib.import_module(module)


def _find_registered(name: str, remark: Callable[[str], None], upgrade: bool) -> str:
    _import_providers(name)
    if name in gym.registry:
        return name
    versions = _versions_of(name)
    for spec in versions:
        if _spelling(spec.id) == _spelling(name):
            return spec.id
    if versions and (upgrade or not re.search(r"-v\d+$", name.lower())):
        remark(f"Using {versions[-1].id}, the latest version of {name}.")
        return versions[-1].id
    if versions:
        raise BadValue(f"Gymnasium has no {name}. Use {versions[-1].id}, its latest version.")
    for module, (pattern, extra) in _PROVIDERS.items():
        if extra and re.search(pattern, name.lower()) and not sys.modules.get(module):
            raise BadValue(f"{name} needs the package '{module}'. {install_hint(extra)}")
    raise BadValue(
        f"There is no env '{name}'.{did_you_mean(name, gym.registry)} "
        "For your own env, give path/to/file.py:Class or module:Id-v0, or add --gym-packages."
    )


def resolve_env(name: str, remark: Callable[[str], None], *, upgrade: bool = False) -> tuple[str, tuple[str, ...]]:
    """The env's canonical name, and the modules that must be imported to find it.

    :param upgrade: whether a retired version may be replaced by the latest, as when an old agent is played
    """
    if is_game_file(name):
        path = str(Path(name).expanduser().resolve())
        find_spec(path)
        return path, ()
    module, _, target = name.rpartition(":")
    if name.endswith(".py"):
        raise BadValue(f"Name the env in that file too: {name}:MyEnv")
    if not module:
        return _find_registered(name, remark, upgrade), ()
    if module.endswith(".py"):
        module = str(Path(module).expanduser().resolve())
    imported = import_module(module)
    if target.isidentifier() and (hasattr(imported, target) or not _versions_of(target)):
        if not callable(import_object(name)):
            raise BadValue(f"{name} is not an env class or a function that returns an env.")
        return canonical_path(name), ()
    return _find_registered(target, remark, upgrade), (module,)


def find_spec(env: str) -> EnvSpec:
    """The spec of a canonical env name."""
    if is_game_file(env):
        from rl_zoo.games.env import game_spec

        return game_spec(env)
    if ":" in env:
        return EnvSpec(env.rpartition(":")[2], entry_point=import_object(env))
    spec = gym.registry[_find_registered(env, lambda _: None, upgrade=False)]
    entry_point = str(gym.registry.get(env.replace("NoVel", ""), spec).entry_point)
    for prefix, (module, extra) in _SIMULATORS.items():
        if entry_point.startswith(prefix):
            require(module, extra, env)
    return spec


def family_of(env: str) -> str | None:
    """One of atari, minigrid, panda, bullet and game, or None."""
    if is_game_file(env):
        return "game"
    entry_point = find_spec(env).entry_point
    module = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return _FAMILIES.get(re.split("[.:]", module)[0])


def plays_deterministically(env: str) -> bool:
    """False where a greedy policy tends to repeat one move until the time limit."""
    return family_of(env) not in ("atari", "minigrid", "game")


def has_own_window(env: str) -> bool:
    """Whether it is a game on the screen, which a window of ours would cover and take the keyboard from."""
    if not is_game_file(env):
        return False
    from rl_zoo.games.game_file import read_game_file

    return read_game_file(env).is_on_screen


def check_instances(env: str, n_envs: int, in_workers: bool) -> None:
    if is_game_file(env) and (n_envs > 1 or in_workers):
        raise ConfigError(
            f"{Path(env).name} is one running game, which training and evaluation share in one process. "
            + (f"It can't be {n_envs} envs: ask for 1." if n_envs > 1 else "Leave out worker processes.")
        )
