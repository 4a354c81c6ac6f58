"""What the benchmarks share: running a command as a user would, measuring it, and printing a table."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_zoo.core import machine

WORK = Path(os.environ.get("RL_ZOO_BENCHMARK_FOLDER", Path(__file__).parent / "work")).resolve()
ZOO = [sys.executable, "-m", "rl_zoo"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_megabytes: float


def fresh_folder(name: str) -> Path:
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def peer_python() -> str:
    if "PEER_PYTHON" not in os.environ:
        sys.exit("Set PEER_PYTHON to the python of an environment that has rl_zoo3. See docs/benchmarks.md.")
    return os.path.abspath(os.environ["PEER_PYTHON"])


def measure(command: Sequence[object], log: Path, cores: int | None = None, **variables: str) -> Usage:
    """Run a whole command, on the first `cores` cores if given, with its output in `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))] if cores else []
    with log.open("w") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [*pinned, *map(str, command)], stdout=output, stderr=output, cwd=log.parent, env={**os.environ, **variables}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed. See {log}")
    return Usage(seconds, usage.ru_maxrss / 1000)


def evaluate(run: Path, episodes: int, *flags: str) -> dict[str, Any]:
    """Score a run on episodes that its training never saw."""
    command = [*ZOO, "evaluate", str(run), "--episodes", str(episodes), "--seed", "987654", "--json", *flags]
    return dict(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print(f"\n{machine.cpu_name()}, {machine.usable_cores()} cores; {machine.versions()}")
