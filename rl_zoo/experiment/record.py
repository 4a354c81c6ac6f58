"""What a run tells its record and its user: when it starts, as it goes, and however it ends."""

import contextlib
import errno
import re
from collections.abc import Iterator
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.algos.compiled.watch import say_fallback
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import machine
from rl_zoo.core.console import command, note, own_command
from rl_zoo.core.errors import Interrupted, NotFinite, ZooError, describe
from rl_zoo.core.spaces import describe_spaces
from rl_zoo.experiment.callbacks.evaluator import Evaluator
from rl_zoo.experiment.live_run import Training
from rl_zoo.experiment.loading.archive import check_weights
from rl_zoo.report.plots.learning_curve import draw_learning_curve
from rl_zoo.runs.run_dir import RunDir, now


def record_start(run: RunDir, requested: RunConfig, config: RunConfig, model: BaseAlgorithm, engine: str) -> list[str]:
    """Mark the run as running. Returns what has changed since its last part, of the things that exactness needs."""
    assert model.env is not None
    setup = {
        "engine": engine,
        "device": model.device.type,
        "threads": torch.get_num_threads(),
        "cpu": machine.cpu_name(),
    }
    record, versions = run.record(), machine.versions()
    before, after = {**record.get("setup", {}), **record.get("versions", {})}, {**setup, **versions}
    changes = [
        f"{key} was {before[key]} and is now {after[key]}"
        for key in before
        if before[key] != after.get(key, before[key])
    ]
    if model.device.type != "cpu":
        changes.append("a GPU's results vary from run to run")
    first = {
        "created": now(),
        "command": own_command(),
        "request": requested.identity(),
        "parent": config.trained_agent or None,
        "spaces": describe_spaces(model.env),
        "steps": 0,
        "resume_steps": 0,
    }
    run.write_config(config, status="running", reason=None, setup=setup, versions=versions, **({} if record else first))
    return changes


def record_fallback(training: Training, step: int, reason: str) -> None:
    """Say and record that torch does the kernels' work from this step, for as long as the reason holds."""
    say_fallback(step, reason, training.say)
    known = training.run.record().get("torch_fallbacks", {})
    training.run.update(torch_fallbacks={**known, reason: min(step, known.get(reason, step))})


def announce(training: Training, engine: str, problems: list[str] | None) -> None:
    """:param problems: for a resumed run, the reasons why it won't be exact; None for a new one"""
    config, run, step = training.config, training.run, training.model.num_timesteps
    if problems is None:
        training.say(
            f"Training {config.algo} on {config.env_name} for {config.n_timesteps:,} steps (seed {config.seed}, "
            f"engine {engine})."
        )
        training.say(f"Run folder: {run.path}")
        return
    note(f"Resuming {run.path} from step {step} of {config.n_timesteps}.")
    if step == 0:
        problems = []
    run.update(
        steps=step,
        resume_steps=step,
        resumes=[*run.record().get("resumes", []), {"at": now(), "steps": step, "inexact": problems}],
    )
    if problems:
        note(f"This resume is not exact: {'; '.join(problems)}.")
    decayed = [key for key, value in config.hyperparams.items() if str(value).startswith("lin_")]
    if decayed and training.control.anchor_progress == 0:
        note(
            f"Warning: {' and '.join(decayed)} already decayed to 0, and will stay there. "
            "To start the decay again, fine-tune with -i."
        )


def record_progress(training: Training, evaluator: Evaluator, **changes: Any) -> None:
    training.run.update(
        steps=training.model.num_timesteps,
        updates=training.model._n_updates,
        seconds=round(training.stopper.elapsed(), 3),
        time_split={phase: round(seconds, 3) for phase, seconds in training.time_split().items()},
        train_return=training.episodes.mean_return(),
        evaluation=evaluator.history[-1][2].to_dict() if evaluator.history else None,
        **changes,
    )


def _draw_curve(training: Training) -> None:
    draw_learning_curve(training.run, f"{training.config.algo} on {training.config.env_name}")


def record_finish(training: Training, evaluator: Evaluator) -> None:
    run, steps, reason = training.run, training.model.num_timesteps, training.stopper.reason
    _draw_curve(training)
    record_progress(training, evaluator, status="finished", reason=reason, resume_steps=steps)
    seconds = training.stopper.elapsed()
    frames = f" ({steps * training.frames_per_step:,} frames)" if training.frames_per_step > 1 else ""
    cause = f", as {reason}" if reason else ""
    training.say(f"Finished {steps:,} steps{frames} in {seconds:.1f} s{cause}. Saved {run.final_model}")
    shares = (f"{phase} {part:.1f} s ({part / seconds:.0%})" for phase, part in training.time_split().items())
    training.say(f"  Time:      {', '.join(shares)}")
    training.say(f"  Watch it:  {command('enjoy', run.path)}")
    training.say(f"  Train on:  {command('train', '--resume', run.path, '-n', 2 * training.config.n_timesteps)}")
    training.say(f"  Fine-tune: {command('train', '-i', run.final_model)}")


def close_quietly(part: Any) -> None:
    """A full disk fails the closing of a log too, which must not hide the first error."""
    with contextlib.suppress(OSError):
        part.close()


def _explained(error: BaseException, folder: object) -> BaseException:
    if not isinstance(error, OSError):
        return error
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return ZooError(f"The disk is full ({error.strerror}): can't write to {folder}. Free some space.")
    if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST) and str(error.filename).startswith(
        str(folder)
    ):
        return ZooError(f"Can't write to {error.filename}: {error.strerror}. Choose another folder with -f.")
    return error


@contextlib.contextmanager
def disk_errors_explained(config: RunConfig) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        explained = _explained(error, config.log_folder.removeprefix("./").rstrip("/"))
        if explained is error:
            raise
        raise explained from None


def divergence(model: BaseAlgorithm, error: BaseException) -> str | None:
    """Ruined weights show first as an odd error in torch, or as a NaN from the env."""
    try:
        check_weights(model)
    except NotFinite as diverged:
        return str(diverged)
    if isinstance(error, ValueError) and re.search(r"of distribution .* found invalid values", str(error)):
        return (
            f"The weights grew until the policy's outputs overflowed, by step {model.num_timesteps:,}, "
            "and were not saved. Try a lower learning_rate, or `normalize: true`."
        )
    return None


@contextlib.contextmanager
def stops_recorded(training: Training, evaluator: Evaluator) -> Iterator[None]:
    """On any stop, keep what is good, record the cause, and add the way to go on to the error."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as raised:
        run, error = training.run, _explained(raised, training.run.path)
        if diverged := divergence(training.model, error):
            error = NotFinite(f"{training.config.env_name}: {diverged}")
        is_signal = isinstance(error, Interrupted | KeyboardInterrupt)
        with contextlib.suppress(OSError):
            record_progress(
                training, evaluator, status="interrupted" if is_signal else "failed", reason=describe(error)[-500:]
            )
        with contextlib.suppress(OSError, ZooError):
            if training.model.num_timesteps > 0 and not diverged:
                training.save_model(run.final_model)
                _draw_curve(training)
        error.add_note(
            f"The run can go on from step {run.record()['resume_steps']}: {command('train', '--resume', run.path)}"
        )
        if error is raised:
            raise
        raise error from None
