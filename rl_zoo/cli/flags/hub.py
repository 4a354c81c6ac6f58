"""The flags that name a repo on the Hugging Face Hub, which pull and push share."""

import argparse
from typing import TYPE_CHECKING

from rl_zoo.cli.parsing import Parser, add_value

if TYPE_CHECKING:
    from rl_zoo.deploy.hub.client import Repo


def add_repo_flags(parser: Parser, organization: str | None) -> None:
    """:param organization: the default, without which the flag is required"""
    group = parser.add_argument_group("which repo")
    owner = "the user or organisation that owns it"
    add_value(group, "-orga --organization", "NAME", owner, default=organization, required=organization is None)
    add_value(group, "-name --repo-name", "NAME", "its name (default: ALGO-ENV)")


def open_repo(args: argparse.Namespace, algo: str, env: str) -> "Repo":
    from rl_zoo.deploy.hub.client import Repo
    from rl_zoo.deploy.hub.layout import model_name

    return Repo(args.organization, args.repo_name or model_name(algo, env), quiet=not args.verbose)
