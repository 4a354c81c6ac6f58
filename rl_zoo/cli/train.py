"""`rl-zoo train`."""

import argparse

from rl_zoo.cli import tune
from rl_zoo.cli.flags.training import add_training_flags, read_request
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.config.values import integer
from rl_zoo.search.options import trial_id


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--resume", metavar="RUN|auto", help="go on with a run; with auto, the one that this command started, if any"
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="check everything, print the resolved settings as YAML, and write nothing",
    )
    add_training_flags(parser)
    group = parser.add_argument_group("training with the settings that a search found")
    group = group.add_mutually_exclusive_group()
    group.add_argument(
        "--trial-id", type=checked(trial_id), metavar="N|best", help="this trial's; --study-name alone means best"
    )
    group.add_argument("--trial-rank", type=checked(integer(1)), metavar="K", help="those of the K-th best trial")
    parser.add_argument(
        "-optimize", "--optimize-hyperparameters", action="store_true", help="search, as `rl-zoo tune` does"
    )
    tune.add_search_flags(parser)


def run(args: argparse.Namespace) -> None:
    request = read_request(args)
    from rl_zoo.search.modes import MODES, train

    train(request, tune.given(args), **{name: getattr(args, name) for name in MODES})
