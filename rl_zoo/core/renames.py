"""The names of ours that files of format 1 hold, and what each stands for today."""

import pickle
from typing import Any


class Fields(dict[str, Any]):
    """A dataclass of format 1, read as the plain dict that took its place."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.update(fields)


RENAMES = {
    "rl_zoo.core.state.Snapshot": "rl_zoo.core.renames.Fields",
    "rl_zoo.envs.physics.Push": "rl_zoo.core.renames.Fields",
    "rl_zoo.envs.snapshot.EnvState": "rl_zoo.core.renames.Fields",
    "rl_zoo.envs.snapshot._Episode": "rl_zoo.core.renames.Fields",
    "rl_zoo.replay.store.Manifest": "rl_zoo.core.renames.Fields",
}


class RenamingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if renamed := RENAMES.get(f"{module}.{name}"):
            module, _, name = renamed.rpartition(".")
        return super().find_class(module, name)
