"""Training: SB3's `learn`, with a pause between updates in which the run is saved or stopped."""

import contextlib
import inspect
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.addons.base import Addon, changes_batches
from rl_zoo.algos.engine import say_fallback
from rl_zoo.algos.learner import Learner
from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import files, notebook
from rl_zoo.core.console import command
from rl_zoo.core.errors import NotFinite, ZooError
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.experiment.building.envs import Envs
from rl_zoo.experiment.building.models import engine_of
from rl_zoo.experiment.building.workers import say_if_workers_would_help
from rl_zoo.experiment.callbacks.evaluator import EvaluationHook, Evaluator
from rl_zoo.experiment.callbacks.outputs import Checkpointer, ProgressBar, VideoRecorder
from rl_zoo.experiment.callbacks.user import RunCallbacks, UserCallbacks
from rl_zoo.experiment.checkpoint.points import ResumePoints, State
from rl_zoo.experiment.checkpoint.run_state import RunState
from rl_zoo.experiment.extending import say_how_to_train_on
from rl_zoo.experiment.live_run import LiveRun
from rl_zoo.experiment.loading.archive import check_weights, divergence
from rl_zoo.experiment.logging.episodes import EpisodeLog, extra_columns
from rl_zoo.experiment.logging.metrics import RunLogger
from rl_zoo.experiment.record import RunRecord, close_quietly
from rl_zoo.experiment.resolution.defaults import unused_masks_warning
from rl_zoo.experiment.scoring.final import diagnose_live_run, say_results, score_live_run
from rl_zoo.experiment.stopping import Stopper, TrainingOver

HEARTBEAT_SECONDS = 2


@dataclass(frozen=True)
class Parts:
    """What the manager has built for a run, with its completed config."""

    config: RunConfig
    envs: Envs
    model: Any
    addons: list[Addon]
    # In the order in which they are called: those of add-ons and populations, the config's, and those from Python.
    own_callbacks: list[BaseCallback]
    configured_callbacks: list[BaseCallback]
    given_callbacks: list[BaseCallback]

    @property
    def callbacks(self) -> list[BaseCallback]:
        return [*self.own_callbacks, *self.configured_callbacks, *self.given_callbacks]


class Training:
    """:param point: the resume point to go on from, if any"""

    def __init__(
        self,
        parts: Parts,
        record: RunRecord,
        points: ResumePoints,
        point: State | None,
        stopper: Stopper,
        on_evaluation: EvaluationHook | None,
    ) -> None:
        config, run, model, env = parts.config, record.run, parts.model, parts.envs.train
        self.config, self.model, self.record, self.points, self.point = config, model, record, points, point
        frames = base_of(env).describe_env()["frames_per_step"]
        episodes = EpisodeLog(run, config.n_envs, config.env, extra_columns(config, env, frames), stopper.elapsed)
        self.live = LiveRun(config, run, model, env, parts.envs.evaluation, episodes, stopper, parts.addons, frames)
        callbacks = parts.callbacks
        self.evaluator = Evaluator(
            self.live, on_evaluation, may_fork=not (callbacks or config.is_candidate or config.track)
        )
        self.user_callbacks = UserCallbacks(self.live, callbacks)
        self.state = RunState(self.live, self.evaluator, callbacks, points.replay)
        self.env_callbacks: list[BaseCallback] = []
        self.next_heartbeat = 0.0

    @contextlib.contextmanager
    def opened(self) -> Iterator[Self]:
        """Connect the logs. If training stops early, keep what is good, and say how to go on."""
        config, live, model = self.config, self.live, self.model
        tables = config.verbose > 1 or (config.verbose == 1 and config.log_interval > 0)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(close_quietly, live.episodes)
            cleanup.callback(self.evaluator.close)
            logger = RunLogger(
                config, live.run, algorithm_of(config).title, tables, self.point and self.point["logger"]
            )
            cleanup.callback(close_quietly, logger)
            logger.extra_metrics = live.extra_metrics
            model.set_logger(logger)
            model.control.budget = config.n_timesteps
            model.control.batch_hooks = [addon.on_batch for addon in live.addons if changes_batches(addon)]
            base_of(live.env).on_episode = live.episodes.add
            if isinstance(model, Learner):
                model._engine.on_fallback = self._record_fallback
            for addon in live.addons:
                addon.context.run = live.run
            cleanup.enter_context(self._saving_on_error())
            env_context = family_of(config.env).during_training(live, lambda: self.save_point(mid_rollout=True))
            self.env_callbacks = cleanup.enter_context(env_context)
            yield self

    @contextlib.contextmanager
    def _saving_on_error(self) -> Iterator[None]:
        live, run = self.live, self.live.run
        try:
            yield
        except (Exception, KeyboardInterrupt) as raised:
            diverged = divergence(self.model, raised)
            error = NotFinite(f"{self.config.env_name}: {diverged}") if diverged else raised
            with contextlib.suppress(OSError, ZooError):
                run.update(**live.progress())
                # Until a resume is complete, the weights may be a callback's and not the run's.
                if self.model.num_timesteps > 0 and not diverged and self.point is None:
                    live.save_model(run.final_model)
                    self.record.draw_curve()
            step = run.record()["resume_steps"]
            advice = f"The run can go on from step {step}: {command('train', '--resume', run.path)}"
            # An env that has refused a forbidden action would do so again.
            if not isinstance(error, ZooError | KeyboardInterrupt | OSError):
                with contextlib.suppress(Exception):
                    advice = unused_masks_warning(self.config, live.env) or advice
            error.add_note(advice)
            if diverged:
                raise error from None
            raise

    def _record_fallback(self, step: int, reason: str) -> None:
        """Say and record that torch does the kernels' work from this step, for as long as the reason holds."""
        say_fallback(step, reason, self.config.say)
        known = self.live.run.record().get("torch_fallbacks", {})
        self.live.run.update(torch_fallbacks={**known, reason: min(step, known.get(reason, step))})

    def restore(self) -> None:
        """Start the logs anew, or go back to the resume point."""
        config, live = self.config, self.live
        if self.point is not None:
            self.state.restore(self.point)
            return
        live.episodes.start_anew()
        self.evaluator.load_state_dict({})
        if self.record.was_started:
            self.record.resumed(0, [])
            return
        details = f"seed {config.seed}, engine {engine_of(self.model)}"
        config.say(f"Training {config.algo} on {config.env_name} for {config.n_timesteps:,} steps ({details}).")
        config.say(f"Run folder: {live.run.path}")

    def finish_restore(self, point: State) -> None:
        """The rest of `restore`, once the callbacks have started."""
        self.record.resumed(self.model.num_timesteps, self.state.finish_restore(point))

    def _ensure_restored(self) -> None:
        if self.point is not None:
            self.finish_restore(self.point)
            self.point = None

    def learn(self) -> None:
        config, live, model = self.config, self.live, self.model
        own: list[BaseCallback] = [self.evaluator]
        own += [Checkpointer(live)] if config.save_freq > 0 else []
        own += [VideoRecorder(live, config.video_every)] if config.video_every else []
        is_watched = sys.stderr.isatty() or notebook.is_notebook()
        bars = [ProgressBar(live)] if config.progress or (config.verbose and is_watched) else []
        callback = RunCallbacks(self.user_callbacks, [*own, *self.env_callbacks, *bars])

        spec = algorithm_of(config)
        log_interval = inspect.signature(spec.base_class().learn).parameters["log_interval"].default
        if config.log_interval != -1:
            log_interval = config.log_interval if config.log_interval > 0 else None
        if log_interval is not None and hasattr(model, "rollout_buffer"):
            model.control.rollouts_per_log, log_interval = log_interval, 1
        model.control.between_updates = self._between_updates
        self.next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        live.stopper.start_clock()
        try:
            remaining = config.n_timesteps - model.num_timesteps
            model.learn(remaining, callback=callback, log_interval=log_interval, reset_num_timesteps=False)
        except TrainingOver:
            callback.on_training_end()
        finally:
            for bar in bars:
                bar.close()
        self._ensure_restored()

    def save_point(self, *, is_last: bool = False, **options: Any) -> None:
        """:param options: those of `RunState.capture`"""
        self.evaluator.collect()
        with self.model.control.stopwatch.timing("saving"):
            self.points.save(lambda: self.state.capture(**options), is_last)

    def _between_updates(self) -> None:
        self._ensure_restored()
        self.pause()

    def pause(self) -> None:
        live, stopper = self.live, self.live.stopper
        stopper.check_limits(self.model._n_updates)
        if stopper.reason:
            raise TrainingOver
        if stopper.signal_number or live.wants_resume_point or self.points.is_due():
            self.save_point()
            self.record.sources.drop_outputs()
            live.wants_resume_point = False
            live.run.update(resume_steps=self.model.num_timesteps)
            if stopper.signal_number:
                raise stopper.interruption()
        if time.monotonic() > self.next_heartbeat:
            check_weights(self.model)
            self.evaluator.collect(wait=False)
            live.run.update(**live.progress())
            self.next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        # After the resume point, from which a resumed run comes through here once more.
        for addon in live.addons:
            addon.drive()
        # An add-on may have taken the last steps itself.
        if live.addons and self.model.num_timesteps >= self.config.n_timesteps:
            raise TrainingOver

    def keeps_buffer(self) -> bool:
        """Whether the last resume point holds the replay buffer. Nobody trains on a search's trial."""
        return not self.config.is_candidate

    def finish(self) -> None:
        config, live, model, run = self.config, self.live, self.model, self.live.run
        live.save_model(run.final_model)
        self.evaluator.finish()
        if model.logger.name_to_value:
            model.logger.dump(model.num_timesteps)
        if config.save_replay_buffer and algorithm_of(config).replays:
            with model.control.stopwatch.timing("saving"), files.replacing(run.replay_buffer) as scratch:
                model.save_replay_buffer(Path(scratch))
        # One last point stays, from which a larger budget can go on.
        stopped_early = self.user_callbacks.asked_to_stop
        self.save_point(is_last=True, with_replay=self.keeps_buffer(), mid_rollout=stopped_early)

        steps, reason = model.num_timesteps, live.stopper.reason
        run.update(steps=steps, resume_steps=steps)
        scores = score_live_run(live)
        self.record.finish(reason, diagnosis=diagnose_live_run(live, scores), **live.progress())
        seconds = live.stopper.elapsed()
        frames = f" ({steps * live.frames_per_step:,} frames)" if live.frames_per_step > 1 else ""
        cause = f", as {reason}" if reason else ""
        config.say(f"Finished {steps:,} steps{frames} in {seconds:.1f} s{cause}. Saved {run.final_model}")
        shares = (f"{phase} {part:.1f} s ({part / seconds:.0%})" for phase, part in live.time_split().items())
        config.say(f"  Time:      {', '.join(shares)}")
        say_if_workers_would_help(config, model, seconds)
        say_results(config, run, scores)
        self.record.say_next_steps(can_fine_tune=True)
        say_how_to_train_on(run, config)
