"""`rl-zoo check`."""

import argparse

from rl_zoo.cli.flags.training import read_request
from rl_zoo.cli.parsing import Parser, add_assignments, add_options, add_value
from rl_zoo.core.errors import ConfigError


def add_arguments(parser: Parser) -> None:
    parser.add_argument("named", nargs="?", metavar="ENV", help="the env, as for --env")
    add_options(parser, ["env", "gym_packages"])
    add_value(parser, "-conf --conf-file", "FILE", "a config, whose arguments, wrappers and scaling then count")
    add_assignments(parser, "-params --hyperparams", "override the config's settings")
    add_assignments(parser, "--env-kwargs", "arguments of the env")
    parser.set_defaults(n_timesteps=None)


def run(args: argparse.Namespace) -> int:
    if args.named and args.env:
        raise ConfigError("Name one env, not two.")
    args.env = args.named or args.env
    request = read_request(args)
    from rl_zoo.checking.check import check

    checkup = check(request)
    print(checkup)
    return 0 if checkup.ok else 1
