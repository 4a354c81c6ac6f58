"""`rl-zoo enjoy`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.agent import add_agent_flags, add_length_flags, add_play_flags, open_agent
from rl_zoo.cli.parsing import Parser
from rl_zoo.core.errors import ConfigError


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_play_flags(parser)
    add_length_flags(parser, "play")
    parser.add_argument("--no-render", action="store_true", help="open no window")
    parser.add_argument(
        "--print-steps", action="store_true", help="print each step's action, reward and value estimate"
    )
    parser.add_argument("--norm-reward", action="store_true", help="report rewards as training normalised them")
    parser.add_argument("--reward-log", metavar="FOLDER", help="write the episodes to monitor files in this folder")
    parser.add_argument("-P", "--progress", action="store_true", help="show a progress bar")
    parser.add_argument("--play", action="store_true", help="play a two-player game against the agent, in the terminal")


def run(args: argparse.Namespace) -> None:
    if args.play and (args.n_envs > 1 or args.print_steps or args.norm_reward or args.reward_log or args.progress):
        raise ConfigError("--play takes none of --n-envs, --print-steps, --norm-reward, --reward-log and --progress.")
    agent = open_agent(args)
    if args.play:
        from rl_zoo.deploy.versus import play_against

        return play_against(agent, args.episodes, args.seed, args.deterministic)
    from rl_zoo.deploy.play import Show, enjoy

    show = Show(
        window=not args.no_render,
        episodes=args.verbose > 0,
        steps=args.print_steps,
        progress=args.progress,
        normalized_rewards=args.norm_reward,
    )
    enjoy(
        agent,
        show,
        steps=None if args.episodes else args.n_timesteps,
        episodes=args.episodes,
        n_envs=args.n_envs,
        seed=args.seed,
        deterministic=args.deterministic,
        monitor_dir=Path(args.reward_log) if args.reward_log else None,
    )
