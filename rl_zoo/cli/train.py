"""`rl-zoo train`."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from rl_zoo.cli.parsing import Parser
from rl_zoo.cli.training_flags import add_training_flags, read_request
from rl_zoo.core.config import RunConfig
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.yaml_io import dump_yaml

if TYPE_CHECKING:
    from rl_zoo.experiment.resolve import Request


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


def _dry_run(request: "Request") -> None:
    from rl_zoo.envs.registry import stdout_to_stderr
    from rl_zoo.experiment.manager import ExperimentManager
    from rl_zoo.experiment.resolve import resolve

    with stdout_to_stderr():
        requested = resolve(request)
        config, engine = ExperimentManager(requested).dry_run()
    config = dataclasses.replace(config, seed=requested.seed, trained_agent="", trust=False)
    defaults = RunConfig().to_dict()
    options = {
        name: value for name, value in config.to_dict().items() if name in config.options() and value != defaults[name]
    }
    options.pop("env", None)
    print(f"# engine: {engine}")
    print(dump_yaml({config.env: {"algo": config.algo, **options, **config.section()}}), end="")


def run(args: argparse.Namespace) -> None:
    if args.dry_run and args.resume not in (None, "auto"):
        raise ConfigError("--dry-run checks a new run. A run's settings are in its run.json.")
    request = read_request(args)
    if args.dry_run:
        return _dry_run(request)
    from rl_zoo.experiment.launch import launch

    launch(request, args.resume)
