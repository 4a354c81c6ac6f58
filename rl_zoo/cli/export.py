"""`rl-zoo export`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.agent import add_agent_flags, open_agent
from rl_zoo.cli.parsing import Parser
from rl_zoo.core.errors import ConfigError, require


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    parser.add_argument("-o", "--output", default="policy.onnx", metavar="FILE", help="(default: policy.onnx)")


def run(args: argparse.Namespace) -> None:
    path = Path(args.output).expanduser()
    if path.suffix.lower() != ".onnx":
        raise ConfigError(f"-o {path}: the file's name must end in .onnx.")
    if args.device not in (None, "auto", "cpu"):
        raise ConfigError("An export is made on the CPU, and runs on any device. Leave out --device.")
    for module in ("onnx", "onnxruntime"):
        require(module, "onnx", "export")
    args.device = "cpu"
    agent = open_agent(args)
    from rl_zoo.deploy.export import export

    print(export(agent, path))
    print(f"Saved {path}")
