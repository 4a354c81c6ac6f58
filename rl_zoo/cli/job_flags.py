"""The flags that say where jobs run, which tune and sweep share."""

from typing import Any

from rl_zoo.cli.parsing import checked
from rl_zoo.core.errors import BadValue
from rl_zoo.core.machine import usable_cores
from rl_zoo.core.values import integer


def _job_count(text: str) -> int:
    count = integer(-1, 100_000)(text)
    if count == 0:
        raise BadValue("must be at least 1, or -1 for one per core.")
    return usable_cores() if count == -1 else int(count)


def add_job_flags(group: Any) -> None:
    group.add_argument(
        "--n-jobs",
        type=checked(_job_count),
        metavar="N",
        help="runs at once, each in a process; -1 is one per core (default: 1, or all that the Dask workers take)",
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
