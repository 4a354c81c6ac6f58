"""The flags that describe a run, which train, tune and sweep share."""

import argparse
from collections.abc import Collection
from typing import TYPE_CHECKING

from rl_zoo.cli.parsing import Assignments, Parser, add_options, checked, given_options
from rl_zoo.config.run_config import OPTIONS
from rl_zoo.config.values import integer

if TYPE_CHECKING:
    from rl_zoo.experiment.resolution.resolve import Request

# The first option of each group, in the order of RunConfig's fields.
_GROUPS = {
    "algo": "what to train",
    "engine": "hardware",
    "eval_freq": "evaluation",
    "stop_reward": "stopping early",
    "log_folder": "saving",
    "verbose": "logging",
}


def add_training_flags(parser: Parser, leave_out: Collection[str] = ()) -> None:
    for name in OPTIONS:
        if name in _GROUPS:
            group = parser.add_argument_group(_GROUPS[name])
        if name not in leave_out:
            add_options(group, [name])
        if name == "env":
            group.add_argument(
                "-n",
                "--n-timesteps",
                type=checked(integer(-1)),
                metavar="N",
                help="the budget in steps, such as 1e5 or 100k",
            )
            group.add_argument(
                "-conf",
                "--conf-file",
                metavar="FILE",
                help="a YAML, JSON or Python config, in place of the tuned settings",
            )
            group.add_argument(
                "-params",
                "--hyperparams",
                action=Assignments,
                help="override settings: learning_rate:1e-3 policy_kwargs.net_arch:[32]",
            )
            group.add_argument(
                "--env-kwargs", action=Assignments, help="arguments of the env, merged into the config's env_kwargs"
            )


def read_request(args: argparse.Namespace, leave_out: Collection[str] = ()) -> "Request":
    from rl_zoo.experiment.resolution.resolve import Request

    request = Request(given_options(args, leave_out), conf=args.conf_file).with_settings(
        args.hyperparams or {}, "-params"
    )
    if args.env_kwargs:
        request = request.with_settings({"env_kwargs": args.env_kwargs}, "--env-kwargs")
    if args.n_timesteps not in (None, -1):
        request = request.with_settings({"n_timesteps": args.n_timesteps}, "-n")
    return request
