"""`rl-zoo evaluate`."""

import argparse
import json
import math
import re
from pathlib import Path
from typing import Any

from rl_zoo.cli.flags.agent import add_agent_flags, add_play_flags, open_agent
from rl_zoo.cli.parsing import Parser, add_count, add_list, add_switch, add_value
from rl_zoo.config.values import number
from rl_zoo.core.console import note, print_table
from rl_zoo.core.errors import BadValue, ConfigError

MAX_CELLS = 1024
_OUTCOMES = {"wins": 1, "draws": 0, "losses": -1}


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_play_flags(parser)
    add_count(parser, "--episodes", "episodes to play", default=10)
    add_switch(parser, "--json", "print the result as one JSON object")
    group = parser.add_argument_group("robustness")
    rival = group.add_mutually_exclusive_group()
    add_switch(rival, "--adversary", "play against the adversary that the agent trained with")
    add_value(rival, "--adversary-from", "RUN", "play against another run's adversary")
    add_list(
        group, "--grid", "NAME:MULTIPLES", "scale one or two physical parameters, as in mass:0.5,1,2 friction:0.5,1"
    )
    add_value(group, "-o --output", "FILE", "the grid's heat map: .png, .svg or .pdf (default: RUN/robustness.png)")


def read_grid(words: list[str]) -> dict[str, list[float]]:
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


def _print_score(env: str, result: Any, as_json: bool) -> None:
    import numpy as np

    from rl_zoo.envs.registry import family_of

    outcomes = _OUTCOMES if family_of(env).is_two_player else {}
    counts = {name: int((np.sign(result.returns) == sign).sum()) for name, sign in outcomes.items()}
    text = "".join(f", {name} {count}" for name, count in counts.items())
    print(json.dumps({**result.to_dict(), **counts}) if as_json else f"Mean {result}{text}")


def run(args: argparse.Namespace) -> None:
    grid = read_grid(args.grid) if args.grid else None
    if args.output and (grid is None or Path(args.output).suffix.lower() not in (".png", ".svg", ".pdf")):
        raise ConfigError("-o names the heat map of --grid, and ends in .png, .svg or .pdf.")
    agent = open_agent(args)
    from rl_zoo.deploy.robustness import add_adversary, draw_heat_map, evaluate_grid
    from rl_zoo.envs.registry import stdout_to_stderr
    from rl_zoo.experiment.agent import Agent

    if args.adversary or args.adversary_from:
        owner = Agent(args.adversary_from, device=agent.config.device) if args.adversary_from else agent
        add_adversary(agent, owner, args.deterministic)
    options = {"seed": args.seed, "deterministic": args.deterministic, "n_envs": args.n_envs}
    if grid is None:
        with stdout_to_stderr():
            result = agent.evaluate(args.episodes, **options)
        return _print_score(agent.config.env, result, args.json)
    with stdout_to_stderr():
        cells = evaluate_grid(agent, grid, args.episodes, **options)
    if args.json:
        print(json.dumps({"grid": [{"multiples": point, **result.to_dict()} for point, result in cells]}))
    else:
        print_table([*grid, "result"], [[*(f"{part:g}" for part in point.values()), result] for point, result in cells])
    path = Path(args.output).expanduser() if args.output else agent.run.path / "robustness.png"
    draw_heat_map(grid, cells, f"{agent.config.algo} on {agent.config.env_name}", path)
    note(f"Saved {path}")
