"""`rl-zoo plot`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.figures import add_figure_flags, chosen_style, read_selection
from rl_zoo.cli.flags.folders import add_folder_flags, chosen_runs
from rl_zoo.cli.parsing import Parser, add_count, add_list, add_value
from rl_zoo.config.values import choice
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError


def add_arguments(parser: Parser) -> None:
    add_folder_flags(parser)
    metrics = "return (default), length, success, eval/return, or any column of progress.csv"
    add_list(parser, "-y --metric --y-axis", "NAME", metrics)
    add_value(parser, "-x --x-axis", "X_AXIS", "steps, episodes, time", choice("steps", "episodes", "time"))
    add_count(parser, "-w --window --episode-window", "episodes to average", default=100)
    add_figure_flags(parser)
    add_value(parser, "-o --output", "FILE", "PNG, PDF or SVG", default="plot.png")


def run(args: argparse.Namespace) -> None:
    path = Path(args.output).expanduser()
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ConfigError(f"-o {path}: the file's name must end in .png, .pdf or .svg.")
    runs = chosen_runs(args)
    from rl_zoo.report.groups import source_warnings
    from rl_zoo.report.plots.metric import plot_runs

    for warning in source_warnings(runs):
        note(warning)
    with chosen_style(args):
        plot_runs(runs, args.metric, args.x_axis or "steps", args.window, read_selection(args), path)
    print(f"Saved {path}")
