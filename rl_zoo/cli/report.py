"""`rl-zoo report`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.figures import add_figure_flags, add_score_flags, chosen_style, read_selection
from rl_zoo.cli.flags.folders import add_folder_flags, chosen_runs
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.cli.tables import print_table
from rl_zoo.config.values import choice
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError

_MAX_REMARKS = 10


def add_arguments(parser: Parser) -> None:
    add_folder_flags(parser)
    parser.add_argument(
        "-o", "--output", default="report", metavar="OUT", help="a folder, or the page's .html file (default: report)"
    )
    parser.add_argument(
        "--score",
        type=checked(choice("eval", "train")),
        help="eval, the last evaluation, or train, the last 100 episodes (default: eval where every run has one)",
    )
    parser.add_argument("--score-ranges", metavar="FILE", help="YAML with each env's returns that count as 0 and 1")
    parser.add_argument("--ignore-changes", action="store_true", help="pool runs even if their code or data differs")
    add_score_flags(parser)
    add_figure_flags(parser)


def run(args: argparse.Namespace) -> None:
    runs, output = chosen_runs(args), Path(args.output).expanduser()
    from rl_zoo.report.comparison import Comparison, read_ranges
    from rl_zoo.report.groups import read_groups
    from rl_zoo.report.page import write_report

    selection = read_selection(args)
    groups, remarks = read_groups(runs, selection, args.ignore_changes)
    if not groups:
        raise ZooError(f"No run can be reported. {remarks[-1]} `rl-zoo plot` shows unfinished runs.")
    ranges = read_ranges(Path(args.score_ranges), [group.env for group in groups]) if args.score_ranges else None
    comparison = Comparison(groups, args.score, ranges, args.key, args.median)
    remarks = selection.remarks() + remarks + comparison.remarks
    page = output if output.suffix.lower() == ".html" else output / "index.html"
    with chosen_style(args):
        write_report(comparison, remarks, page)
    for remark in remarks[:_MAX_REMARKS]:
        note(remark)
    if remarks[_MAX_REMARKS:]:
        note(f"The page lists {len(remarks) - _MAX_REMARKS} more such remarks.")
    table = comparison.final_scores()
    print_table(table.header, table.rows)
    print(f"{table.note}\nSaved {page}")
