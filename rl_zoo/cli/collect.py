"""`rl-zoo collect`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.agent import add_agent_flags, add_play_flags, open_agent
from rl_zoo.cli.flags.training import read_request
from rl_zoo.cli.parsing import Parser, add_switch, add_value
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import MAX_COUNT, integer, number
from rl_zoo.core.console import command, note
from rl_zoo.core.errors import ConfigError, errors_at

_KEYBOARD_FLAGS = {"keys": "--keys", "fps": "--fps"}


def add_arguments(parser: Parser) -> None:
    add_value(parser, "-o --output", "DATA", "the dataset's folder; an existing one is added to", required=True)
    add_value(parser, "--episodes", "N", "episodes to record", integer(1, MAX_COUNT), default=10)
    add_agent_flags(parser)
    add_play_flags(parser)
    group = parser.add_argument_group("recording a rule, or yourself")
    add_value(group, "--teacher --rule", "RULE", "a rule plays, such as rules.py:pd (default: the teacher of -conf)")
    add_switch(group, "--keyboard", "you play, in the env of RUN, --env or -conf")
    group.add_argument("--keys", nargs="+", metavar="KEY:ACTION", help="such as left:0 right:2 up+space:3 none:1")
    add_value(group, "--fps", "FPS", "steps a second (default: the env's own)", number(0, above=True))
    add_value(group, "-conf --conf-file", "FILE", "a training config, for the env and its wrappers")
    parser.set_defaults(n_timesteps=None)


def _config_with_no_model(args: argparse.Namespace) -> RunConfig:
    if args.which is not None or args.deterministic is not None or (args.keyboard and args.n_envs > 1):
        raise ConfigError(
            "--keyboard plays one env with no model. Remove --n-envs and the flags that are about one."
            if args.keyboard
            else "A rule has no model. Remove the flags that are about one."
        )
    if args.run or args.folder or args.exp_id:
        if args.conf_file or args.hyperparams:
            raise ConfigError("The run already says what the env is. Remove -conf and -params, or the run.")
        return open_agent(args).config
    if not args.env and not args.conf_file:
        raise ConfigError(
            f"{'--keyboard' if args.keyboard else '--teacher'} needs an env to play. Add --env, -conf or a run folder."
        )
    from rl_zoo.datasets.types import ENV_KEYS, VIEW_KEYS
    from rl_zoo.experiment.resolution.resolve import resolve

    request, known = read_request(args), ENV_KEYS + VIEW_KEYS
    for key, _, place in request.overrides:
        if key.partition(".")[0] not in known:
            raise ConfigError(f"{place}: a recording has no use for '{key}'. It takes: {', '.join(known)}.")
    return resolve(request.without_defaults(), say=lambda _: None)


def run(args: argparse.Namespace) -> None:
    for name, flag in _KEYBOARD_FLAGS.items():
        if getattr(args, name) is not None and not args.keyboard:
            raise ConfigError(f"{flag} is for playing yourself. Add --keyboard, or remove it.")
    from rl_zoo.datasets.folder import FolderDataset
    from rl_zoo.deploy.collect import Recording, collect_from_agent, collect_from_person, collect_from_rule
    from rl_zoo.games.controls import bindings

    recording = Recording(Path(args.output).expanduser(), args.episodes, args.seed, args.verbose > 0)
    if args.keyboard and args.teacher:
        raise ConfigError("Either you play, or a rule does. Remove --keyboard or --teacher.")
    if args.keyboard:
        with errors_at("--keys"):
            keys = args.keys and bindings(args.keys)
        collect_from_person(_config_with_no_model(args), recording, keys, args.fps)
    elif args.teacher or args.conf_file:
        config = _config_with_no_model(args).with_overrides(
            [("teacher", args.teacher, "--teacher")] * bool(args.teacher)
        )
        if not config.hyperparams.get("teacher"):
            raise ConfigError("-conf is for recording a rule, or yourself. Add --teacher or --keyboard, or remove it.")
        collect_from_rule(config, recording, args.n_envs)
    else:
        collect_from_agent(open_agent(args), recording, args.n_envs, args.deterministic)
    if recording.verbose:
        dataset = FolderDataset(recording.path)
        print(f"{dataset.path}: {dataset}")
        if dataset.episodes:
            note(f"  Learn from it: {command('clone', dataset.path)}")
