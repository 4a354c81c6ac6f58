"""The runs that report and plot are pointed at."""

import argparse
from pathlib import Path
from typing import Any

from rl_zoo.cli.parsing import Parser, algorithm
from rl_zoo.config.run_config import RunConfig, env_folder_name, means_env
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.report.monitor_runs import find_monitor_runs
from rl_zoo.runs.run_dir import RunDir, find_runs


def add_folder_flags(parser: Parser) -> None:
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help="runs, or folders of runs (default: logs)")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("-f", "--exp-folders", "--exp-folder", metavar="FOLDER", help="the same, as a flag", **many)
    parser.add_argument("-a", "--algo", "--algos", type=algorithm, help="only these algorithms", **many)
    parser.add_argument("-e", "--env", help="only these envs, by their names or a part of them", **many)


def _envs_meant(typed: str, names: set[str]) -> set[str]:
    """Those of that name or, if there are none, those whose name contains it."""
    exact = {name for name in names if means_env(typed, name)}
    return exact or {name for name in names if env_folder_name(typed).lower() in name.lower()}


def narrowed(runs: list[RunDir], algos: list[str], envs: list[str]) -> list[RunDir]:
    configs: dict[RunDir, RunConfig] = {}
    for run in runs:
        try:
            configs[run] = run.config()
        except ZooError as error:
            note(f"Skipped: {error}")
    configs = {run: config for run, config in configs.items() if not algos or config.algo in algos}
    meant = {typed: _envs_meant(typed, {config.env_name for config in configs.values()}) for typed in envs}
    names = set[str]().union(*meant.values())
    configs = {run: config for run, config in configs.items() if not envs or config.env_name in names}
    found = {config.algo for config in configs.values()} | {typed for typed in envs if meant[typed]}
    if configs and (absent := [name for name in (*algos, *envs) if name not in found]):
        note(f"No run matches {', '.join(absent)}.")
    return list(configs)


def chosen_folders(args: argparse.Namespace) -> list[Path]:
    return [Path(name).expanduser() for name in [*args.folders, *args.exp_folders] or ["logs"]]


def chosen_runs(args: argparse.Namespace) -> list[RunDir]:
    folders, found = chosen_folders(args), {}
    for folder in folders:
        if not folder.is_dir():
            raise ZooError(f"There is no folder {folder}. Give a run, or the folder that was passed to -f.")
        runs = find_runs(folder)
        found.update({run.path.resolve(): run for run in (*runs, *find_monitor_runs(folder, runs))})
    is_narrowed = args.algo or args.env
    runs = narrowed(list(found.values()), args.algo, args.env) if is_narrowed else list(found.values())
    if not runs:
        raise ZooError(f"There are no {'matching ' if is_narrowed else ''}runs in {', '.join(map(str, folders))}.")
    return runs
