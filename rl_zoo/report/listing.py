"""One line about a run."""

from datetime import UTC, datetime
from typing import Any

from rl_zoo.report.run_logs import evaluations, training_episodes
from rl_zoo.runs.run_dir import RunDir


def recorded_score(record: dict[str, Any]) -> float | None:
    return record["evaluation"]["mean_return"] if record.get("evaluation") else record.get("train_return")


def describe_run(run: RunDir) -> dict[str, Any]:
    """The score is the last evaluation's mean return or, with none, the mean of the last 100 training episodes."""
    config, record = run.config(), run.record()
    if record:
        steps, updated = record["steps"], record["updated"]
        score = recorded_score(record)
    else:
        training = training_episodes(run).get("train/return")
        series = evaluations(run).get("eval/return") or (training.smoothed(100) if training else None)
        steps, score = (int(series.steps[-1]), float(series.values[-1])) if series else (None, None)
        steps = (run.final_steps() or [steps])[0]
        updated = datetime.fromtimestamp(run.path.stat().st_mtime, UTC).isoformat(timespec="seconds")
    budget = config.hyperparams.get("n_timesteps")
    return {
        "path": str(run.path),
        "algo": config.algo,
        "env": config.env,
        "seed": config.seed,
        "status": run.status(),
        "steps": steps,
        "budget": budget if isinstance(budget, int) else None,
        "score": score,
        "updated": updated,
    }
