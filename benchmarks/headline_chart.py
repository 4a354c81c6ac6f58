"""Draws the README's chart, from the manual's table of speeds and from the shipped scores."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from shipped_scores import read_rows

from rl_zoo.config.run_config import without_version
from rl_zoo.experiment.scoring.expected import SCORES_FILE
from rl_zoo.report.plots.style import colour, new_figure

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs"


if __name__ == "__main__":
    table = re.split("<!--.*speed -->", (DOCS / "how-it-works" / "benchmarks.md").read_text())[1]
    cells = [line.split("|") for line in table.strip().splitlines()[2:]]
    speeds = sorted((float(row[5]), row[1].strip()) for row in cells)
    figure = new_figure(11, 4.4)
    left, right = figure.subplots(1, 2)
    left.bar_label(left.barh([name for _, name in speeds], [x for x, _ in speeds], color=colour(0)), fmt=" %.1f")
    left.axvline(1, color=colour(1))
    left.set(title="Whole command, times as fast as RL Baselines3 Zoo", xlim=(0, 1.12 * speeds[-1][0]))

    ours = defaultdict(list)
    for row in read_rows(SCORES_FILE):
        ours[row["algo"], without_version(row["env"])].append(float(row["return"]))
    published = {
        (x["algo"], without_version(x["env"])): x["mean_return"] for x in read_rows(HERE / "published_scores.csv")
    }
    pairs = np.array([(float(published[task]), np.mean(ours[task])) for task in ours if task in published])
    right.plot([-1e4, 1e4], [-1e4, 1e4], color=colour(1), linewidth=1)
    right.scatter(*pairs.T, color=colour(0), alpha=0.7, zorder=3)
    right.set_xscale("asinh", linear_width=100)
    right.set_yscale("asinh", linear_width=100)
    limits, ticks = (
        (-300, max(1.6 * pairs.max(), 800)),
        [x for x in (-200, -100, 0, 100, 500, 2000, 5000) if x < 1.6 * pairs.max()],
    )
    for axis in (right.xaxis, right.yaxis):
        axis.set_ticks(ticks, list(map(str, ticks)))
    right.minorticks_off()
    right.set(xlim=limits, ylim=limits, xlabel="Its published return", ylabel="Our mean return over seeds")
    right.set_title(f"Scores of {len(pairs)} shipped settings (the line is level)")
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "headline.png", dpi=110)
