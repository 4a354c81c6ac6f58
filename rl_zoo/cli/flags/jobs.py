"""The flags that say where jobs run, which tune and sweep share."""

from typing import Any

from rl_zoo.cli.parsing import add_value
from rl_zoo.search.options import job_count


def add_job_flags(group: Any) -> None:
    help = "runs at once, each in a process; -1 is one per core (default: 1, or all that the Dask workers take)"
    add_value(group, "--n-jobs", "N", help, job_count)
    add_value(group, "--scheduler", "ADDRESS", "run on the workers of this Dask scheduler")
