"""`rl-zoo tune`, which is also `train -optimize`."""

import argparse
import dataclasses

from rl_zoo.cli.flags.training import add_job_flags, add_training_flags, read_request
from rl_zoo.cli.parsing import Parser, add_switch, add_value
from rl_zoo.search.options import READERS, SearchOptions


def add_search_flags(parser: Parser) -> None:
    group = parser.add_argument_group("search")
    for option in dataclasses.fields(SearchOptions):
        flag, about = "--" + option.name.replace("_", "-"), option.metadata
        if option.default is False:
            add_switch(group, flag, about["help"], default=None)
        elif about["help"]:
            default = "" if option.default is None else f" (default: {option.default})"
            add_value(group, flag, about["metavar"], about["help"] + default, about["read"])
    add_job_flags(group)


def given(args: argparse.Namespace) -> dict[str, object]:
    return {name: getattr(args, name) for name in READERS if getattr(args, name) is not None}


def add_arguments(parser: Parser) -> None:
    add_switch(parser, "--dry-run", "check everything, print the space, and write nothing")
    add_switch(parser, "-optimize --optimize-hyperparameters", argparse.SUPPRESS)
    add_search_flags(parser)
    add_training_flags(parser)


def run(args: argparse.Namespace) -> None:
    request = read_request(args)
    from rl_zoo.search.modes import search

    search(request, given(args), args.dry_run)
