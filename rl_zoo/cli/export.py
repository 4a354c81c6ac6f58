"""`rl-zoo export`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.agent import add_agent_flags, open_agent
from rl_zoo.cli.parsing import Parser, add_switch
from rl_zoo.core.errors import ConfigError, require


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    parser.add_argument(
        "-o",
        "--output",
        default="policy.onnx",
        metavar="FILE",
        help="ONNX, a C header (.h) or a numpy module (.py) (default: policy.onnx)",
    )
    add_switch(parser, "--leave-wrappers-outside", "you will apply the wrappers that an export can't hold")


def run(args: argparse.Namespace) -> None:
    path = Path(args.output).expanduser()
    if path.suffix.lower() not in (".onnx", ".h", ".py"):
        raise ConfigError(f"-o {path}: the file's name must end in .onnx, .h or .py.")
    # A policy.py may well be the user's own network.
    if (
        path.suffix.lower() != ".onnx"
        and path.is_file()
        and b"A trained policy, written by rl_zoo" not in path.read_bytes()
    ):
        raise ConfigError(f"-o {path}: that file exists, and is no earlier export. Choose another name.")
    if args.device not in (None, "auto", "cpu"):
        raise ConfigError("An export is made on the CPU, and runs on any device. Leave out --device.")
    for module in ("onnx", "onnxruntime") if path.suffix.lower() == ".onnx" else ():
        require(module, "onnx", "export")
    args.device = "cpu"
    agent = open_agent(args)
    from rl_zoo.deploy.export.writing import export

    print(export(agent, path, bool(args.leave_wrappers_outside)))
    print(f"Saved {path}")
