"""`rl-zoo evolve`."""

import argparse
from typing import TYPE_CHECKING

from rl_zoo.cli.flags.training import add_job_flags, add_training_flags, read_request
from rl_zoo.cli.parsing import Parser, add_value, checked
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import POPULATION_FIELDS
from rl_zoo.core.errors import ConfigError
from rl_zoo.runs.run_dir import RunDir

if TYPE_CHECKING:
    from rl_zoo.experiment.resolution.resolve import Request

_FLAGS = {
    "kind": ("NAME", "pbt, where weak members copy strong ones, or shared-replay (default: pbt)"),
    "size": ("N", "members (default: 4)"),
    "rounds": ("N", "times that the members are tested (default: 10)"),
    "temperature": ("T", "shared-replay: lower lets the best members gather more of the experience (default: 1)"),
}


def add_arguments(parser: Parser) -> None:
    add_value(parser, "--resume", "RUN", "go on with a run (default: the one that this command started, if any)")
    parser.set_defaults(resume="auto")
    parser.add_argument("--dry-run", action="store_true", help="check everything, print what varies, and write nothing")
    group = parser.add_argument_group("population")
    for name, (metavar, help) in _FLAGS.items():
        group.add_argument(f"--{name}", type=checked(POPULATION_FIELDS[name]), metavar=metavar, help=help)
    group.add_argument("--search-space", metavar="FILE", help="pbt: the settings that vary, in the format of tune")
    add_job_flags(group)
    add_training_flags(parser)


def _with_population(request: "Request", args: argparse.Namespace) -> tuple["Request", RunConfig]:
    """The request with the population's flags in it, and the config that it leads to."""
    from rl_zoo.experiment.loading.trust import admit_run
    from rl_zoo.experiment.resolution.resolve import resolve, silent
    from rl_zoo.population.mutation import mutation_space
    from rl_zoo.search.space import read_space_file

    def settled(request: "Request") -> RunConfig:
        if args.resume == "auto":
            return resolve(request, silent)
        return admit_run(RunDir.open(args.resume), request, silent)

    for name in _FLAGS:
        if getattr(args, name) is not None:
            request = request.with_settings({f"population.{name}": getattr(args, name)}, f"--{name}")
    if not settled(request).hyperparams.get("population"):
        request = request.with_settings({"population.kind": "pbt"}, "evolve")
    if args.search_space:
        document = read_space_file(args.search_space)
        # Here a fault can still be given its line.
        mutation_space(settled(request), document, ())
        request = request.with_settings({"population.space": document.data}, args.search_space)
    return request, settled(request)


def run(args: argparse.Namespace) -> None:
    if args.dry_run and args.resume != "auto":
        raise ConfigError("--dry-run checks a new run. A run's settings are in its run.json.")
    request, config = _with_population(read_request(args), args)
    from rl_zoo.experiment.launch import launch, manager_for
    from rl_zoo.experiment.resolution.population import population_of
    from rl_zoo.population.evolution import Evolution

    population = population_of(config)
    is_pbt = population is not None and population.kind == "pbt"
    if not is_pbt and (args.scheduler or (args.n_jobs or 1) > 1):
        raise ConfigError("Members that share a replay buffer live in one process. Leave out --n-jobs and --scheduler.")
    if not args.dry_run:
        spread = {"n_jobs": args.n_jobs, "scheduler": args.scheduler} if is_pbt else {}
        launch(request, args.resume, **spread)
        return
    manager_for(config).dry_run()
    varied = Evolution(config).space if is_pbt else ["Only first weights and batches vary."]
    print("\n".join(map(str, varied)))
