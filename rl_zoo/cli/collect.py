"""`rl-zoo collect`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from rl_zoo.cli.flags.agent import add_agent_flags, add_play_flags, open_agent
from rl_zoo.cli.flags.training import read_request
from rl_zoo.cli.parsing import Assignments, Parser, checked
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import integer, number
from rl_zoo.core.console import command, note
from rl_zoo.core.errors import BadValue, ConfigError

if TYPE_CHECKING:
    from rl_zoo.deploy.collect import Recording

_KEYBOARD_FLAGS = {"keys": "--keys", "fps": "--fps", "conf_file": "-conf", "hyperparams": "-params"}


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="DATA", help="the dataset's folder; an existing one is added to"
    )
    parser.add_argument(
        "--episodes", type=checked(integer(1)), default=10, metavar="N", help="episodes to record (default: 10)"
    )
    add_agent_flags(parser)
    add_play_flags(parser)
    group = parser.add_argument_group("playing yourself")
    group.add_argument("--keyboard", action="store_true", help="you play, in the env of RUN, --env or -conf")
    group.add_argument("--keys", nargs="+", metavar="KEY:ACTION", help="such as left:0 right:2 up+space:3 none:1")
    group.add_argument("--fps", type=checked(number(0, above=True)), help="steps a second (default: the env's own)")
    group.add_argument("-conf", "--conf-file", metavar="FILE", help="a training config, for the env and its wrappers")
    group.add_argument("-params", "--hyperparams", action=Assignments, help="such as env_wrapper:NAME or frame_stack:4")
    parser.set_defaults(n_timesteps=None)


def _keyboard_config(args: argparse.Namespace) -> RunConfig:
    if args.which is not None or args.deterministic is not None or args.n_envs > 1:
        raise ConfigError("--keyboard plays one env with no model. Remove --n-envs and the flags that are about one.")
    if args.run or args.folder or args.exp_id:
        if args.conf_file or args.hyperparams:
            raise ConfigError("The run already says what the env is. Remove -conf and -params, or the run.")
        return open_agent(args).config
    if not args.env and not args.conf_file:
        raise ConfigError("--keyboard needs an env to play. Add --env, -conf or a run folder.")
    from rl_zoo.datasets.types import ENV_KEYS, VIEW_KEYS
    from rl_zoo.experiment.resolution.resolve import resolve

    request = read_request(args)
    for key, _, place in request.overrides:
        if key.partition(".")[0] not in ENV_KEYS + VIEW_KEYS:
            raise ConfigError(
                f"{place}: a recording has no use for '{key}'. It takes: {', '.join(ENV_KEYS + VIEW_KEYS)}."
            )
    return resolve(request, remark=lambda _: None)


def _from_person(args: argparse.Namespace, recording: "Recording") -> None:
    from rl_zoo.deploy.collect import collect_from_person
    from rl_zoo.games.controls import bindings

    try:
        keys = args.keys and bindings(args.keys)
    except BadValue as error:
        raise ConfigError(f"--keys: {error}") from None
    collect_from_person(_keyboard_config(args), recording, keys, args.fps)


def run(args: argparse.Namespace) -> None:
    for name, flag in _KEYBOARD_FLAGS.items():
        if getattr(args, name) is not None and not args.keyboard:
            raise ConfigError(f"{flag} is for playing yourself. Add --keyboard, or remove it.")
    from rl_zoo.datasets.folder import FolderDataset
    from rl_zoo.deploy.collect import Recording, collect_from_agent

    recording = Recording(Path(args.output).expanduser(), args.episodes, args.seed, args.verbose > 0)
    if args.keyboard:
        _from_person(args, recording)
    else:
        collect_from_agent(open_agent(args), recording, args.n_envs, args.deterministic)
    if recording.verbose:
        dataset = FolderDataset(recording.path)
        print(f"{dataset.path}: {dataset}")
        if dataset.episodes:
            note(f"  Learn from it: {command('clone', dataset.path)}")
