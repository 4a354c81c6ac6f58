"""Training many runs, each once."""

import contextlib
import hashlib
import shutil
from functools import partial
from pathlib import Path

from rl_zoo.core.config import RunConfig
from rl_zoo.core.console import command, note
from rl_zoo.core.errors import ZooError
from rl_zoo.core.run_dir import RunDir, exclusive, find_runs
from rl_zoo.experiment.outcome import disk_errors_explained
from rl_zoo.report.listing import recorded_score
from rl_zoo.search.jobs import Job, Outcome
from rl_zoo.search.pool import Task, open_pool
from rl_zoo.search.runs import JOB_LOG, Progress, finish_run


def run_name(config: RunConfig) -> str:
    return " ".join(filter(None, (config.algo, config.label, config.env_name, f"seed {config.seed}")))


def _earlier_runs(folder: Path) -> dict[str, RunDir]:
    """By the request that started each. Of several, a finished one stands."""
    found: dict[str, RunDir] = {}
    for run in find_runs(folder):
        # A run that can't be read is no reason to train none of the others.
        with contextlib.suppress(ZooError):
            record = run.record()
            if record and (record["request"] not in found or record["status"] == "finished"):
                found[record["request"]] = run
    return found


def _result(outcome: Outcome, run: RunDir) -> str:
    if outcome.error is not None:
        return f"failed: {outcome.error}"
    score = recorded_score(outcome.value)
    return f"return {'unknown' if score is None else f'{score:.1f}'} in {outcome.value['seconds']:.0f} s ({run.path})"


def run_sweep(configs: list[RunConfig], n_jobs: int | None, scheduler: str | None) -> None:
    folder = Path(configs[0].log_folder)
    digest = hashlib.sha256("".join(sorted(config.identity() for config in configs)).encode()).hexdigest()[:16]
    failed = []
    with disk_errors_explained(configs[0]), contextlib.ExitStack() as cleanup:
        pool = cleanup.enter_context(open_pool(n_jobs, scheduler, folder))
        (folder / ".sweeps" / digest).mkdir(parents=True, exist_ok=True)
        cleanup.enter_context(exclusive(folder / ".sweeps" / digest, f"This sweep is already running in {folder}."))
        earlier = _earlier_runs(folder)
        pairs = [(config, earlier.get(config.identity())) for config in configs]
        todo = [(config, run) for config, run in pairs if run is None or run.record()["status"] != "finished"]
        n_done, n_stopped = len(configs) - len(todo), sum(run is not None for _, run in todo)
        note(
            f"{len(configs)} runs: {n_done} already finished, {n_stopped} to resume, {len(todo) - n_stopped} to start."
        )
        remaining = iter(todo)

        def next_task() -> Task | None:
            for config, run in remaining:
                run = run or RunDir.claim(config)
                shared = RunDir(run.path.absolute())
                return (config, run), Job(partial(finish_run, config, shared), shared.path / JOB_LOG)
            return None

        progress = cleanup.enter_context(Progress(len(configs), n_done, configs[0].verbose).shown())
        for (config, run), outcome in pool.run(next_task, lambda names: progress.tick(run for _, run in names)):
            progress.ended(f"{run_name(config)}: {_result(outcome, run)}", outcome.error is not None)
            if outcome.error is not None:
                failed.append(run_name(config))
                if not run.is_ours and JOB_LOG not in outcome.error:
                    shutil.rmtree(run.path, ignore_errors=True)
    if failed:
        names = "; ".join(failed[:5]) + "; ..." * (len(failed) > 5)
        raise ZooError(f"{len(failed)} of {len(configs)} runs failed ({names}). The same command tries them again.")
    note(f"Compare them: {command('report', folder, '-o', 'report')}")
