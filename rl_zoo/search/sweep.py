"""Training many runs, each once."""

import contextlib
import dataclasses
import hashlib
import shutil
from collections import defaultdict
from functools import partial
from pathlib import Path

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.console import command, note
from rl_zoo.core.errors import ZooError
from rl_zoo.experiment.extending import describe_buffers
from rl_zoo.experiment.record import disk_errors_explained
from rl_zoo.jobs.base import Task
from rl_zoo.jobs.job import Job, Outcome
from rl_zoo.jobs.pool import open_pool
from rl_zoo.jobs.runs import JOB_LOG, Progress, finish_run
from rl_zoo.report.groups import diagnoses, source_warnings
from rl_zoo.report.run_logs import run_score
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import RunDir, exclusive, find_runs


def runs_by_request(folder: Path) -> dict[str, list[RunDir]]:
    found = defaultdict(list)
    for run in find_runs(folder):
        # A run that can't be read is no reason to train none of the others.
        with contextlib.suppress(ZooError):
            if record := run.record():
                found[record["request"]].append(run)
    return found


def _earlier_runs(configs: list[RunConfig], folder: Path, ignore_changes: bool) -> list[RunDir | None]:
    """The run that each config already has, on today's code and data. Of several, a finished one stands."""
    by_request, now = runs_by_request(folder), dict[str, sources.Sources]()
    chosen, edits = [], []
    for config in configs:
        runs, group = by_request.get(config.identity(), []), dataclasses.replace(config, seed=0).identity()
        if runs and group not in now:
            now[group] = sources.current(config, runs)
        changes = {run: sources.differing(sources.recorded(run), now[group]) for run in runs}
        like = [run for run in runs if not changes[run]]
        if runs and not like:
            edits.append(changes[runs[-1]])
        usable = like or (runs if ignore_changes else [])
        finished = [run for run in usable if run.record()["status"] == "finished"]
        chosen.append(finished[-1] if finished else usable[0] if usable else None)
    if edits:
        cause = f"{sources.describe(sorted(set().union(*edits)))} since {len(edits)} of these runs began"
        advice = "so they start anew, in new folders. To count the old ones, add --ignore-changes"
        note(f"{cause}, {'and they count all the same' if ignore_changes else advice}.")
    return chosen


def _result(outcome: Outcome, run: RunDir) -> str:
    if outcome.error is not None:
        return f"failed: {outcome.error}"
    score, origin = run_score(run)
    result = "no score" if score is None else f"return {score:.2f} ({origin})"
    return f"{result} in {outcome.value['seconds']:.0f} s ({run.path})"


def run_sweep(
    configs: list[RunConfig], n_jobs: int | None, scheduler: str | None, ignore_changes: bool = False
) -> None:
    folder = Path(configs[0].log_folder)
    digest = hashlib.sha256("".join(sorted(config.identity() for config in configs)).encode()).hexdigest()[:16]
    failed = []
    with disk_errors_explained(configs[0].log_folder), contextlib.ExitStack() as cleanup:
        pool = cleanup.enter_context(open_pool(n_jobs, scheduler, folder))
        (folder / ".sweeps" / digest).mkdir(parents=True, exist_ok=True)
        cleanup.enter_context(exclusive(folder / ".sweeps" / digest, f"This sweep is already running in {folder}."))
        pairs = list(zip(configs, _earlier_runs(configs, folder, ignore_changes), strict=True))
        todo = [(config, run) for config, run in pairs if run is None or run.record()["status"] != "finished"]
        ended = [run for _, run in pairs if run and run.record()["status"] == "finished"]
        n_done, n_new, remaining = len(ended), sum(run is None for _, run in todo), iter(todo)
        note(f"{len(configs)} runs: {n_done} already finished, {len(todo) - n_new} to resume, {n_new} to start.")

        def next_task() -> Task | None:
            for config, run in remaining:
                run = run or RunDir.claim(config)
                shared = RunDir(run.path.absolute())
                return (config, run), Job(partial(finish_run, config, shared), shared.path / JOB_LOG)
            return None

        progress = cleanup.enter_context(Progress(len(configs), n_done, configs[0], "Sweep").shown())
        for (config, run), outcome in pool.run(next_task, lambda names: progress.tick(run for _, run in names)):
            progress.ended(f"{config.title}: {_result(outcome, run)}", outcome.error is not None)
            ended.append(run)
            if outcome.error is not None:
                failed.append(config.title)
                if not run.is_ours and JOB_LOG not in outcome.error:
                    shutil.rmtree(run.path, ignore_errors=True)
    for warning in (*source_warnings(ended), *diagnoses(ended)):
        note(warning)
    if buffers := describe_buffers(ended):
        note(f"Replay buffers: {buffers}")
    if failed:
        names = "; ".join(failed[:5]) + "; ..." * (len(failed) > 5)
        raise ZooError(f"{len(failed)} of {len(configs)} runs failed ({names}). The same command tries them again.")
    note(f"Compare them: {command('report', folder, '-o', 'report')}")
