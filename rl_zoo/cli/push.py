"""`rl-zoo push`."""

import argparse

from rl_zoo.cli.flags.agent import add_agent_flags, add_play_flags, open_agent
from rl_zoo.cli.flags.hub import add_repo_flags, open_repo
from rl_zoo.cli.parsing import Parser, add_switch, add_value
from rl_zoo.config.values import MAX_COUNT, integer
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_play_flags(parser)
    add_value(parser, "-n --n-timesteps", "N", "steps of the video", integer(1, MAX_COUNT), default=1000)
    add_switch(parser, "--no-render", "record no video")
    add_value(parser, "-m --commit-message", "TEXT", "the commit's message", default="Initial commit")
    add_switch(parser, "--public", "let anyone read a new repo, which is otherwise private")
    add_repo_flags(parser, None)


def run(args: argparse.Namespace) -> None:
    # Publishing can't be undone, so the latest run is not taken for granted.
    if args.run is None and not (args.algo and args.env):
        raise ConfigError("Say which agent to publish: give its run folder or zip, or both --algo and --env.")
    if not args.commit_message.strip():
        raise ConfigError("-m: the message is empty. Write one, or leave the flag out.")
    agent = open_agent(args)
    repo = open_repo(args, agent.config.algo, agent.config.env)
    repo.check_token()
    from rl_zoo.deploy.hub.push import push
    from rl_zoo.deploy.play import Playback

    playback = Playback(args.n_timesteps, None, args.n_envs, args.seed, args.deterministic)
    video = not args.no_render
    result, is_private = push(agent, repo, playback, args.commit_message, with_video=video, public=args.public)
    if args.public and is_private:
        note(f"{repo.id} already existed, and stays private. To publish it, change its settings at {repo.url}")
    if args.verbose:
        print(f"Mean {result}\nPushed to the {'private' if is_private else 'public'} repo {repo.url}")
