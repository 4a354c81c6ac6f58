"""`rl-zoo runs`."""

import argparse
import json
from pathlib import Path

from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.cli.tables import print_table
from rl_zoo.config.values import choice
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.runs.run_dir import find_runs

COLUMNS = ("path", "algo", "env", "seed", "status", "steps", "budget", "score", "updated")


def add_arguments(parser: Parser) -> None:
    parser.add_argument("folder", nargs="?", default="logs", metavar="FOLDER", help="where to look (default: logs)")
    parser.add_argument(
        "--sort",
        type=checked(choice(*COLUMNS)),
        metavar="COLUMN",
        help=f"{', '.join(COLUMNS)}; the best score comes first",
    )
    parser.add_argument("--reverse", action="store_true", help="reverse the order")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace) -> None:
    from rl_zoo.report.listing import describe_run

    folder = Path(args.folder).expanduser()
    if not folder.is_dir():
        raise ZooError(f"There is no folder {folder}. Give the one that was passed to -f.")
    rows = []
    for found in find_runs(folder):
        try:
            rows.append(describe_run(found))
        except ZooError as error:
            note(f"Skipped: {error}")
    unknown = [row for row in rows if args.sort and row[args.sort] is None]
    if args.sort:
        rows = sorted(
            (row for row in rows if row[args.sort] is not None),
            key=lambda row: row[args.sort],
            reverse=args.sort == "score",
        )
    rows = (rows[::-1] if args.reverse else rows) + unknown
    if args.json:
        print(json.dumps(rows, indent=2))
    elif rows:
        print_table(
            COLUMNS,
            [[f"{row[key]:.2f}" if isinstance(row[key], float) else row[key] for key in COLUMNS] for row in rows],
        )
    else:
        note(f"There are no runs in {folder}.")
