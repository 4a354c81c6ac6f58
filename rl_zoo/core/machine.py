"""What this process may use of the machine, and what decides its floating-point results."""

import contextlib
import functools
import math
import os
import platform
import re
import sys
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from rl_zoo.core.errors import describe

# Below this many weights, a second thread costs more than it gives.
_LARGE_NETWORK = 300_000
# The kernels' threads start sooner than torch's, and already pay for this many weights times the rows of a batch.
_LARGE_UPDATE = 2**24
# A run takes no more than this unless it is told to.
_MAX_CORES = 8
_core_share = 0
_LIBRARIES = (
    "rl_zoo", "stable-baselines3", "sb3-contrib", "gymnasium", "torch", "numpy", "numba",
    "ale-py", "pybullet", "box2d", "mujoco", "minigrid", "panda-gym",
)  # fmt: skip
_CGROUP = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
# For cgroup v2 and v1: the file with the limit, and the count of memory that is in use and is no cache.
_MEMORY_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def usable_cores() -> int:
    """The cores left by CPU affinity and by a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = (_CGROUP / "cpu.max").read_text("utf-8").split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def limit_cores(count: int) -> None:
    """For a job that runs beside others."""
    global _core_share
    _core_share = count


def allowed_cores() -> int:
    """Those that one run may use. Job schedulers and users set OMP_NUM_THREADS to share a machine."""
    given = os.environ.get("OMP_NUM_THREADS", "").strip()
    return min(usable_cores(), (given.isdecimal() and int(given)) or _MAX_CORES, _core_share or sys.maxsize)


def _memory_left_in_groups() -> Iterator[int]:
    """What each control group around this process still allows. Containers and job schedulers set these limits."""
    with contextlib.suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller not in _MEMORY_FILES:
                continue
            limit, used = _MEMORY_FILES[controller]
            group = Path(path.lstrip("/"))
            for folder in (_CGROUP / controller / part for part in (group, *group.parents)):
                with contextlib.suppress(OSError, ValueError, KeyError):
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield max(int((folder / limit).read_text()) - int(counts[used]), 0)


def free_memory() -> int:
    import psutil

    return min([int(psutil.virtual_memory().available), *_memory_left_in_groups()])


def used_memory() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def out_of_memory(error: BaseException) -> str | None:
    """A message for the user, if `error` is a refused allocation. torch reports those as RuntimeError."""
    is_torchs = isinstance(error, RuntimeError) and re.search("DefaultCPUAllocator|out of memory", str(error))
    if not (isinstance(error, MemoryError) or is_torchs):
        return None
    return (
        f"Out of memory ({describe(error)[:200]}). "
        "Lower the sizes in the settings, such as n_envs, n_steps, batch_size, buffer_size or net_arch."
    )


def cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text("utf-8").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@functools.cache
def versions() -> Mapping[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def gains_from_threads(network: Any, compiled_rows: int) -> bool:
    """Whether a torch module is large enough for more than one.

    :param compiled_rows: those of a batch, or 0 on torch
    """
    weights = sum(parameter.numel() for parameter in network.parameters())
    return bool(weights > _LARGE_NETWORK or weights * compiled_rows > _LARGE_UPDATE)
