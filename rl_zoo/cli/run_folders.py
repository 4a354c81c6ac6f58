"""The runs that report and plot are pointed at."""

import argparse
from pathlib import Path
from typing import Any

from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.core.config import algorithm_name, means_env
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.core.run_dir import RunDir, find_runs


def add_folder_flags(parser: Parser) -> None:
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help="runs, or folders of runs (default: logs)")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("-f", "--exp-folders", metavar="FOLDER", help="the same, as a flag", **many)
    parser.add_argument("-a", "--algo", "--algos", type=checked(algorithm_name), help="only these algorithms", **many)
    parser.add_argument("-e", "--env", help="only these envs", **many)


def _is_wanted(run: RunDir, args: argparse.Namespace) -> bool:
    if not args.algo and not args.env:
        return True
    try:
        config = run.config()
    except ZooError as error:
        note(f"Skipped: {error}")
        return False
    is_env = not args.env or any(means_env(env, config.env_name) for env in args.env)
    return is_env and (not args.algo or config.algo in args.algo)


def chosen_runs(args: argparse.Namespace) -> list[RunDir]:
    folders, runs = [Path(name).expanduser() for name in [*args.folders, *args.exp_folders] or ["logs"]], {}
    for folder in folders:
        if not folder.is_dir():
            raise ZooError(f"There is no folder {folder}. Give a run, or the folder that was passed to -f.")
        runs.update({run.path.resolve(): run for run in find_runs(folder) if _is_wanted(run, args)})
    if not runs:
        kind = "matching " if args.algo or args.env else ""
        raise ZooError(f"There are no {kind}runs in {', '.join(map(str, folders))}.")
    return list(runs.values())
