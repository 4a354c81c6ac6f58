"""The flags that say where jobs run, which tune and sweep share."""

from typing import Any

from rl_zoo.cli.parsing import checked
from rl_zoo.search.options import job_count


def add_job_flags(group: Any) -> None:
    group.add_argument(
        "--n-jobs",
        type=checked(job_count),
        metavar="N",
        help="runs at once, each in a process; -1 is one per core (default: 1, or all that the Dask workers take)",
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
