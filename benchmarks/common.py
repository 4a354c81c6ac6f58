"""What the benchmarks share: running a command as a user would, measuring it, and printing a table."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rl_zoo.config.sections import load_config, shipped_config
from rl_zoo.core import machine
from rl_zoo.report.run_logs import training_episodes
from rl_zoo.runs.run_dir import RunDir, find_runs
from rl_zoo.runs.scores import Scores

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


def before_retuning(algo: str, env: str) -> Path:
    """The config file that has the peer's values for this env."""
    earlier = Path(__file__).resolve().with_name("before_retuning") / f"{algo}.yml"
    return earlier if earlier.exists() and env in load_config(earlier).data else shipped_config(algo)


def peer_python() -> str:
    if "PEER_PYTHON" not in os.environ:
        sys.exit(
            "Set PEER_PYTHON to the python of an environment that has rl_zoo3. See docs/how-it-works/benchmarks.md."
        )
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


@cache
def _peer_settings() -> Path:
    find = "import importlib.util; print(importlib.util.find_spec('rl_zoo3').origin)"
    origin = subprocess.run([peer_python(), "-c", find], check=True, capture_output=True, text=True).stdout
    return Path(origin.strip()).parent / "hyperparams"


def timed_training(
    start: Sequence[str],
    algo: str,
    env: str,
    flags: str,
    cores: int,
    changes: dict | None = None,
    is_whole: bool = False,
    **variables: str,
) -> tuple[Usage, RunDir, tuple[int, int]]:
    """Train with the peer's YAML. Returns what it used, its run, and its numbers of updates and evaluations.

    :param changes: entries to put in the env's section of that YAML
    :param is_whole: whether they replace the section
    """
    folder, config = fresh_folder("speed/run"), _peer_settings() / f"{algo}.yml"
    if changes:
        sections, config = yaml.safe_load(config.read_text()), folder / "changed.yml"
        section = sections.get(env) or sections["atari"]
        config.write_text(yaml.safe_dump({env: changes if is_whole else section | changes}))
    command = [*start, "--algo", algo, "--env", env, "-conf", config, *flags.split()]
    usage = measure(command, folder / "output.txt", cores, **variables)
    run = RunDir(folder / "logs" / algo / f"{env}_1")
    # Evaluations before the budget: rl_zoo always closes with one, and the peer only if one falls due.
    steps = np.load(run.evaluations)["timesteps"] if run.evaluations.exists() else []
    data = saved_data(run)
    return usage, run, (data["_n_updates"], int(sum(step < data["_total_timesteps"] for step in steps)))


def train_all(
    name: str, sections: dict[str, dict], seeds: Sequence[int], folder: Path | None = None
) -> dict[str, list[RunDir]]:
    """Train each config on each seed, on all cores. Runs that have finished are kept. A section names its `env`.

    :param folder: the one that the configs' files are found from
    """

    def train(label: str, seed: int) -> RunDir:
        logs, section = WORK / name / label / str(seed), dict(sections[label])
        logs.mkdir(parents=True, exist_ok=True)
        (logs / "config.yml").write_text(yaml.safe_dump({section.pop("env"): section}))
        if not any(run.status() == "finished" for run in find_runs(logs)):
            command = [*ZOO, "train", "-conf", logs / "config.yml", "--seed", str(seed), "-f", logs, "--resume", "auto"]
            with (logs / "output.txt").open("w") as output:
                subprocess.run(
                    command, stdout=output, stderr=output, cwd=folder, env=os.environ | ONE_THREAD, check=True
                )
        return find_runs(logs)[-1]

    with ThreadPoolExecutor(machine.usable_cores()) as pool:
        started = {label: [pool.submit(train, label, seed) for seed in seeds] for label in sections}
        return {label: [job.result() for job in jobs] for label, jobs in started.items()}


def final_mean(run: RunDir, quantity: str = "return", player: str = "agent", eval_set: str | None = None) -> float:
    scores = Scores.read(run)
    return float(scores.values(scores.validation_set if eval_set is None else eval_set, quantity, player).mean())


def saved_data(run: RunDir) -> dict[str, Any]:
    with zipfile.ZipFile(run.final_model) as archive:
        return dict(json.loads(archive.read("data")))


def evaluate(run: Path, episodes: int, *flags: str) -> dict[str, Any]:
    """Score a run on episodes that its training never saw."""
    command = [*ZOO, "evaluate", str(run), "--episodes", str(episodes), "--seed", "987654", "--json", *flags]
    return dict(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))


def return_during_training(run: RunDir) -> float:
    """The mean return of all training episodes, weighted by their length. It shows how soon a run learned."""
    episodes = training_episodes(run)
    return float(np.average(episodes["train/return"].values, weights=episodes["train/length"].values))


def mean_and_std(values: Any) -> str:
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print(f"\n{machine.cpu_name()}, {machine.usable_cores()} cores; {machine.versions()}")
