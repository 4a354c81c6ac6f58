"""`rl-zoo tune`, which is also `train -optimize`."""

import argparse
import dataclasses

from rl_zoo.cli.flags.jobs import add_job_flags
from rl_zoo.cli.flags.training import add_training_flags, read_request
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.search.options import FLAGS, SearchOptions


def add_search_flags(parser: Parser) -> None:
    group = parser.add_argument_group("search")
    for name, (reader, metavar, help) in FLAGS.items():
        default = getattr(SearchOptions(), name)
        help += "" if default is None else f" (default: {default})"
        group.add_argument("--" + name.replace("_", "-"), type=checked(reader), metavar=metavar, help=help)
    group.add_argument("--no-optim-plots", action="store_const", const=True, help="draw no plots")
    group.add_argument(
        "--ignore-changes", action="store_const", const=True, help="go on even if your code or data has changed"
    )
    add_job_flags(group)


def given(args: argparse.Namespace) -> dict[str, object]:
    values = {field.name: getattr(args, field.name) for field in dataclasses.fields(SearchOptions)}
    return {name: value for name, value in values.items() if value is not None}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="check everything, print the space, and write nothing")
    parser.add_argument("-optimize", "--optimize-hyperparameters", action="store_true", help=argparse.SUPPRESS)
    add_search_flags(parser)
    add_training_flags(parser)


def run(args: argparse.Namespace) -> None:
    request = read_request(args)
    from rl_zoo.search.modes import search

    search(request, given(args), args.dry_run)
