"""`rl-zoo enjoy`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.agent import add_agent_flags, add_length_flags, add_play_flags, open_agent
from rl_zoo.cli.parsing import Parser, add_switch, add_value
from rl_zoo.core.errors import ConfigError


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_play_flags(parser)
    add_length_flags(parser, "play")
    add_switch(parser, "--no-render", "open no window")
    add_switch(parser, "--print-steps", "print each step's action, reward and value estimate")
    add_switch(parser, "--norm-reward", "report rewards as training normalised them")
    add_value(parser, "--reward-log", "FOLDER", "write the episodes to monitor files in this folder")
    add_switch(parser, "-P --progress", "show a progress bar")
    add_switch(parser, "--play", "play a two-player game against the agent, in the terminal")


def run(args: argparse.Namespace) -> None:
    if args.play and (args.n_envs > 1 or args.print_steps or args.norm_reward or args.reward_log or args.progress):
        raise ConfigError("--play takes none of --n-envs, --print-steps, --norm-reward, --reward-log and --progress.")
    agent = open_agent(args)

    from rl_zoo.deploy.play import Playback, Show, enjoy
    from rl_zoo.deploy.versus import play_against

    if args.play:
        return play_against(agent, args.episodes, args.seed, args.deterministic)
    show = Show(
        window=not args.no_render,
        episodes=args.verbose > 0,
        steps=args.print_steps,
        progress=args.progress,
        normalized_rewards=args.norm_reward,
    )
    steps = None if args.episodes else args.n_timesteps
    playback = Playback(steps, args.episodes, args.n_envs, args.seed, args.deterministic)
    enjoy(agent, playback, show, Path(args.reward_log) if args.reward_log else None)
