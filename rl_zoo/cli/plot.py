"""`rl-zoo plot`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.figures import add_figure_flags, chosen_style, read_selection
from rl_zoo.cli.flags.folders import add_folder_flags, chosen_runs
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.config.values import choice, integer
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError


def add_arguments(parser: Parser) -> None:
    add_folder_flags(parser)
    parser.add_argument(
        "-y",
        "--metric",
        "--y-axis",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="return (default), length, success, eval/return, or any column of progress.csv",
    )
    parser.add_argument(
        "-x",
        "--x-axis",
        type=checked(choice("steps", "episodes", "time")),
        default="steps",
        help="steps, episodes, time",
    )
    parser.add_argument(
        "-w",
        "--window",
        "--episode-window",
        type=checked(integer(1)),
        default=100,
        metavar="N",
        help="episodes to average (default: 100)",
    )
    add_figure_flags(parser)
    parser.add_argument(
        "-o", "--output", default="plot.png", metavar="FILE", help="PNG, PDF or SVG (default: plot.png)"
    )


def run(args: argparse.Namespace) -> None:
    path = Path(args.output).expanduser()
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ConfigError(f"-o {path}: the file's name must end in .png, .pdf or .svg.")
    runs = chosen_runs(args)
    from rl_zoo.report.likeness import source_remarks
    from rl_zoo.report.plots.metric import plot_runs

    for remark in source_remarks(runs):
        note(remark)
    with chosen_style(args):
        plot_runs(runs, args.metric, args.x_axis, args.window, read_selection(args), path)
    print(f"Saved {path}")
