"""What the shipped settings have scored, from `hyperparams/scores.csv`."""

import csv
import dataclasses
import statistics

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.sections import shipped_config
from rl_zoo.report.tables import number_text

SCORES_FILE = shipped_config("ppo").with_name("scores.csv")


def settings_digest(config: RunConfig) -> str:
    """Of all that bears on a score. A row counts only for the very settings that it was measured with."""
    unlabelled = dataclasses.replace(config, seed=0, label="", metrics={}, baselines={})
    return unlabelled.identity()[:8]


def expected_range(config: RunConfig, steps: int) -> str | None:
    """In words, for a whole run with shipped settings."""
    digest = settings_digest(config)
    with SCORES_FILE.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["settings"] == digest]
    if not rows or steps < config.n_timesteps:
        return None
    returns, episodes = [float(row["return"]) for row in rows], rows[0]["episodes"]
    low, middle, high = map(number_text, (min(returns), statistics.fmean(returns), max(returns)))
    return f"{low} to {high} with these settings (mean {middle} over {len(returns)} seeds, on {episodes} episodes)"
