"""Scoring an agent against an adversary, and over a grid of physical parameters."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons.adversary import FILE, Adversary
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import ZooError, errors_at
from rl_zoo.envs.physics import scale_parameter
from rl_zoo.experiment.agent import Agent, evaluation_config, note_evaluation_env, player_of
from rl_zoo.experiment.building.addons import as_addon_error
from rl_zoo.experiment.evaluation import Evaluation, is_deterministic
from rl_zoo.experiment.scoring.plan import Plan
from rl_zoo.experiment.scoring.score import play

# The multiples of its usual value that each parameter takes.
Grid = dict[str, list[float]]
Cell = tuple[dict[str, float], Evaluation]


def add_adversary(agent: Agent, owner: Agent, deterministic: bool | None) -> None:
    """From now on, `agent` plays against the adversary that was saved with `owner`, which may be itself."""
    adversary = next((addon for addon in owner.addons if isinstance(addon, Adversary)), None)
    if adversary is None or adversary.context.saved_file(FILE) is None:
        raise ZooError(
            f"{owner.path} has no adversary beside it. Train one with `addons: [adversary]`, "
            "and name its run with --adversary-from."
        )
    with as_addon_error(agent.config, adversary):
        adversary.check_env(agent.config)
    adversary.in_evaluation = is_deterministic(agent.config, deterministic)
    if owner is not agent:
        agent.addons.append(adversary)


def evaluate_grid(agent: Agent, grid: Grid, plan: Plan) -> list[Cell]:
    """Each cell has a new env and the same episodes."""
    note_evaluation_env(agent)
    config, player = evaluation_config(agent), player_of(agent)

    @contextlib.contextmanager
    def scaled(point: dict[str, float], config: RunConfig, n_envs: int, seed: int, **options: bool) -> Iterator[VecEnv]:
        with player.open_env(config, n_envs, seed, **options) as env:
            # Simulators build their world at the first reset.
            env.reset()
            for base, (name, factor) in itertools.product(env.get_attr("unwrapped"), point.items()):
                with errors_at(f"--grid: {name}"):
                    scale_parameter(base, name, factor)
            env.seed(seed)
            yield env

    points = [dict(zip(grid, factors, strict=True)) for factors in itertools.product(*grid.values())]
    return [
        (point, play(dataclasses.replace(player, open_env=partial(scaled, point)), config, plan)) for point in points
    ]


def draw_heat_map(grid: Grid, cells: list[Cell], title: str, path: Path) -> None:
    """The mean returns, with a column for each value of the first parameter, and a row for each of the second."""
    from matplotlib.figure import Figure

    from rl_zoo.report.plots import style

    (x_name, xs), (y_name, ys) = [*grid.items(), ("", [])][:2]
    returns = np.reshape([result.mean_return for _, result in cells], (len(xs), -1)).T
    figure = Figure((max(2.5 + 0.7 * len(xs), 6), 1.6 + 0.5 * max(len(ys), 2)), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(returns, origin="lower", aspect="auto")
    for (row, column), value in np.ndenumerate(returns):
        ink = "black" if value > 0.55 * returns.min() + 0.45 * returns.max() else "white"
        axes.text(column, row, f"{value:.4g}", ha="center", va="center", color=ink, fontsize=9)
    style.label_axes(axes, title, style.literal(f"{x_name} (multiple)"), f"{y_name} (multiple)" if ys else "")
    axes.grid(False)
    axes.set_xticks(range(len(xs)), [f"{value:g}" for value in xs])
    axes.set_yticks(range(len(ys)), [f"{value:g}" for value in ys])
    figure.colorbar(image, label="mean return")
    style.save_figure(figure, path)
