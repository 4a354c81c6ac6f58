"""The names in a repo, as RL Baselines3 Zoo has them."""

import re

from rl_zoo.config.run_config import env_folder_name

CONFIG = "config.yml"
ARGUMENTS = "args.yml"
ENV_KWARGS = "env_kwargs.yml"
STATISTICS = "vec_normalize.pkl"
METRICS = "train_eval_metrics.zip"
VIDEO = "replay.mp4"
RESULTS = "results.json"
CARD = "README.md"
# What METRICS holds. No other member of it is ever written to the disk.
METRIC_FILE = re.compile(r"(\d+\.)?monitor\.csv|progress\.csv|evaluations\.npz")


def model_name(algo: str, env: str) -> str:
    """The stem of the model's zip, and by default the name of its repo."""
    return f"{algo}-{env_folder_name(env)}"
