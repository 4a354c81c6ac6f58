"""What this process may use of the machine, and what decides its floating-point results."""

import contextlib
import math
import os
import platform
from importlib import metadata
from pathlib import Path

_LIBRARIES = (
    "rl_zoo", "stable-baselines3", "sb3-contrib", "gymnasium", "torch", "numpy", "numba",
    "ale-py", "pybullet", "box2d", "mujoco", "minigrid", "panda-gym",
)  # fmt: skip
_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores left by CPU affinity and by a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = (_CGROUP / "cpu.max").read_text("utf-8").split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def free_memory() -> int:
    import psutil

    free = int(psutil.virtual_memory().available)
    with contextlib.suppress(OSError, ValueError):
        free = min(free, int((_CGROUP / "memory.max").read_text("utf-8")) - psutil.Process().memory_info().rss)
    return free


def cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text("utf-8").splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
