"""The names of ours that files of format 1 hold, and what each stands for today."""

import pickle
from typing import Any


class Fields(dict[str, Any]):
    """A dataclass of format 1, read as the plain dict that took its place."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.update(fields)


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


class RenamingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*renamed(module, name))
