"""`rl-zoo explain`."""

import argparse
from pathlib import Path

from rl_zoo.cli.flags.agent import add_agent_flags, open_agent
from rl_zoo.cli.parsing import Parser, add_value
from rl_zoo.config.values import integer


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_value(parser, "-o --output", "OUT", "a folder, or the page's .html file", default="explanation")
    add_value(
        parser, "--episodes", "N", "episodes for each play (default: up to 20, by their length)", integer(1, 1000)
    )


def run(args: argparse.Namespace) -> None:
    agent, output = open_agent(args), Path(args.output).expanduser()
    from rl_zoo.deploy.explain.page import write_explanation
    from rl_zoo.deploy.explain.study import Study
    from rl_zoo.envs.registry import stdout_to_stderr

    page = output if output.suffix.lower() == ".html" else output / "index.html"
    # A report has the same name, and may well be in that folder.
    page = output / "explanation.html" if (output / "runs.csv").exists() else page
    with stdout_to_stderr():
        findings = write_explanation(Study(agent, args.episodes), page)
    print("\n".join([*findings, f"Saved {page}"]))
