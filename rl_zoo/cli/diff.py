"""`rl-zoo diff`."""

import argparse
import json
from typing import Any

from rl_zoo.cli.parsing import Parser, add_switch
from rl_zoo.config.settings import flatten
from rl_zoo.core.console import print_table
from rl_zoo.runs.run_dir import RunDir

_RECORDED = ("versions", "sources")


def add_arguments(parser: Parser) -> None:
    parser.add_argument("runs", nargs=2, metavar="RUN", help="two run folders")
    add_switch(parser, "--json", "print a JSON object of [first, second] pairs")


def _settings(run: RunDir) -> dict[str, Any]:
    config = run.config()
    recorded = {key: run.record().get(key) or None for key in _RECORDED}
    return flatten({**config.options(), **config.hyperparams, **recorded})


def run(args: argparse.Namespace) -> None:
    first, second = (_settings(RunDir.open(path)) for path in args.runs)
    # Only where both runs recorded a library's version, or a file's digest, can it be said to differ.
    unknown = {key for key in first.keys() ^ second.keys() if key.startswith(_RECORDED)}
    keys = sorted({*first, *second} - unknown)
    differing = {key: [first.get(key), second.get(key)] for key in keys if first.get(key) != second.get(key)}
    differing = {key: pair for key, pair in differing.items() if any(value not in (None, {}) for value in pair)}
    if args.json:
        print(json.dumps(differing, indent=2))
    elif differing:
        print_table(["setting", *args.runs], [[key, *pair] for key, pair in differing.items()])
    else:
        print("The two runs have the same settings.")
