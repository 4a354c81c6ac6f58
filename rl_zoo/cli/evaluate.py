"""`rl-zoo evaluate`."""

import argparse
import json
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_zoo.cli.flags.agent import add_agent_flags, add_play_flags, open_agent
from rl_zoo.cli.parsing import Parser, checked
from rl_zoo.cli.tables import print_table
from rl_zoo.config.values import integer, number
from rl_zoo.core.console import note
from rl_zoo.core.errors import BadValue, ConfigError

if TYPE_CHECKING:
    from rl_zoo.deploy.robustness import Grid
    from rl_zoo.experiment.agent import Agent

MAX_CELLS = 1024
_OUTCOMES = {"wins": 1, "draws": 0, "losses": -1}


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_play_flags(parser)
    parser.add_argument(
        "--episodes", type=checked(integer(1)), default=10, metavar="N", help="episodes to play (default: 10)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    group = parser.add_argument_group("robustness")
    rival = group.add_mutually_exclusive_group()
    rival.add_argument(
        "--adversary", action="store_true", help="play against the adversary that the agent trained with"
    )
    rival.add_argument("--adversary-from", metavar="RUN", help="play against another run's adversary")
    group.add_argument(
        "--grid",
        nargs="+",
        action="extend",
        metavar="NAME:MULTIPLES",
        help="scale one or two physical parameters, as in mass:0.5,1,2 friction:0.5,1",
    )
    group.add_argument(
        "-o", "--output", metavar="FILE", help="the grid's heat map: .png, .svg or .pdf (default: RUN/robustness.png)"
    )


def read_grid(words: list[str]) -> "Grid":
    before, *parts = re.split(r"([A-Za-z_][\w.]*)\s*[:=]", " ".join(words))
    names, lists = parts[::2], parts[1::2]
    if before.strip() or len(names) not in (1, 2) or len(set(names)) < len(names):
        raise ConfigError("--grid takes one or two parameters, each with its multiples, as in mass:0.5,1,2.")
    grid = {}
    for name, listed in zip(names, lists, strict=True):
        try:
            items = re.findall(r"[^\s,;\[\]()]+", listed) or [None]
            grid[name] = list(dict.fromkeys(map(number(0, above=True), items)))
        except BadValue as error:
            raise ConfigError(f"--grid: {name}: {error} Write multiples as in {name}:0.5,1,2, after RUN.") from None
    if math.prod(map(len, grid.values())) > MAX_CELLS:
        raise ConfigError(f"--grid: that is more than {MAX_CELLS:,} cells. Use fewer multiples.")
    return grid


def _print_score(agent: "Agent", args: argparse.Namespace, options: dict[str, Any]) -> None:
    import numpy as np

    from rl_zoo.envs.registry import family_of, stdout_to_stderr

    with stdout_to_stderr():
        result = agent.evaluate(args.episodes, **options)
    outcomes = _OUTCOMES if family_of(agent.config.env).name == "pettingzoo" else {}
    counts = {name: int((np.sign(result.returns) == sign).sum()) for name, sign in outcomes.items()}
    text = "".join(f", {name} {count}" for name, count in counts.items())
    print(json.dumps({**result.to_dict(), **counts}) if args.json else f"Mean {result}{text}")


def _print_grid(agent: "Agent", grid: "Grid", args: argparse.Namespace, options: dict[str, Any]) -> None:
    from rl_zoo.deploy.robustness import draw_heat_map, evaluate_grid, mean_returns
    from rl_zoo.envs.registry import stdout_to_stderr

    with stdout_to_stderr():
        cells = evaluate_grid(agent, grid, args.episodes, **options)
    if args.json:
        print(json.dumps({"grid": [{"multiples": point, **result.to_dict()} for point, result in cells]}))
    else:
        print_table([*grid, "result"], [[*(f"{part:g}" for part in point.values()), result] for point, result in cells])
    path = Path(args.output).expanduser() if args.output else agent.run.path / "robustness.png"
    draw_heat_map(grid, mean_returns(grid, cells), f"{agent.config.algo} on {agent.config.env_name}", path)
    note(f"Saved {path}")


def run(args: argparse.Namespace) -> None:
    grid = read_grid(args.grid) if args.grid else None
    if args.output and (grid is None or Path(args.output).suffix.lower() not in (".png", ".svg", ".pdf")):
        raise ConfigError("-o names the heat map of --grid, and ends in .png, .svg or .pdf.")
    agent = open_agent(args)
    if args.adversary or args.adversary_from:
        from rl_zoo.deploy.robustness import add_adversary
        from rl_zoo.experiment.agent import Agent

        owner = Agent(args.adversary_from, device=agent.config.device) if args.adversary_from else agent
        add_adversary(agent, owner, args.deterministic)
    options = {"seed": args.seed, "deterministic": args.deterministic, "n_envs": args.n_envs}
    if grid is None:
        _print_score(agent, args, options)
    else:
        _print_grid(agent, grid, args, options)
