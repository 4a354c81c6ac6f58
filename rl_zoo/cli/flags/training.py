"""The flags that describe a run and where it runs, which train, tune, sweep and evolve share."""

import argparse
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from rl_zoo.cli.parsing import Parser, add_assignments, add_count, add_options, add_value, given_options
from rl_zoo.config.run_config import OPTIONS
from rl_zoo.search.options import job_count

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
            add_count(group, "-n --n-timesteps", "the budget in steps, such as 1e5 or 100k", low=-1)
            add_value(
                group, "-conf --conf-file", "FILE", "a YAML, JSON or Python config, in place of the tuned settings"
            )
            add_assignments(
                group, "-params --hyperparams", "override settings: learning_rate:1e-3 policy_kwargs.net_arch:[32]"
            )
            add_assignments(group, "--env-kwargs", "arguments of the env, merged into the config's env_kwargs")


def read_request(args: argparse.Namespace, leave_out: Collection[str] = ()) -> "Request":
    from rl_zoo.experiment.resolution.resolve import Request

    request = Request(given_options(args, leave_out), conf=args.conf_file)
    request = request.with_settings(args.hyperparams or {}, "-params")
    if args.env_kwargs:
        request = request.with_settings({"env_kwargs": args.env_kwargs}, "--env-kwargs")
    if args.n_timesteps not in (None, -1):
        request = request.with_settings({"n_timesteps": args.n_timesteps}, "-n")
    return request


def add_job_flags(group: Any) -> None:
    help = "runs at once, each in a process; -1 is one per core (default: 1, or all that the Dask workers take)"
    add_value(group, "--n-jobs", "N", help, job_count)
    add_value(group, "--scheduler", "ADDRESS", "run on the workers of this Dask scheduler")
