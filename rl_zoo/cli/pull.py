"""`rl-zoo pull`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.hub import add_repo_flags, open_repo
from rl_zoo.cli.parsing import Parser, add_count, add_switch, add_value, algorithm
from rl_zoo.core.console import command, note


def add_arguments(parser: Parser) -> None:
    add_value(parser, "--algo", "ALGO", "the agent's algorithm", algorithm, required=True)
    add_value(parser, "--env", "ENV", "the agent's env", required=True)
    add_value(parser, "-f --folder --log-folder", "FOLDER", "where the run folder goes", default="logs")
    add_count(parser, "--exp-id", "the run's number; 0 is the next free one, -1 a folder with none", low=-1, default=0)
    add_switch(parser, "--force", "replace the run of that number")
    add_switch(parser, "--trust", "accept an agent whose settings name code outside the known libraries")
    add_count(parser, "--verbose", "0 is quiet", low=0, default=1)
    add_repo_flags(parser, "sb3")


def run(args: argparse.Namespace) -> None:
    repo = open_repo(args, args.algo, args.env)
    from rl_zoo.deploy.hub.pull import pull

    folder = Path(args.folder).expanduser()
    path = pull(repo, args.algo, args.env, folder, number=args.exp_id, force=args.force, trust=args.trust)
    if args.verbose:
        print(f"Saved {repo.id} as {path}")
        note(f"  Watch it: {command('enjoy', path)}")
