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
from rl_zoo.config.run_config import without_version
from rl_zoo.core.errors import BadValue, did_you_mean, install_hint, require
from rl_zoo.envs.families.base import EnvFamily
from rl_zoo.envs.families.table import FAMILIES, family_of_class, family_of_module
from rl_zoo.envs.wrappers.general import VELOCITY_INDICES, MaskVelocityWrapper

# RL Baselines3 Zoo imports these when they are there, so its users name no package for them.
_OTHER_PROVIDERS = ("highway_env", "custom_envs", "gym_donkeycar", "rocket_lander_gym")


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


def _spelling(env_id: str) -> str:
    return env_id.lower().replace("/", "-")


def _versions_of(name: str) -> list[EnvSpec]:
    stem = without_version(_spelling(name))
    specs = [spec for env_id, spec in gym.registry.items() if without_version(_spelling(env_id)) == stem]
    return sorted(specs, key=lambda spec: spec.version or 0)


def _import_providers(name: str) -> None:
    """Import env packages, the likeliest first, until one registers `name`."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    for env_id in VELOCITY_INDICES:
        masked = env_id.replace("-v", "NoVel-v")
        if masked not in gym.registry:
            gym.register(masked, entry_point=partial(_without_velocity, env_id), disable_env_checker=True)
    families = sorted(FAMILIES, key=lambda family: not re.search(family.ids, name.lower()))
    for module in (*filter(None, (family.provider for family in families)), *_OTHER_PROVIDERS):
        if name in gym.registry or _versions_of(name):
            return
        with contextlib.suppress(ImportError):
            importlib.import_module(module)


def _find_registered(name: str, say: Callable[[str], None], upgrade: bool) -> str:
    _import_providers(name)
    if name in gym.registry:
        return name
    versions = _versions_of(name)
    for spec in versions:
        if _spelling(spec.id) == _spelling(name):
            return spec.id
    if versions and (upgrade or not re.search(r"-v\d+$", name.lower())):
        say(f"Using {versions[-1].id}, the latest version of {name}.")
        return versions[-1].id
    if versions:
        raise BadValue(f"Gymnasium has no {name}. Use {versions[-1].id}, its latest version.")
    for family in FAMILIES:
        if family.extra and re.search(family.ids, name.lower()) and not sys.modules.get(family.provider):
            raise BadValue(f"{name} needs the package '{family.provider}'. {install_hint(family.extra)}")
    raise BadValue(
        f"There is no env '{name}'.{did_you_mean(name, gym.registry)} "
        "For your own env, give path/to/file.py:Class or module:Id-v0, or add --gym-packages."
    )


def _spec_of_file(env: str) -> EnvSpec | None:
    return next(filter(None, (family.spec_of_file(env) for family in FAMILIES)), None)


def _spec_of_name(env: str) -> EnvSpec | None:
    return next(filter(None, (family.spec_of_name(env) for family in FAMILIES)), None)


def resolve_env(name: str, say: Callable[[str], None], *, upgrade: bool = False) -> tuple[str, tuple[str, ...]]:
    """The env's canonical name, and the modules that must be imported to find it.

    :param upgrade: whether a retired version may be replaced by the latest, as when an old agent is played
    """
    if _spec_of_file(path := os.path.realpath(os.path.expanduser(name))):
        return path, ()
    if _spec_of_name(name):
        return name, ()
    module, _, target = name.rpartition(":")
    if name.endswith(".py"):
        raise BadValue(f"Name the env in that file too: {name}:MyEnv")
    if not module:
        return _find_registered(name, say, upgrade), ()
    if module.endswith(".py"):
        module = str(Path(module).expanduser().resolve())
    imported = import_module(module)
    if target.isidentifier() and (hasattr(imported, target) or not _versions_of(target)):
        if not callable(import_object(name)):
            raise BadValue(f"{name} is not an env class or a function that returns an env.")
        return canonical_path(name), ()
    return _find_registered(target, say, upgrade), (module,)


def _family_of_spec(spec: EnvSpec) -> EnvFamily:
    creator = (
        gym.registry.get(spec.id.replace("NoVel", ""), spec).entry_point if "NoVel" in spec.id else spec.entry_point
    )
    creator = creator.func if isinstance(creator, partial) else creator
    if isinstance(creator, type):
        return family_of_class(creator)
    return family_of_module(creator if isinstance(creator, str) else getattr(creator, "__module__", ""))


def find_spec(env: str) -> EnvSpec:
    """The spec of a canonical env name."""
    if spec := _spec_of_file(env) or _spec_of_name(env):
        return spec
    if ":" in env:
        return EnvSpec(env.rpartition(":")[2], entry_point=import_object(env))
    spec = gym.registry[_find_registered(env, lambda _: None, upgrade=False)]
    if (family := _family_of_spec(spec)).simulator:
        require(family.simulator, family.extra, env)
    return spec


def family_of(env: str) -> EnvFamily:
    return next((family for family in FAMILIES if family.spec_of_name(env)), None) or _family_of_spec(find_spec(env))
