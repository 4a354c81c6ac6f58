"""`rl-zoo train`."""

import argparse

from rl_zoo.cli import tune
from rl_zoo.cli.flags.training import add_training_flags, read_request
from rl_zoo.cli.parsing import Parser, add_switch, add_value
from rl_zoo.config.values import integer
from rl_zoo.search.options import trial_id


def add_arguments(parser: Parser) -> None:
    add_value(parser, "--resume", "RUN|auto", "go on with a run; with auto, the one that this command started, if any")
    add_switch(parser, "--dry-run", "check everything, print the resolved settings as YAML, and write nothing")
    add_training_flags(parser)
    group = parser.add_argument_group("training with the settings that a search found")
    group = group.add_mutually_exclusive_group()
    add_value(group, "--trial-id", "N|best", "this trial's; --study-name alone means best", trial_id)
    add_value(group, "--trial-rank", "K", "those of the K-th best trial", integer(1))
    add_switch(parser, "-optimize --optimize-hyperparameters", "search, as `rl-zoo tune` does")
    tune.add_search_flags(parser)


def run(args: argparse.Namespace) -> None:
    request = read_request(args)
    from rl_zoo.search.modes import MODES, train

    train(request, tune.given(args), **{name: getattr(args, name) for name in MODES})
