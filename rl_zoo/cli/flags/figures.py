"""The flags that report and plot share: which part of the runs is drawn, and how."""

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from rl_zoo.cli.flags.folders import chosen_folders
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.config.values import choice, integer, number
from rl_zoo.core.errors import ConfigError

if TYPE_CHECKING:
    from rl_zoo.report.selection import Selection

# The arrays of evaluations.npz, and our names for them.
_QUANTITIES = {"results": "return", "successes": "success", "ep_lengths": "length"}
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


def _quantity(text: str) -> str:
    name = str(choice(*_QUANTITIES, *_QUANTITIES.values())(text))
    return _QUANTITIES.get(name, name)


def add_figure_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("-l", "--labels", nargs="+", action="extend", metavar="LABEL", help="a name for each folder's runs")
    add("-max", "--max-timesteps", type=checked(integer(1)), metavar="N", help="use each run up to this step")
    add("-min", "--min-timesteps", type=checked(integer(-1)), metavar="N", help="leave out runs that end before this")
    add("--figsize", nargs=2, type=checked(number(1, 100)), metavar=("WIDTH", "HEIGHT"), help="in inches")
    add("--fontsize", type=checked(number(1, 100)), metavar="POINTS", help="the size of the text (default: 10)")
    add("--no-million", action="store_true", help="write steps in full, and not as 1.5M")
    add("--no-display", action="store_true", help="accepted for old scripts: figures are saved, and never shown")
    for flags, advice in _REFUSED.items():
        add(*flags, action=_Refusal, nargs="*", const=advice, help=argparse.SUPPRESS)


def add_score_flags(parser: Parser) -> None:
    """Those that only report has."""
    add = parser.add_argument
    add("-k", "--key", type=checked(_quantity), default="return", help="score by return (default), success or length")
    add("-median", "--median", action="store_true", help="give the median of the final scores, and not their mean")
    always = {
        ("-print", "--print-n-trials"): "the number of runs",
        ("-r", "--rliable"): "the interquartile mean and the performance profiles",
        ("-vs", "--versus"): "the probability of improvement",
    }
    for flags, part in always.items():
        add(*flags, action="store_true", help=f"accepted for old scripts: a report always has {part}")


def read_selection(args: argparse.Namespace) -> "Selection":
    from rl_zoo.report.selection import Selection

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
