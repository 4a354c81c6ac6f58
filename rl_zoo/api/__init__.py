"""The Python interface."""

from rl_zoo.algos.table import register_algorithm
from rl_zoo.api.runs import check, load, record_video, resume, train
from rl_zoo.api.studies import results, sweep, tune

__all__ = ["check", "load", "record_video", "register_algorithm", "results", "resume", "sweep", "train", "tune"]
