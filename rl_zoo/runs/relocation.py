"""Finding the user's files again, after a run and its files were copied to another place."""

import contextlib
import dataclasses
import importlib.util
import os
import re
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import IMPORT
from rl_zoo.core.renames import map_strings

_FIELDS = ("algo_class", "env", "eval_env", "gym_packages", "hyperparams", "eval_env_kwargs", "eval_sets", "baselines")
# A path, perhaps with the name of an object in that file.
_PATH = re.compile(rf"(?:{IMPORT})?(?P<path>.+\.py(?=:)|.+)")
_MODULE = re.compile(rf"(?:{IMPORT})?(?P<name>[^\W\d]\w*)[.:][\w.:/-]+")
# The folder that holds logs/<algo>/<run> is this far above the run.
_LEVELS = 3


def _find_file(old: str, folders: list[Path]) -> Path | None:
    """The match that shares most of the old path's end, so that train/data.csv is not taken for test/data.csv."""
    parts = re.split(r"[/\\]", old.rstrip("/\\"))
    # A word or an address is no path, whatever file has its name.
    if "://" in old or not re.search(r"[/\\.]", old) or os.path.exists(os.path.expanduser(old)):
        return None
    exists = os.path.exists if os.path.isabs(old) else os.path.isfile
    candidates = (folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders)
    return next((path.resolve() for path in candidates if exists(path)), None)


def _find_module(name: str, old_folders: tuple[str, ...], folders: list[Path]) -> Path | None:
    """The new folder of a top-level module that is neither installed nor in its old one."""
    if not old_folders or PathFinder.find_spec(name, list(old_folders)):
        return None
    for folder in folders:
        with contextlib.suppress(ValueError):
            found = PathFinder.find_spec(name, [str(folder)])
            if found and (importlib.util.find_spec(name) or found).origin == found.origin:
                return folder
    return None


def relocate(config: RunConfig, run: Path, notify: Callable[[str], None]) -> RunConfig:
    """`config`, with each file that is not where it was replaced by the one beside `run` or in the current folder."""
    run = run.resolve()
    folders = [run, *run.parents[:_LEVELS], Path.cwd()]
    files: dict[str, Path] = {}
    names = [name.partition(".")[0] for name in config.gym_packages if not name.endswith(".py")]

    def replace(text: str) -> str:
        if (match := _PATH.match(text)) and (found := _find_file(match["path"], folders)):
            files[match["path"]] = found
            return f"{text[: match.start('path')]}{found}{text[match.end('path') :]}"
        if match := _MODULE.fullmatch(text):
            names.append(match["name"])
        return text

    changes = {name: map_strings(replace, getattr(config, name)) for name in _FIELDS}
    modules = {name: folder for name in names if (folder := _find_module(name, config.import_paths, folders))}
    for old, new in files.items():
        notify(f"There is no {old} here. Found it at {new}.")
    for name, folder in modules.items():
        notify(f"The module {name} has moved. Found it in {folder}.")
    import_paths = tuple(dict.fromkeys([*map(str, modules.values()), *config.import_paths]))
    return dataclasses.replace(config, import_paths=import_paths, **changes)
