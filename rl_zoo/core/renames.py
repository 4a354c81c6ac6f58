"""The names of ours that files of format 1 hold, and what each stands for today."""

import pickle
import re
from collections.abc import Callable
from typing import Any


class Fields(dict[str, Any]):
    """A dataclass of format 1, read as the plain dict that took its place."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.update(fields)


_WRAPPER_MODULE = re.compile(r"\brl_zoo\.envs\.(wrappers|consoles|extra_observations)\.(?=[A-Z])")
_FIELDS = f"{__name__}.Fields"
# Classes that became plain dicts, and modules that moved.
RENAMES = {
    "rl_zoo.core.state.Snapshot": _FIELDS,
    "rl_zoo.envs.physics.Push": _FIELDS,
    "rl_zoo.envs.snapshot.EnvState": _FIELDS,
    "rl_zoo.envs.snapshot._Episode": _FIELDS,
    "rl_zoo.replay.store.Manifest": _FIELDS,
    "rl_zoo.envs.wrappers": "rl_zoo.envs.wrappers.general",
    "rl_zoo.envs.consoles": "rl_zoo.envs.wrappers.consoles",
    "rl_zoo.envs.extra_observations": "rl_zoo.envs.wrappers.extra_observations",
    "rl_zoo.envs.two_player": "rl_zoo.envs.families.two_player",
    "rl_zoo.addons.icm": "rl_zoo.addons.curiosity.icm",
    "rl_zoo.addons.rnd": "rl_zoo.addons.curiosity.rnd",
    "rl_zoo.addons.episodic_curiosity": "rl_zoo.addons.curiosity.episodic",
    # A user's add-on may have kept these, from its context.
    "rl_zoo.core.config": "rl_zoo.config.run_config",
    "rl_zoo.core.run_dir": "rl_zoo.runs.run_dir",
    "rl_zoo.experiment.archive": "rl_zoo.experiment.loading.archive",
}


def renamed(module: str, name: str) -> tuple[str, str]:
    """Today's module and name."""
    if RENAMES.get(f"{module}.{name}") == _FIELDS:
        return __name__, Fields.__name__
    return RENAMES.get(module, module), name


def format_1_module(module: str) -> str:
    """The name that a module had. A config in memory keeps it, since the digests of runs and studies hold it."""
    return next((old for old, new in RENAMES.items() if new == module), module)


def map_strings(function: Callable[[str], str], value: Any) -> Any:
    """Apply `function` to each string in nested data. Keys are mapped too, as a wrapper with arguments is a key."""
    if isinstance(value, dict):
        return {map_strings(function, key): map_strings(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_strings(function, item) for item in value)
    return function(value) if isinstance(value, str) else value


def with_public_paths(value: Any) -> Any:
    """A setting as it is stored and compared: with each of our wrappers as `rl_zoo.wrappers.<Name>`."""
    return map_strings(lambda text: _WRAPPER_MODULE.sub("rl_zoo.wrappers.", text), value)


class RenamingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*renamed(module, name))
