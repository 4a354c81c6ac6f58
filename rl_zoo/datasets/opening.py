"""Opening a dataset by its folder or its Minari id."""

import os
from pathlib import Path

from rl_zoo.core.errors import ConfigError
from rl_zoo.datasets.folder import HEADER, INDEX, FolderDataset
from rl_zoo.datasets.from_minari import METADATA, MinariDataset
from rl_zoo.datasets.types import Dataset


class NoDataset(ConfigError):
    """The name leads to no dataset, as opposed to a damaged one."""


def _find(name: str) -> Dataset:
    path = Path(name).expanduser()
    if path.name in (HEADER, INDEX):
        path = path.parent
    if (path / HEADER).is_file():
        return FolderDataset(path)
    minari_home = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    for folder in (path, *([path.parent] if path.name == "data" else []), minari_home / name):
        if (folder / METADATA).is_file():
            return MinariDataset(folder)
    problem = f"{name} is not a dataset: it has no {HEADER}" if path.exists() else f"There is no dataset {name}"
    raise NoDataset(
        f"{problem}. Give a folder that `rl-zoo collect` wrote, or the folder or id of a downloaded Minari dataset."
    )


def open_dataset(name: str) -> Dataset:
    dataset = _find(name)
    if not dataset.episodes:
        raise ConfigError(f"{name} holds no episode yet. Record some with `rl-zoo collect`.")
    return dataset
