"""The flags that choose a trained agent, which enjoy, record-video, evaluate and export share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_zoo.cli.parsing import Assignments, Parser, add_options, algorithm, checked
from rl_zoo.config.values import integer
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, ZooError, did_you_mean
from rl_zoo.runs.finding import latest_run

if TYPE_CHECKING:
    from rl_zoo.experiment.agent import Agent


def add_agent_flags(parser: Parser) -> None:
    group = parser.add_argument_group("which agent")
    group.add_argument(
        "run", nargs="?", metavar="RUN", help="a run folder or a model zip (default: the latest run that has a model)"
    )
    group.add_argument("--algo", type=algorithm, help="look for a run of this algorithm")
    group.add_argument("--env", help="look for a run on this env; with RUN, play in this env instead")
    group.add_argument(
        "-f", "--folder", "--log-folder", help="look in this folder (default: logs, then rl-trained-agents)"
    )
    group.add_argument(
        "--exp-id",
        type=checked(integer(-1)),
        default=0,
        metavar="N",
        help="the run's number; 0 is the latest, -1 a folder with none",
    )
    which = group.add_mutually_exclusive_group()
    which.add_argument("--load-best", dest="which", action="store_const", const="best", help="the best model")
    which.add_argument(
        "--load-checkpoint", dest="which", type=checked(integer(0)), metavar="STEP", help="the checkpoint of this step"
    )
    which.add_argument(
        "--load-last-checkpoint",
        dest="which",
        action="store_const",
        const="last-checkpoint",
        help="the last checkpoint",
    )
    group.add_argument("--env-kwargs", action=Assignments, help="arguments of the env, merged into the run's own")
    group.add_argument(
        "--trust", action="store_true", help="allow pickled code to run, where a model can't be read without it"
    )
    group.add_argument(
        "--custom-objects", action="store_true", help="accepted for old scripts: pickled schedules are never loaded"
    )
    add_options(group, ["gym_packages", "device", "num_threads", "max_episode_steps"])


def add_play_flags(parser: Parser) -> None:
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument(
        "--deterministic",
        action="store_const",
        const=True,
        help="the likeliest action (default, except on Atari and MiniGrid)",
    )
    actions.add_argument("--stochastic", dest="deterministic", action="store_const", const=False, help="sample actions")
    parser.add_argument("--seed", type=checked(integer(0, 2**32 - 1)), default=0, help="the random seed (default: 0)")
    parser.add_argument(
        "--n-envs", type=checked(integer(1)), default=1, metavar="N", help="envs played at once (default: 1)"
    )
    parser.add_argument("--verbose", type=checked(integer(0)), default=1, metavar="N", help="0 is quiet")


def add_length_flags(parser: Parser, verb: str) -> None:
    length = parser.add_mutually_exclusive_group()
    count: dict[str, Any] = {"type": checked(integer(1)), "metavar": "N"}
    length.add_argument("-n", "--n-timesteps", default=1000, help=f"steps to {verb} (default: 1000)", **count)
    length.add_argument("--episodes", help=f"{verb} this many whole episodes instead", **count)


def find_run(args: argparse.Namespace) -> Path:
    if args.run is None:
        try:
            return latest_run(args.folder, args.algo, args.env, args.exp_id).path
        except ZooError as error:
            from rl_zoo.algos.table import ALGORITHMS

            if args.algo in (None, *ALGORITHMS):
                raise
            raise ConfigError(f"'{args.algo}' is not built in.{did_you_mean(args.algo, ALGORITHMS)} {error}") from None
    if args.folder or args.exp_id:
        raise ConfigError(f"{args.run} is already one run. Leave out -f and --exp-id.")
    return Path(args.run)


def open_agent(args: argparse.Namespace, path: Path | None = None) -> "Agent":
    path = path or find_run(args)
    import torch

    from rl_zoo.experiment.agent import Agent

    torch.set_num_threads(max(args.num_threads or 1, 1))
    # Where --env picked the run, the run's own name for it stands, unless it says where the env now lives.
    env = args.env if args.run or ":" in (args.env or "") else None
    agent = Agent(
        path,
        args.which,
        env=env,
        env_kwargs=args.env_kwargs,
        gym_packages=args.gym_packages or (),
        device=args.device or "auto",
        trust=args.trust,
        max_episode_steps=args.max_episode_steps,
    )
    if args.algo not in (None, agent.config.algo):
        raise ConfigError(f"{path} was trained with {agent.config.algo}, not {args.algo}. Leave out --algo.")
    if getattr(args, "verbose", 1):
        note(f"Loading {agent.path}")
    return agent
