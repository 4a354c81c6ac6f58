"""`rl-zoo runs`."""

import argparse
import json
from pathlib import Path

from rl_zoo.cli.parsing import Parser, add_switch, add_value
from rl_zoo.config.values import choice
from rl_zoo.core.console import note, print_table
from rl_zoo.core.errors import ZooError
from rl_zoo.runs.run_dir import find_runs

COLUMNS = ("path", "algo", "env", "seed", "status", "steps", "budget", "score", "from", "updated")


def add_arguments(parser: Parser) -> None:
    parser.add_argument("folder", nargs="?", default="logs", metavar="FOLDER", help="where to look (default: logs)")
    add_value(parser, "--sort", "COLUMN", f"{', '.join(COLUMNS)}; the best score comes first", choice(*COLUMNS))
    add_switch(parser, "--reverse", "reverse the order")
    add_switch(parser, "--json", "print a JSON list")
    add_switch(parser, "--watch", "show progress, scores and the time left, until nothing is running")


def run(args: argparse.Namespace) -> None:
    from rl_zoo.report.run_logs import describe_run

    folder = Path(args.folder).expanduser()
    if not folder.is_dir():
        raise ZooError(f"There is no folder {folder}. Give the one that was passed to -f.")
    if args.watch:
        if args.json or args.sort or args.reverse:
            raise ZooError("--watch shows the running ones first, in a terminal. Remove --json, --sort and --reverse.")
        from rl_zoo.report.watch import watch

        return watch(folder)
    rows = []
    for found in find_runs(folder):
        try:
            rows.append(describe_run(found))
        except ZooError as error:
            note(f"Skipped: {error}")
    unknown = [row for row in rows if args.sort and row[args.sort] is None]
    if args.sort:
        rows = [row for row in rows if row[args.sort] is not None]
        rows.sort(key=lambda row: row[args.sort], reverse=args.sort == "score")
    rows = (rows[::-1] if args.reverse else rows) + unknown
    if args.json:
        print(json.dumps(rows, indent=2))
    elif rows:
        cells = [[f"{row[key]:.2f}" if isinstance(row[key], float) else row[key] for key in COLUMNS] for row in rows]
        print_table(COLUMNS, cells)
    else:
        note(f"There are no runs in {folder}.")
