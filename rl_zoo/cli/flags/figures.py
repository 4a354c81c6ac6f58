"""The flags that report and plot share: which part of the runs is drawn, and how."""

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from rl_zoo.cli.flags.folders import chosen_folders
from rl_zoo.cli.parsing import Parser, add_count, add_list, add_switch, add_value
from rl_zoo.config.values import number
from rl_zoo.core.errors import ConfigError

if TYPE_CHECKING:
    from rl_zoo.report.run_logs import Selection

# Flags of RL Baselines3 Zoo's plot_from_file.py that have no meaning here, and what to do instead.
# Left unknown, -loc and -latex would be read as -l with a label.
_REFUSED = {
    ("-i", "--input", "--merge"): "Name the folders of the runs, which are read directly",
    ("-skip", "--skip-envs", "--keep-envs"): "Name the envs to keep with -e",
    ("--skip-keys", "--keep-keys"): "Choose the runs with -a and -f",
    ("--skip-timesteps",): "Each figure of a report is a file of its own",
    ("--format",): "A report has each figure as PNG and PDF, and `rl-zoo plot -o FILE.svg` writes SVG",
    ("-loc", "--legend-loc"): "The legend's place is fixed",
    ("-b", "--boxplot"): "A report's runs.csv has the score of each run",
    ("-iqm", "--iqm"): "A report has the interquartile mean of the final scores, or of those at step N with -max N",
    ("-ci", "--ci-size"): "All intervals are of 95%",
    ("-latex", "--latex"): "Figures are not set by LaTeX. A report has each table as a .tex file",
}


class _Refusal(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        raise ConfigError(f"{parser.prog} does not take {option_string}. {self.const}.")


def add_figure_flags(parser: Parser) -> None:
    add_list(parser, "-l --labels", "LABEL", "a name for each folder's runs")
    add_count(parser, "-max --max-timesteps", "use each run up to this step")
    add_count(parser, "-min --min-timesteps", "leave out runs that end before this", low=-1)
    add_value(parser, "--figsize", ("WIDTH", "HEIGHT"), "in inches", number(1, 100), nargs=2)
    add_value(parser, "--fontsize", "POINTS", "the size of the text (default: 10)", number(1, 100))
    add_switch(parser, "--no-million", "write steps in full, and not as 1.5M")
    add_switch(parser, "--no-display", "accepted for old scripts: figures are saved, and never shown")
    for flags, advice in _REFUSED.items():
        parser.add_argument(*flags, action=_Refusal, nargs="*", const=advice, help=argparse.SUPPRESS)


def read_selection(args: argparse.Namespace) -> "Selection":
    from rl_zoo.report.run_logs import Selection

    folders = chosen_folders(args)
    if args.labels and len(args.labels) != len(folders):
        raise ConfigError(
            f"-l takes one label for each folder, and got {len(args.labels)} for {', '.join(map(str, folders))}."
        )
    labels = dict(zip((folder.absolute() for folder in folders), args.labels or (), strict=False))
    return Selection(labels, args.min_timesteps, args.max_timesteps)


def chosen_style(args: argparse.Namespace) -> contextlib.AbstractContextManager[None]:
    from rl_zoo.report.plots.style import Style, styled

    return styled(Style(args.figsize and tuple(args.figsize), args.fontsize, args.no_million))
