"""`rl-zoo tune`, which is also `train -optimize`."""

import argparse
import dataclasses

from rl_zoo.cli.job_flags import add_job_flags
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.cli.training_flags import add_training_flags, read_request
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.values import Reader, choice, integer, text
from rl_zoo.search.options import SearchOptions


def _objective(value: str) -> str:
    aliases = {"success_rate": "success", "reward": "return", "mean_return": "return"}
    return str(choice("return", "success")(aliases.get(value.lower().replace("-", "_"), value)))


_FLAGS: dict[str, tuple[Reader, str, str]] = {
    "search_space": (text, "FILE", "a YAML space that replaces the default one, or extends it"),
    "objective": (_objective, "NAME", "return or success"),
    "n_trials": (integer(1), "N", "trials in this log folder, over all restarts"),
    "max_total_trials": (integer(1), "N", "trials in the study, over all machines; overrides --n-trials"),
    "seeds_per_trial": (integer(1, 1000), "N", "seeds whose mean is a trial's score"),
    "sampler": (choice("random", "tpe", "auto"), "NAME", "random, tpe or auto"),
    "pruner": (choice("halving", "median", "none"), "NAME", "halving, median or none"),
    "n_startup_trials": (integer(0), "N", "random, unpruned trials at the start"),
    "n_evaluations": (integer(1), "N", "evaluations per trial (default: one per 100k steps, and at least 4)"),
    "n_finalists": (integer(0), "N", "best trials to run again on fresh seeds"),
    "finalist_seeds": (integer(1, 1000), "N", "fresh seeds for each finalist"),
    "storage": (
        text,
        "URL",
        "a database URL, an SQLite file or a .log journal (default: a file in the study's folder)",
    ),
    "study_name": (text, "NAME", "the study (default: one named after the settings)"),
    "optimization_log_path": (text, "FOLDER", "keep each trial's run in this folder"),
}


def add_search_flags(parser: Parser) -> None:
    group = parser.add_argument_group("search")
    for name, (reader, metavar, help) in _FLAGS.items():
        default = getattr(SearchOptions(), name)
        help += "" if default is None else f" (default: {default})"
        group.add_argument("--" + name.replace("_", "-"), type=checked(reader), metavar=metavar, help=help)
    group.add_argument("--no-optim-plots", action="store_const", const=True, help="draw no plots")
    add_job_flags(group)


def _given(args: argparse.Namespace) -> dict[str, object]:
    values = {field.name: getattr(args, field.name) for field in dataclasses.fields(SearchOptions)}
    return {name: value for name, value in values.items() if value is not None}


def refuse_search_flags(args: argparse.Namespace) -> None:
    for name in _given(args).keys() - {"storage", "study_name"}:
        raise ConfigError(f"--{name.replace('_', '-')} is for a search. Add -optimize, or leave it out.")


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="check everything, print the space, and write nothing")
    parser.add_argument("-optimize", "--optimize-hyperparameters", action="store_true", help=argparse.SUPPRESS)
    add_search_flags(parser)
    add_training_flags(parser)


def run(args: argparse.Namespace) -> None:
    request = read_request(args)
    from rl_zoo.search.tuning import Search

    search = Search(request, SearchOptions(**_given(args)))  # type: ignore[arg-type]
    if args.dry_run:
        print("\n".join(map(str, search.space)))
    else:
        search.run()
