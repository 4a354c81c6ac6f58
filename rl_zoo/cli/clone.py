"""`rl-zoo clone`."""

import argparse
import json

from rl_zoo.cli.parsing import (
    Parser,
    add_assignments,
    add_count,
    add_options,
    add_switch,
    add_value,
)
from rl_zoo.config.values import Reader, choice, integer, number
from rl_zoo.core.errors import ConfigError
from rl_zoo.datasets.settings import OfflineSettings, shares

_SETTINGS: dict[str, tuple[Reader, str, str]] = {
    "method": (choice("bc", "cql"), "bc|cql", "behaviour cloning, or conservative Q-learning"),
    "epochs": (integer(1), "N", "the most passes over the training split, each of at least 200 updates"),
    "patience": (integer(1), "N", "with bc, stop after N epochs with no better dev loss"),
    "batch_size": (integer(1), "N", "steps in each update"),
    "learning_rate": (number(0, above=True), "RATE", "Adam's rate"),
    "penalty": (number(0), "WEIGHT", "with cql, how closely to keep to the recorded actions"),
    "split": (shares, "A/B/C", "the percentages of episodes for train, dev and test"),
    "split_seed": (integer(0, 2**32 - 1), "N", "the seed of the split, which --seed does not change"),
}
_ONLY_FOR = {"patience": "bc", "penalty": "cql"}
_TAUGHT_STEPS = 20_000
_RUN_OPTIONS = (
    "log_folder", "label", "seed", "gym_packages", "device", "num_threads", "eval_episodes", "max_episode_steps",
    "max_updates", "max_time", "tensorboard_log", "trust",
)  # fmt: skip


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "data", metavar="DATA", nargs="?", help="a folder from `collect`, or a Minari dataset's folder or id"
    )
    group = parser.add_argument_group("asking a teacher about the states that the student reaches")
    add_value(group, "--teacher", "TEACHER", "a run, or a rule such as rules.py:pd")
    add_value(group, "-n --n-timesteps", "N", f"steps in the env (default: {_TAUGHT_STEPS:,})", integer(1))
    group = parser.add_argument_group("learning")
    for name, (reader, metavar, text) in _SETTINGS.items():
        default = getattr(OfflineSettings, name)
        shown = "/".join(map(str, default)) if isinstance(default, tuple) else default
        add_value(group, "--" + name.replace("_", "-"), metavar, f"{text} (default: {shown})", reader)
    group = parser.add_argument_group("the run")
    group.add_argument("--algo", help="whose network to train (default: ppo; with cql, dqn or sac)")
    group.add_argument("--env", help="the env, if it is not where the dataset says")
    add_value(group, "-conf --conf-file", "FILE", "a training config, for the network and the env")
    add_assignments(group, "-params --hyperparams", "such as policy_kwargs.net_arch:[32] or normalize:true")
    add_assignments(group, "--env-kwargs", "arguments of the env, merged into the dataset's")
    how_often = "play in the env every N updates; 0, the default, only at the end; negative never"
    add_value(group, "--eval-freq", "N", how_often, integer())
    add_options(group, _RUN_OPTIONS)
    add_count(group, "--verbose", "0 prints only the results", low=0)
    add_switch(group, "--json", "print the results as one JSON object")


def _settings(args: argparse.Namespace) -> OfflineSettings:
    given = {name: getattr(args, name) for name in _SETTINGS if getattr(args, name) is not None}
    settings = OfflineSettings(**given)
    for name, method in _ONLY_FOR.items():
        if name in given and settings.method != method:
            raise ConfigError(f"--{name} is a setting of --method {method}, not of {settings.method}.")
    if "patience" in given and not settings.split[1]:
        raise ConfigError("--patience watches the dev split, and --split gives it no episodes.")
    return settings


def _clone_teacher(args: argparse.Namespace) -> None:
    for name in [name for name in (*_SETTINGS, "max_updates") if getattr(args, name, None) is not None]:
        raise ConfigError(f"--{name.replace('_', '-')} is for learning from a dataset alone. With --teacher, give -n.")
    from rl_zoo.cli.flags.training import read_request
    from rl_zoo.offline.taught import clone_teacher

    folder = clone_teacher(read_request(args), args.teacher, args.data, args.n_timesteps or _TAUGHT_STEPS)
    evaluation = folder.record()["evaluation"]
    if args.json:
        print(json.dumps({"run": str(folder.path), "evaluation": evaluation}))
    elif evaluation:
        print(f"Mean return {evaluation['mean_return']:.2f} over {evaluation['episodes']} episodes")


def run(args: argparse.Namespace) -> None:
    if args.teacher:
        return _clone_teacher(args)
    if not args.data or args.n_timesteps:
        raise ConfigError("-n goes with --teacher. Use --epochs." if args.data else "Give a dataset, or --teacher.")
    settings = _settings(args)
    from rl_zoo.cli.flags.training import read_request
    from rl_zoo.datasets.agreement import agreement_text, confusion_text
    from rl_zoo.datasets.opening import open_dataset
    from rl_zoo.envs.registry import stdout_to_stderr
    from rl_zoo.offline.config import offline_config
    from rl_zoo.offline.manager import train_offline

    with stdout_to_stderr():
        dataset = open_dataset(args.data)
        folder = train_offline(offline_config(dataset, read_request(args), settings), dataset, settings)
    record = folder.record()
    test, evaluation = record["offline"].get("test"), record["evaluation"]
    if args.json:
        print(json.dumps({"run": str(folder.path), **record["offline"], "evaluation": evaluation}))
        return
    if test:
        print(f"Test: {agreement_text(test)} on {test['steps']:,} steps")
        if "confusion" in test:
            print(confusion_text(test["confusion"]))
    if evaluation:
        recorded = "" if dataset.mean_return is None else f"; the dataset's mean is {dataset.mean_return:.2f}"
        print(f"Mean return {evaluation['mean_return']:.2f} over {evaluation['episodes']} episodes{recorded}")
