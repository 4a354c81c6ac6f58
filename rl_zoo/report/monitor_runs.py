"""Bare monitor files, as a plain SB3 script leaves them, read as runs."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.console import note
from rl_zoo.report.csv_logs import read_monitor
from rl_zoo.runs.run_dir import STUDY_RECORD, RunDir

_SUFFIX = "monitor.csv"
# `seed3`, `ppo_seed_3`, `run-3` and `3` number repeats. So may SB3's `PPO_3`, but `width_64` does not.
_NUMBERED = re.compile(r"(?P<stem>.*?)(?:(?P<sure>^|[_-]?(?:seed|run)[_-]?)|[_-])(?P<number>\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class MonitorRun(RunDir):
    """Its path is a folder with the monitor files of one vector env, or is one file with a name of its own."""

    files: tuple[Path, ...]
    method: str
    env: str

    def monitors(self) -> list[Path]:
        return list(self.files)

    def config(self) -> RunConfig:
        return RunConfig(algo=self.method, env=self.env)

    @property
    def env_name(self) -> str:
        return self.config().env_name

    def status(self) -> str:
        return "finished"


def _logs(folder: Path, known: set[Path]) -> Iterator[tuple[Path, tuple[Path, ...]]]:
    for root, children, names in os.walk(folder):
        if Path(root) in known or STUDY_RECORD in names:
            children.clear()
            continue
        children[:] = sorted(name for name in children if not name.startswith("."))
        files = sorted(Path(root, name) for name in names if name.endswith(_SUFFIX))
        of_vector = tuple(path for path in files if re.fullmatch(rf"(\d+\.)?{_SUFFIX}", path.name))
        yield from [(Path(root), of_vector)] if of_vector else ()
        yield from ((path, (path,)) for path in files if path not in of_vector)


def _methods(folder: Path, paths: Iterable[Path]) -> dict[Path, str]:
    """Each run's path below `folder`, less the number that sets it apart from its repeats."""
    methods, numbered = {}, defaultdict[tuple[Path, bool], dict[Path, int]](dict)
    for path in paths:
        name = Path(path.relative_to(folder).as_posix().removesuffix(f".{_SUFFIX}"))
        methods[path] = name.as_posix() if name.name else folder.resolve().name
        if match := _NUMBERED.fullmatch(name.name):
            numbered[name.parent / match["stem"], match["sure"] is not None][path] = int(match["number"])
    for (stem, is_sure), numbers in numbered.items():
        is_counted = max(numbers.values()) <= len(numbers) and len(set(numbers.values())) == len(numbers)
        if len(numbers) > 1 and (is_sure or is_counted):
            method = stem.as_posix() if stem.name else folder.resolve().name
            note(f"Taking {', '.join(methods[path] for path in numbers)} for repeats of {method}.")
            methods |= dict.fromkeys(numbers, method)
    return methods


def find_monitor_runs(folder: Path, known: Iterable[RunDir]) -> list[MonitorRun]:
    """Those at or below `folder` that are no part of a `known` run or of a search."""
    logs = dict(_logs(folder, {run.path for run in known}))
    methods, runs = _methods(folder, logs), []
    for path, files in logs.items():
        env = re.search(r'env_id"*: *"+([^"]+)', read_monitor(files[0]).heading)
        runs.append(MonitorRun(path, files, methods[path], env[1] if env and env[1] != "None" else "unnamed-env"))
    return runs
