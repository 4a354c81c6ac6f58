"""`rl-zoo train`."""

import argparse
from typing import TYPE_CHECKING

from rl_zoo.cli import tune
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.cli.training_flags import add_training_flags, read_request
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.values import integer

if TYPE_CHECKING:
    from rl_zoo.experiment.resolve import Request


def _trial_id(text: str) -> int | str:
    return "best" if text.strip().lower() == "best" else int(integer(0)(text))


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
        "--trial-id", type=checked(_trial_id), metavar="N|best", help="this trial's; --study-name alone means best"
    )
    group.add_argument("--trial-rank", type=checked(integer(1)), metavar="K", help="those of the K-th best trial")
    parser.add_argument(
        "-optimize", "--optimize-hyperparameters", action="store_true", help="search, as `rl-zoo tune` does"
    )
    tune.add_search_flags(parser)


def _dry_run(request: "Request") -> None:
    from rl_zoo.envs.registry import stdout_to_stderr
    from rl_zoo.experiment.resolve import resolve
    from rl_zoo.search.runs import dry_run

    with stdout_to_stderr():
        config, engine = dry_run(resolve(request))
    print(f"# engine: {engine}")
    print(config.to_yaml(), end="")


def run(args: argparse.Namespace) -> None:
    if args.dry_run and args.resume not in (None, "auto"):
        raise ConfigError("--dry-run checks a new run. A run's settings are in its run.json.")
    picks_trial = args.trial_id is not None or args.trial_rank is not None
    if args.optimize_hyperparameters:
        if picks_trial or args.resume not in (None, "auto"):
            raise ConfigError("-optimize takes no trial or run. The same command goes on with its search by itself.")
        return tune.run(args)
    tune.refuse_search_flags(args)
    request = read_request(args)
    if picks_trial or args.study_name or args.storage:
        from rl_zoo.search.picking import request_from_study

        request = request_from_study(request, args.storage, args.study_name, args.trial_id, args.trial_rank)
    if args.dry_run:
        return _dry_run(request)
    from rl_zoo.search.launch import launch

    launch(request, args.resume)
