"""`rl-zoo evaluate`."""

import argparse
import json

from rl_zoo.cli.agent_flags import add_agent_flags, add_play_flags, open_agent
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.core.values import integer


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_play_flags(parser)
    parser.add_argument(
        "--episodes", type=checked(integer(1)), default=10, metavar="N", help="episodes to play (default: 10)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(args: argparse.Namespace) -> None:
    agent = open_agent(args)
    from rl_zoo.envs.registry import stdout_to_stderr

    with stdout_to_stderr():
        result = agent.evaluate(args.episodes, seed=args.seed, deterministic=args.deterministic, n_envs=args.n_envs)
    print(json.dumps(result.to_dict()) if args.json else f"Mean {result}")
