"""Each test gets the process as the first test did, so that their order doesn't matter."""

import contextlib
import copy
import importlib
import os
import pkgutil
import random
import sys
from unittest import mock

import gymnasium as gym
import numpy as np
import torch

import rl_zoo
from rl_zoo.config import user_modules
from rl_zoo.core.libraries import is_users_file

# Importing these does more than define things.
_PROGRAMS = ("rl_zoo.__main__", "rl_zoo.jobs.preload")
# These hold compiled code, which takes seconds to make and is the same whoever made it.
_COMPILED = ("rl_zoo.engine", "rl_zoo.compiler", "rl_zoo.envs.compiled", "compiled_toys")
# Caches that check their own entries.
_CACHES = ((user_modules, "_files"), (user_modules, "_last_look"))
_CONTAINERS, _PLAIN = (dict, list, set), (bool, int, float, str, type(None))


def import_everything():
    """A module that is first imported under a test's patch would keep what it had imported by name."""
    names = [module.name for module in pkgutil.walk_packages(rl_zoo.__path__, "rl_zoo.")]
    return [importlib.import_module(name) for name in names if name not in _PROGRAMS]


def _refill(container, content):
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(content)


@contextlib.contextmanager
def _own_globals(modules):
    """Such as the table of algorithms, and what is known of the user's files."""
    found = [
        (module, name, value, copy.copy(value))
        for module in modules
        if not module.__name__.startswith(_COMPILED)
        for name, value in vars(module).items()
        if type(value) in _CONTAINERS + _PLAIN and not name.startswith("__") and (module, name) not in _CACHES
    ]
    yield
    for module, name, value, content in found:
        setattr(module, name, value)
        if type(value) in _CONTAINERS and (value or content):
            _refill(value, content)


def _is_users(name):
    # Not `getattr`, which would wake a library's lazy modules.
    spec = getattr(sys.modules.get(name), "__dict__", {}).get("__spec__")
    if spec is None or name.startswith(_COMPILED):
        return False
    places = [spec.origin] if spec.has_location else getattr(spec.submodule_search_locations, "_path", ())
    return name.startswith("rl_zoo3") or any(is_users_file(name, place) for place in places)


def _comes_from_a_library(spec):
    """A library registers its envs when it is imported, and it stays imported."""
    entry = spec.entry_point or spec.vector_entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "functools")
    package = module.partition(".")[0]
    return package in sys.modules and package not in ("gymnasium", "functools", "tests") and not _is_users(package)


@contextlib.contextmanager
def _imports():
    """Many tests write a file of the same name, or register the same id."""
    modules, path, finders, specs = dict(sys.modules), sys.path, list(sys.meta_path), dict(gym.registry)
    sys.path = list(path)
    yield
    for name in list(filter(_is_users, sys.modules.keys() - modules.keys())):
        del sys.modules[name]
        parent, _, child = name.rpartition(".")
        getattr(sys.modules.get(parent), "__dict__", {}).pop(child, None)
    # To rl_zoo, the tests' own modules are a user's, which it unloads after an edit to a file that they can reach.
    sys.modules.update({name: module for name, module in modules.items() if name.partition(".")[0] == "tests"})
    sys.path = path
    sys.meta_path = [finder for finder in sys.meta_path if finder in finders or "rl_zoo" not in repr(finder)]
    added = {name: spec for name, spec in gym.registry.items() if name not in specs and _comes_from_a_library(spec)}
    _refill(gym.registry, specs | added)


@contextlib.contextmanager
def _settings():
    variables, threads, dtype = dict(os.environ), torch.get_num_threads(), torch.get_default_dtype()
    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(0)
    # A run that is given no seed draws one, and no test may pass or fail by that draw.
    drawn_seeds = mock.patch("secrets.randbelow", random.Random(0).randrange)
    with contextlib.chdir("."), np.errstate(), torch.enable_grad(), drawn_seeds:
        yield
    torch.set_num_threads(threads)
    torch.set_default_dtype(dtype)
    if os.environ != variables:
        _refill(os.environ, variables)


@contextlib.contextmanager
def isolated(modules):
    """Undo what the block does to the process, and to the global variables of `modules`."""
    with _settings(), _imports(), _own_globals(modules):
        yield
