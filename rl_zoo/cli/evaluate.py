"""`rl-zoo evaluate`."""

import argparse
import dataclasses
import json
import math
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rl_zoo.cli.flags.agent import add_agent_flags, add_play_flags, find_run, open_agent
from rl_zoo.cli.flags.folders import narrowed
from rl_zoo.cli.parsing import Parser, add_list, add_options, add_switch, add_value, given_options
from rl_zoo.config.values import MAX_COUNT, integer, number
from rl_zoo.core.console import note, print_table
from rl_zoo.core.errors import BadValue, ConfigError
from rl_zoo.runs.run_dir import RunDir, find_runs

if TYPE_CHECKING:
    from rl_zoo.experiment.agent import Agent
    from rl_zoo.experiment.scoring.plan import Plan

MAX_CELLS = 1024
_ADDED = ("baselines", "metrics", "eval_sets")


def add_arguments(parser: Parser) -> None:
    add_agent_flags(parser)
    add_play_flags(parser)
    count = "episodes to play (default: as in the run's score; with none 10, or 100 for a folder or with --save)"
    add_value(parser, "--episodes", "N", count, integer(1, MAX_COUNT))
    add_options(parser, ["baselines", "metrics", "eval_sets", "test_set"])
    add_switch(parser, "--save", "play the episodes on which every run ends, and keep the scores for `report`")
    parser.set_defaults(seed=None, n_envs=None)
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


def _open(args: argparse.Namespace, path: Path, is_quiet: bool) -> "Agent":
    """The agent, with the flags' baselines, metrics and sets beside its run's own."""
    from rl_zoo.experiment.resolution.scoring import check_scoring

    agent, given = open_agent(args, path), given_options(args)
    added = {name: getattr(agent.config, name) | given[name] for name in _ADDED if name in given}
    agent.config = dataclasses.replace(agent.config, test_set=args.test_set or agent.config.test_set, **added)
    agent.config = dataclasses.replace(agent.config, verbose=int(not is_quiet))
    check_scoring(agent.config, to_train=False)
    return agent


def _print_grid(agent: "Agent", grid: dict[str, list[float]], args: argparse.Namespace, plan: "Plan") -> None:
    from rl_zoo.deploy.robustness import draw_heat_map, evaluate_grid
    from rl_zoo.envs.registry import stdout_to_stderr

    with stdout_to_stderr():
        cells = evaluate_grid(agent, grid, plan)
    if args.json:
        print(json.dumps({"grid": [{"multiples": point, **result.to_dict()} for point, result in cells]}))
    else:
        print_table([*grid, "result"], [[*(f"{part:g}" for part in point.values()), result] for point, result in cells])
    path = Path(args.output).expanduser() if args.output else agent.run.path / "robustness.png"
    draw_heat_map(grid, cells, f"{agent.config.algo} on {agent.config.env_name}", path)
    note(f"Saved {path}")


def _runs_in(args: argparse.Namespace) -> list[RunDir]:
    """Those of a folder of runs. Empty if one run or one zip is meant."""
    folder = Path(args.run or "").expanduser()
    if args.run is None or not folder.is_dir() or RunDir(folder).exists():
        return []
    return find_runs(folder)


def run(args: argparse.Namespace) -> None:
    grid, runs = read_grid(args.grid) if args.grid else None, _runs_in(args)
    has_adversary = args.adversary or args.adversary_from
    if args.output and (grid is None or Path(args.output).suffix.lower() not in (".png", ".svg", ".pdf")):
        raise ConfigError("-o names the heat map of --grid, and ends in .png, .svg or .pdf.")
    if (grid or has_adversary) and (runs or args.save or args.baselines):
        raise ConfigError("--grid and --adversary score one run alone. Leave out the folder, --save and --baselines.")
    if args.save and (args.seed is not None or args.env or args.env_kwargs or args.max_episode_steps):
        raise ConfigError(
            "--save keeps a run's score in its own env, on fixed episodes. "
            "Leave out --seed, --env, --env-kwargs and --max-episode-steps."
        )
    from rl_zoo.deploy import scoring
    from rl_zoo.deploy.robustness import add_adversary
    from rl_zoo.experiment.agent import Agent
    from rl_zoo.experiment.scoring.plan import FEW_EPISODES, FINAL_SEED, MAX_EPISODES, Plan

    plan_for = partial(
        Plan.of_run,
        episodes=args.episodes,
        # The runs of a folder may be trials, which have seeds of their own.
        seed=FINAL_SEED if args.seed is None and (runs or args.save) else args.seed,
        n_envs=args.n_envs,
        deterministic=args.deterministic,
        otherwise=MAX_EPISODES if runs or args.save else FEW_EPISODES,
    )
    scorer = scoring.Scorer(plan_for, args.save, has_baselines=not has_adversary)
    if runs:
        runs = narrowed(runs, [args.algo] if args.algo else [], [args.env] if args.env else [])
        # Here --env has picked the runs, and is not the env to play in.
        each = argparse.Namespace(**vars(args) | {"env": None, "verbose": 0})
        return scoring.print_folder(runs, lambda run: _open(each, run.path, not args.verbose), scorer, args.json)
    agent = _open(args, find_run(args), not args.verbose)
    if has_adversary:
        owner = (
            Agent(args.adversary_from, device=agent.config.device, trust=args.trust) if args.adversary_from else agent
        )
        add_adversary(agent, owner, args.deterministic)
    if grid:
        return _print_grid(agent, grid, args, plan_for(agent.run))
    scoring.print_agent(agent, scorer, args.json)
