"""`rl-zoo sweep`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.training import add_job_flags, add_training_flags, read_request
from rl_zoo.cli.parsing import Parser, add_list, add_switch, add_value
from rl_zoo.config.run_config import read_option
from rl_zoo.config.values import seeds
from rl_zoo.config.yaml_io import Document, read_yaml
from rl_zoo.core.errors import ConfigError, errors_at

_AXES = ("algo", "env", "seed")


def add_arguments(parser: Parser) -> None:
    parser.add_argument("file", nargs="?", metavar="GRID", help="a YAML grid with named variants")
    add_value(parser, "--grid", "GRID", "the same, as a flag")
    add_list(parser, "--algo --algos", "ALGO", "algorithms", default=[])
    add_list(parser, "--env --envs", "ENV", "envs", default=[])
    add_list(parser, "--seed --seeds", "SEED", "seeds, such as 0-9 or 1,5,7 (default: 0-4)", default=[])
    add_switch(parser, "--dry-run", "check the settings, list the runs, and write nothing")
    parser.add_argument("--resume", choices=["auto"], help="accepted as train's flag: a sweep always resumes")
    add_switch(parser, "--ignore-changes", "count earlier runs even if your code or data has changed since")
    add_job_flags(parser)
    add_training_flags(parser, leave_out=_AXES)


def run(args: argparse.Namespace) -> None:
    if args.file and args.grid:
        raise ConfigError("Give one grid file, not two.")
    given = {
        axis: [read_option(axis, name, f"--{axis}") for word in getattr(args, axis) for name in word.split(",") if name]
        for axis in ("algo", "env")
    }
    with errors_at("--seeds"):
        given["seed"] = list(seeds(args.seed))
    request = read_request(args, leave_out=_AXES)
    from rl_zoo.search.grid import plan_sweep
    from rl_zoo.search.sweep import run_sweep

    file = args.file or args.grid
    configs = plan_sweep(request, read_yaml(Path(file).expanduser()) if file else Document("", {}), given)
    if args.dry_run:
        print("\n".join(config.title for config in configs))
    else:
        run_sweep(configs, args.n_jobs, args.scheduler, args.ignore_changes)
