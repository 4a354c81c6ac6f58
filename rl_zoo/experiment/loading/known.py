"""What a stranger's settings and pickles name, beyond the building blocks of the known libraries."""

import contextlib
import enum
import functools
import importlib
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.imports import canonical_path, import_object
from rl_zoo.config.run_config import RunConfig, is_game_file
from rl_zoo.config.settings import read_setting
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.renames import Fields, renamed, with_public_paths
from rl_zoo.core.state.pickle_scan import Use
from rl_zoo.envs.families.table import FAMILIES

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
_KNOWN_ENV = re.compile(r"envpool:[\w/]+-v\d+")
_ENV_PACKAGES = {"gymnasium", *(family.provider for family in FAMILIES if family.provider)}

# What a pickle may call: these only make data.
_BUILDERS = re.compile(
    r"builtins\.(bool|int|float|complex|str|list|tuple|dict|set|frozenset|slice|range|object)"
    r"|collections\.(OrderedDict|deque|defaultdict|Counter)|datetime\.(date|time|datetime|timedelta|timezone)"
    r"|random\.Random|pathlib(\._local)?\.\w*Path"
    r"|numpy\.(dtype|bool_?|(u?int|float)\d+|_?core\.(multiarray\.(scalar|_reconstruct)|numeric\._frombuffer))"
    r"|numpy\.random\.(_pickle\.__\w+_ctor|bit_generator\.(__pyx_unpickle_)?SeedSequence|_pcg64\.PCG64|_mt19937\.MT19937)"
    r"|pandas(\.[a-z_]+)*\.(DataFrame|Series|\w*Index|\w*Dtype|\w*BlockManager|\w+Array|(__pyx)?_unpickle_\w+)"
    r"|pandas\._libs\.tslibs\.offsets\.[A-Z]\w+"
    r"|torch\.([A-Za-z]+Storage|Size|device|_utils\._rebuild_(tensor_v2|parameter)|storage\._load_from_bytes)"
)
# The packages whose objects a pickle may hold by their attributes, without a call.
_STATE_MODULES = re.compile(
    r"(stable_baselines3|sb3_contrib|gymnasium|minigrid|ale_py|torch\.(nn|optim)"
    r"|rl_zoo\.(addons|algos|envs|games|replay|wrappers|callbacks|policies))(\._?[A-Za-z]\w*)*"
)


def _is_known(text: str) -> bool:
    try:
        path = with_public_paths(canonical_path(text))
        target = import_object(path) if _KNOWN_PATH.fullmatch(path) else None
    except Exception:  # Odd text, or a library that lacks an optional package.
        return False
    return inspect.isclass(target) and issubclass(target, _KNOWN_KINDS)


def unknown_text(value: Any, key: object = "") -> Iterator[str]:
    """The text in a setting that may name a file, or code that is no wrapper, network or the like of a known library.

    An env or a wrapper can import any argument that it is given, so all text is looked at, under whatever key.
    """
    if isinstance(value, dict):
        for name, item in value.items():
            yield from unknown_text(name)
            yield from unknown_text(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from unknown_text(item, key)
    elif isinstance(value, str):
        is_name = re.search(r"[.:/\\]", value) and not _NUMBER.fullmatch(value)
        if _NAMES_A_PLACE.search(str(key)) or (is_name and not _is_known(value)):
            yield value


def unknown_names(config: RunConfig) -> Iterator[str]:
    """The modules, objects and files outside the known libraries that a config names."""
    if config.algo_class or config.algo not in ALGORITHMS:
        yield config.algo_class or config.algo
    for env in (config.env, config.eval_env):
        if is_game_file(env) or (":" in env and not _KNOWN_ENV.fullmatch(env)):
            yield env
    yield from (name for name in config.gym_packages if name not in _ENV_PACKAGES)
    yield from unknown_text([config.eval_env_kwargs, *config.eval_sets.values(), *config.baselines.values()])
    for key, value in config.hyperparams.items():
        # A setting that could not be read is kept as text, and never used unless that text can be read.
        with contextlib.suppress(ConfigError):
            value = read_setting(key, value) if key in config.places else value
            if key == "population" and isinstance(value, dict):
                # The keys of its space are dotted, but name only settings.
                value = list(value.get("space", {}).values())
            if key == "train_only" and isinstance(value, dict):
                value = [{name.rpartition(".")[2]: item} for name, item in value.items()]
            if key == "addons" and isinstance(value, list):
                # A dataset that fills a buffer is only read.
                value = [entry for entry in value if not (isinstance(entry, dict) and "prefill" in entry)]
            yield from unknown_text(value, key)


def is_known_use(use: Use, is_own: Callable[[str], bool]) -> bool:
    """Whether an unsigned pickle may do this.

    :param is_own: whether a module is one that the user lets run, whose own classes and functions are then free to use
    """
    module, name = renamed(use.module, use.name)
    if _BUILDERS.fullmatch(f"{module}.{name}") or (module, name) == (Fields.__module__, Fields.__name__):
        return True
    if (module, name, use.is_called) == ("numpy", "ndarray", False):
        return True
    if "__" in name or not (_STATE_MODULES.fullmatch(module) or is_own(module)):
        return False
    try:
        target = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError):
        return False
    # Any module also has what it imports.
    home = getattr(target, "__module__", None) or ""
    if not _STATE_MODULES.fullmatch(home):
        return is_own(home)
    if not inspect.isclass(target):
        return not use.is_called and home.startswith(("rl_zoo.envs.", "rl_zoo.addons."))
    return not use.is_called or issubclass(target, enum.Enum | tuple) or hasattr(target, "__members__")
