"""From a dotted path in a config to the object it names."""

import ast
import contextlib
import copy
import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from rl_zoo.config import objects
from rl_zoo.config.old_wrappers import refuse_removed, without_old_module
from rl_zoo.config.user_modules import SourceLoader, unloaded
from rl_zoo.config.user_modules import extend_import_path as extend_import_path
from rl_zoo.config.values import IMPORT
from rl_zoo.core.errors import BadValue, did_you_mean, install_hint
from rl_zoo.core.renames import format_1_module, renamed

# The short names that RL Baselines3 Zoo's files rely on.
_NAMES = {
    "RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike",
    "HerReplayBuffer": "stable_baselines3.HerReplayBuffer",
}
_PREFIXES = {
    "nn.": "torch.nn.",
    "th.": "torch.",
    "np.": "numpy.",
    "sb3.": "stable_baselines3.",
    "gym.": "gymnasium.",
    "gym_minigrid.": "minigrid.",
    "rl_zoo3.wrappers.": "rl_zoo.wrappers.",
    "rl_zoo3.callbacks.": "rl_zoo.callbacks.",
}
# Old releases of that zoo had a top-level `utils` package. A user's own `utils` goes first.
_OLD_ZOO = re.compile(r"utils\.(wrappers|callbacks)\.")
_EXTRAS = {"minigrid": "minigrid", "panda_gym": "panda", "Box2D": "box2d", "mujoco": "mujoco", "wandb": "wandb"}
_FILE_REFERENCE = re.compile(r"(.+\.py):(.+)")


def canonical_path(path: str) -> str:
    """The spelling that works from any folder, with no other zoo installed."""
    path = path.strip().removeprefix(IMPORT)
    if match := _FILE_REFERENCE.fullmatch(path):
        return f"{Path(match[1]).expanduser().resolve()}:{match[2]}"
    for old, new in _PREFIXES.items():
        if path.startswith(old):
            path = new + path.removeprefix(old)
    return _NAMES.get(path) or without_old_module(path)


def import_file(path: Path) -> ModuleType:
    """Import a Python file, with its neighbours importable. It runs once, unless `user_code.refresh` unloads it."""
    path = path.resolve()
    if not path.is_file():
        raise BadValue(f"there is no file {path}.")
    extend_import_path([str(path.parent)])
    name = path.stem
    with contextlib.suppress(ImportError, ValueError):
        found = importlib.util.find_spec(name) if name.isidentifier() else None
        if found is not None and found.origin and Path(found.origin).resolve() == path:
            return importlib.import_module(name)
    # Another module has this name, or it is not one that `import` takes.
    name = re.sub(r"\W", "_", name) + "_" + hashlib.sha256(bytes(path)).hexdigest()[:8]
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path, loader=SourceLoader(name, str(path)))
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def import_module(name: str) -> ModuleType:
    """Import by name or by file. An error inside the module keeps its traceback."""
    if name.endswith(".py"):
        return import_file(Path(name))
    if objects.MODULE.fullmatch(name):
        return objects.module_of(name)
    if not all(part.isidentifier() for part in name.split(".")):
        raise BadValue(f"'{name}' is not a module name. Write package.module or path/to/file.py.")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        advice = install_hint(_EXTRAS[error.name]) if error.name in _EXTRAS else "Install it, or check the spelling."
        raise BadValue(f"there is no module '{error.name}'. {advice}") from None


def _follow(module: ModuleType, trail: str) -> Any:
    """Walk `name.attribute['key'][0]` from a module."""
    target: Any = module
    for name, key in re.findall(r"""(\w+)|\[('[^']*'|"[^"]*"|\d+)\]""", trail):
        try:
            target = getattr(target, name) if name else target[ast.literal_eval(key)]
        except (AttributeError, LookupError, TypeError):
            raise BadValue(f"{module.__name__} has no '{trail}'.{did_you_mean(name, dir(target))}") from None
    return target


def import_object(path: str) -> Any:
    """The object at `package.module.Name`, `package.module:Name` or `file.py:Name`."""
    path = canonical_path(path)
    refuse_removed(path)
    module, _, trail = path.rpartition(":" if ":" in path else ".")
    if match := _FILE_REFERENCE.fullmatch(path) or re.fullmatch(r"([\w.]+):(.+)", path):
        module, trail = match.groups()
    if not module:
        raise BadValue(f"'{path}' is not a dotted path. Write package.module.{path} or path/to/file.py:{path}.")
    module, trail = renamed(module, trail)
    try:
        target = _follow(import_module(module), trail)
    except BadValue:
        if not _OLD_ZOO.match(path):
            raise
        return import_object("rl_zoo." + path.removeprefix("utils."))
    if ("[" in trail or objects.MODULE.fullmatch(module)) and not (
        inspect.isclass(target) or inspect.isroutine(target)
    ):
        # An instance from Python serves many envs and runs: each gets its own.
        with contextlib.suppress(TypeError):
            return copy.deepcopy(target)
    return target


def names_a_class(key: object) -> bool:
    """Whether a string under this key is a dotted path, as under `activation_fn` or `optimizer_class`."""
    return isinstance(key, str) and key.endswith(("_class", "_fn"))


def build_objects(value: Any, *, class_keys: bool = False) -> Any:
    """A copy of `value` with its `import:` strings replaced. With `class_keys`, also those under `names_a_class`."""
    if isinstance(value, dict):
        return {
            key: import_object(item)
            if class_keys and names_a_class(key) and isinstance(item, str)
            else build_objects(item, class_keys=class_keys)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(build_objects(item, class_keys=class_keys) for item in value)
    return import_object(value) if isinstance(value, str) and value.startswith(IMPORT) else value


def path_of(target: Any) -> str | None:
    """The dotted path that imports `target`, if there is one."""
    module_name, name = getattr(target, "__module__", ""), getattr(target, "__qualname__", "")
    module = unloaded.get(id(target)) or sys.modules.get(module_name)
    if module is None or module_name == "__main__" or getattr(module, name, None) is not target:
        return None
    if module.__package__ == "" and getattr(module, "__file__", None):
        return f"{module.__file__}:{name}"
    return f"{format_1_module(module_name)}.{name}"
