"""The flags that choose a trained agent, which the commands that play one share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from rl_zoo.cli.parsing import (
    Parser,
    add_assignments,
    add_constant,
    add_count,
    add_options,
    add_switch,
    add_value,
    algorithm,
    checked,
)
from rl_zoo.config.values import MAX_COUNT, integer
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
    group.add_argument("--env", help="look for a run on this env; with RUN, the env to play in")
    add_value(group, "-f --folder --log-folder", None, "look in this folder (default: logs, then rl-trained-agents)")
    add_count(group, "--exp-id", "the run's number; 0 is the latest, -1 a folder with none", low=-1, default=0)
    which = group.add_mutually_exclusive_group()
    add_constant(which, "--load-best", "which", "best", "the best model")
    add_value(which, "--load-checkpoint", "STEP", "the checkpoint of this step", integer(0), dest="which")
    add_constant(which, "--load-last-checkpoint", "which", "last-checkpoint", "the last checkpoint")
    add_assignments(group, "--env-kwargs", "arguments of the env, merged into the run's own")
    add_assignments(group, "-params --hyperparams", "with no run folder: such as env_wrapper:NAME or frame_stack:4")
    add_switch(group, "--trust", "let the code and pickles of someone else's run or zip run; needed once")
    add_switch(group, "--custom-objects", "accepted for old scripts: pickled schedules are never loaded")
    add_options(group, ["gym_packages", "device", "num_threads", "max_episode_steps"])


def add_play_flags(parser: Parser) -> None:
    actions = parser.add_mutually_exclusive_group()
    likeliest = "the likeliest action (default, except on Atari and MiniGrid)"
    add_constant(actions, "--deterministic", "deterministic", True, likeliest)
    add_constant(actions, "--stochastic", "deterministic", False, "sample actions")
    seed = "the random seed (default: 0; for evaluate, that of the common episodes)"
    add_value(parser, "--seed", "SEED", seed, integer(0, 2**32 - 1), default=0)
    add_value(parser, "--n-envs", "N", "envs played at once", integer(1, 2**16), default=1)
    parser.add_argument("--verbose", type=checked(integer(0)), default=1, metavar="N", help="0 is quiet")


def add_length_flags(parser: Parser, verb: str, most_steps: int = 2**62) -> None:
    length = parser.add_mutually_exclusive_group()
    add_value(length, "-n --n-timesteps", "N", f"steps to {verb}", integer(1, most_steps), default=1000)
    add_value(length, "--episodes", "N", f"{verb} this many whole episodes instead", integer(1, MAX_COUNT))


def find_run(args: argparse.Namespace) -> Path:
    # A run goes by the algorithm that `--algo auto` chose.
    args.algo = None if str(args.algo).lower() == "auto" else args.algo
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
    from rl_zoo.experiment.resolution.versions import RetiredEnv

    torch.set_num_threads(max(args.num_threads or 1, 1))
    # Where --env picked the run, the run's own name for it stands, unless it says where the env now lives.
    env = args.env if args.run or ":" in (args.env or "") else None
    try:
        agent = Agent(
            path,
            args.which,
            env=env,
            env_kwargs=args.env_kwargs,
            gym_packages=args.gym_packages or (),
            device=args.device or "auto",
            trust=args.trust,
            max_episode_steps=args.max_episode_steps,
            hyperparams=args.hyperparams,
        )
    except RetiredEnv as error:
        if args.run is None:
            error.add_note(f"With that flag, name the run by its path, in place of -f and --exp-id: {path}")
        raise
    if args.algo not in (None, agent.config.algo):
        raise ConfigError(f"{path} was trained with {agent.config.algo}, not {args.algo}. Leave out --algo.")
    if getattr(args, "verbose", 1):
        note(f"Loading {agent.path}")
    return agent
