"""ExperimentManager: make the envs, the model and the callbacks, learn, and save."""

import contextlib
import dataclasses
import functools
import inspect
import secrets
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed

from rl_zoo.addons.base import changes_batches
from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.managed import manage
from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.run_config import RunConfig, is_game_file
from rl_zoo.core import files
from rl_zoo.core.console import note
from rl_zoo.core.process.children import handling_stop_signals
from rl_zoo.core.spaces import check_same_spaces, describe_spaces
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.envs.vector.standard_spaces import key_order
from rl_zoo.envs.video import grab_frame
from rl_zoo.experiment import record as outcome
from rl_zoo.experiment.agent import Agent
from rl_zoo.experiment.building.addon_context import make_addons, start_addons
from rl_zoo.experiment.building.fine_tuning import start_from_parent
from rl_zoo.experiment.building.models import choose_engine, default_threads, make_model, on_earlier_device
from rl_zoo.experiment.building.sizes import check_envs_fit
from rl_zoo.experiment.callbacks.evaluator import EvaluationHook, Evaluator
from rl_zoo.experiment.callbacks.hooks import (
    Checkpointer,
    ProgressBar,
    RunCallbacks,
    UserCallbacks,
    VideoRecorder,
    make_user_callbacks,
)
from rl_zoo.experiment.checkpoint.points import ResumePoints, State
from rl_zoo.experiment.checkpoint.run_state import RunState, has_plain_buffer, reset_env
from rl_zoo.experiment.evaluation import evaluation_config, make_env
from rl_zoo.experiment.live_run import Training
from rl_zoo.experiment.loading.archive import check_weights
from rl_zoo.experiment.logging import tracking
from rl_zoo.experiment.logging.episodes import EpisodeLog
from rl_zoo.experiment.logging.metrics import RunLogger
from rl_zoo.experiment.resolution.validation import check_env, check_masks, offers_unused_masks
from rl_zoo.experiment.stopping import Stopper, TrainingOver
from rl_zoo.games.keeper import GameKeeper
from rl_zoo.population.shared_replay import start_population
from rl_zoo.runs.run_dir import EPISODE_STEP, RunDir
from rl_zoo.runs.sources import SourceWatch

# Far from the training envs' seeds, and from those of the next runs in a sweep.
EVALUATION_SEED_OFFSET = 1_000_003
HEARTBEAT_SECONDS = 2


class ExperimentManager:
    """Trains one run: a new one, or the one in `run` from its last resume point."""

    def __init__(
        self,
        config: RunConfig,
        run: RunDir | None = None,
        callbacks: Sequence[BaseCallback] = (),
        on_evaluation: EvaluationHook | None = None,
    ) -> None:
        self.requested = config
        self.config = config if config.seed >= 0 else dataclasses.replace(config, seed=secrets.randbelow(2**31))
        self.run = run
        self.callbacks = list(callbacks)
        self.on_evaluation = on_evaluation
        self._cleanup = contextlib.ExitStack()

    def _say(self, message: str) -> None:
        if self.config.verbose:
            note(message)

    def dry_run(self) -> tuple[RunConfig, str]:
        """Build everything and write nothing. Returns the completed config, with no seed drawn, and its engine."""
        with self._cleanup:
            self._cleanup.enter_context(Stopper(self.config).watching_env())
            self._build(None)
        return dataclasses.replace(self.config, seed=self.requested.seed), self.engine

    def train(self) -> RunDir:
        stopper = Stopper(self.config)
        self.sources = SourceWatch(self.config)
        with self.sources, self._cleanup, outcome.disk_errors_explained(self.config):
            self._cleanup.enter_context(stopper.watching_env())
            self.config, state = on_earlier_device(self.config, self.run), None
            if self.run is not None:
                self._cleanup.enter_context(self.run.lock())
                files.remove_partial_files(self.run.path)
                self.points = ResumePoints(self.run.resume_folder, self.config.resume_interval)
                state = self.points.newest(warn=note) if self.run.is_ours else None
            self._build(state)
            self._cleanup.enter_context(handling_stop_signals(stopper.on_signal))
            if self.run is None:
                self.run = RunDir.claim(self.config)
                self._cleanup.enter_context(self.run.lock())
                self.points = ResumePoints(self.run.resume_folder, self.config.resume_interval)
            was_started = self.run.is_ours
            changes = outcome.record_start(self.run, self.requested, self.config, self.model, self.engine)
            changes += self.sources.record(self.run, is_continued=state is not None)
            if self.config.track:
                self._start_tracking(self.run)
            self._assemble(self.run, stopper)
            with outcome.stops_recorded(self.training, self.evaluator), self._game_kept():
                self._open(state)
                self._changes = changes
                if state is None:
                    outcome.announce(self.training, self.engine, changes if was_started else None)
                self._learn(state)
                self._finish()
        return self.run

    def _build(self, state: State | None) -> None:
        parts, callbacks = self._cleanup.enter_context(contextlib.ExitStack()), self.callbacks
        self._build_parts(state, parts)
        # A mask in `info` shows only after a reset, and an extra reset would disturb the envs that have none.
        if state is None and offers_unused_masks(self.config, self.env):
            self._say(f"{self.config.env_name} says which actions are valid, so action_masks is on.")
            parts.close()
            self.config, self.callbacks = self.config.with_hyperparams(action_masks=True), callbacks
            self._build_parts(state, parts)

    def _build_parts(self, state: State | None, cleanup: contextlib.ExitStack) -> None:
        config, spec, is_new = self.config, ALGORITHMS[self.config.algo], state is None
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        check_envs_fit(config)
        set_random_seed(config.seed)
        parent = Path(config.trained_agent) if is_new and config.trained_agent else None
        addons = self.addons = make_addons(config, parent, Agent, is_resumed=not is_new)
        self.env = cleanup.enter_context(
            contextlib.closing(make_env(config, "train", config.n_envs, config.seed, addons=addons))
        )
        if "policy" not in config.hyperparams:
            config = self.config = config.with_hyperparams(policy=spec.default_policy(self.env.observation_space))
        check_env(config, self.env)
        if self.run is not None and not is_new:
            check_same_spaces(
                self.run.record().get("spaces", {}), self.env, f"the run {self.run.path}", config.env_name
            )
        orders = {
            "env": base_of(self.env).describe_env()["key_order"],
            "agent": key_order(base_of(self.env).observation_space),
        }
        config = self.config = dataclasses.replace(
            config, key_orders={name: keys for name, keys in orders.items() if keys}
        )
        self.eval_env = None
        if config.eval_freq >= 0:
            seed = (config.seed + EVALUATION_SEED_OFFSET) % 2**32
            self.eval_env = make_env(evaluation_config(config), "evaluate", config.n_eval_envs, seed, addons=addons)
            cleanup.callback(self.eval_env.close)
            check_same_spaces(describe_spaces(self.env), self.eval_env, config.env_name, "the evaluation env")
        if config.video_every:
            with (
                random_state_kept(),
                contextlib.closing(make_env(config, "evaluate", 1, config.seed, "rgb_array", addons=addons)) as env,
            ):
                env.reset()
                grab_frame(env)
        with tracking.placeholder_run(config):
            self._configured_callbacks = make_user_callbacks(config)
        self.callbacks = [*self._configured_callbacks, *self.callbacks]

        self.model = make_model(config, self.env, share_frames=not has_plain_buffer(state))
        if parent is not None:
            start_from_parent(config, self.model, self._say)
        torch.set_num_threads(config.num_threads if config.num_threads > 0 else default_threads(self.model))
        self.engine = choose_engine(config, self.model, self._say)
        self.callbacks = [*start_addons(addons, config, self.model, cleanup), *self.callbacks]
        self.callbacks = [*start_population(config, self.model, addons), *self.callbacks]
        if is_new:
            reset_env(self.model)
            check_masks(config, self.env)

    def _start_tracking(self, run: RunDir) -> None:
        """The config's callbacks are made again, as they may hold on to the W&B run."""
        with random_state_kept():
            self._cleanup.enter_context(tracking.tracked(self.config, run))
            remade = dict(zip(map(id, self._configured_callbacks), make_user_callbacks(self.config), strict=True))
        self.callbacks = [remade.get(id(callback), callback) for callback in self.callbacks]

    def _assemble(self, run: RunDir, stopper: Stopper) -> None:
        config = self.config
        keys = list(config.hyperparams.get("monitor_kwargs", {}).get("info_keywords", ()))
        is_goal_env = (
            isinstance(self.env.observation_space, spaces.Dict) and "desired_goal" in self.env.observation_space.spaces
        )
        keys += ["is_success"] if is_goal_env and "is_success" not in keys else []
        frames_per_step = base_of(self.env).describe_env()["frames_per_step"]
        keys += [EPISODE_STEP] if frames_per_step > 1 else []
        episodes = EpisodeLog(run, config.n_envs, config.env, keys, stopper.elapsed)
        self._cleanup.callback(outcome.close_quietly, episodes)
        base_of(self.env).on_episode = episodes.add
        control = manage(self.model, config.n_timesteps)
        self.training = Training(
            config,
            run,
            self.model,
            control,
            self.env,
            self.eval_env,
            episodes,
            stopper,
            self.addons,
            frames_per_step=frames_per_step,
        )
        if isinstance(self.model, Compiled):
            self.model.watch.on_fallback = functools.partial(outcome.record_fallback, self.training)
        control.batch_hooks = [addon.on_batch for addon in self.addons if changes_batches(addon)]
        for addon in self.addons:
            addon.context.run = run
        self.evaluator = Evaluator(self.training, self.on_evaluation)
        self.state = RunState(self.training, self.evaluator, self.callbacks, self.points.replay)
        self.has_bar = config.progress or (config.verbose > 0 and sys.stderr.isatty())

    def _game_kept(self) -> contextlib.AbstractContextManager[None]:
        self.keeper = GameKeeper(self.training) if is_game_file(self.config.env) else None
        if self.keeper is None:
            return contextlib.nullcontext()
        return self.keeper.saving_on_stop(lambda: self.points.save(lambda: self.state.capture(mid_rollout=True)))

    def _open(self, state: State | None) -> None:
        """Start the logs, or go back to a resume point."""
        config, training = self.config, self.training
        tables = config.verbose > 1 or (config.verbose == 1 and (not sys.stderr.isatty() or config.log_interval > 0))
        logger = RunLogger(config, training.run, ALGORITHMS[config.algo].title, tables, state and state["logger"])
        self._cleanup.callback(outcome.close_quietly, logger)
        logger.extra_metrics = training.extra_metrics
        self.model.set_logger(logger)
        if state is None:
            training.episodes.start_anew()
            self.evaluator.load_state_dict({})
            return
        self.state.restore(state)
        if config.n_timesteps > training.control.budget:
            training.control.raise_budget(min(self.model.num_timesteps, config.n_timesteps - 1), config.n_timesteps)
            training.wants_resume_point = True

    def _learn(self, state: State | None) -> None:
        config, training = self.config, self.training
        self.user_callbacks = UserCallbacks(training, self.callbacks)
        callbacks: list[BaseCallback] = [self.evaluator]
        callbacks += [Checkpointer(training)] if config.save_freq > 0 else []
        callbacks += [VideoRecorder(training, config.video_every)] if config.video_every else []
        callbacks += [self.keeper] if self.keeper else []
        bar = [ProgressBar(training)] if self.has_bar else []
        callback = RunCallbacks(self.user_callbacks, [*callbacks, *bar])

        log_interval: Any = inspect.signature(self.model.learn).parameters["log_interval"].default
        if config.log_interval != -1:
            log_interval = config.log_interval if config.log_interval > 0 else None
        if log_interval is not None and hasattr(self.model, "rollout_buffer"):
            training.control.rollouts_per_log, log_interval = log_interval, 1
        self._to_restore, self._next_heartbeat = state, time.monotonic() + HEARTBEAT_SECONDS
        training.control.between_updates = self._between_updates
        training.stopper.start_clock()
        try:
            remaining = config.n_timesteps - self.model.num_timesteps
            self.model.learn(remaining, callback, log_interval=log_interval, reset_num_timesteps=False)
        except TrainingOver:
            callback.on_training_end()
        finally:
            for part in bar:
                part.close()
        self._restore_callbacks()

    def _restore_callbacks(self) -> None:
        if self._to_restore is not None:
            state, self._to_restore = self._to_restore, None
            outcome.announce(self.training, self.engine, self._changes + self.state.finish_restore(state))

    def _between_updates(self) -> None:
        training, stopper = self.training, self.training.stopper
        self._restore_callbacks()
        stopper.check_limits(self.model._n_updates)
        if stopper.reason:
            raise TrainingOver
        if stopper.signal_number or training.wants_resume_point or self.points.is_due():
            with training.control.stopwatch.timing("saving"):
                self.points.save(self.state.capture)
            self.sources.drop_outputs()
            training.wants_resume_point = False
            training.run.update(resume_steps=self.model.num_timesteps)
            if stopper.signal_number:
                raise stopper.interruption()
        if time.monotonic() > self._next_heartbeat:
            check_weights(self.model)
            outcome.record_progress(training, self.evaluator)
            self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        # After the resume point, from which a resumed run comes through here once more.
        for addon in self.addons:
            addon.drive()

    def _finish(self) -> None:
        config, model, run = self.config, self.model, self.training.run
        self.training.save_model(run.final_model)
        self.evaluator.finish()
        if model.logger.name_to_value:
            model.logger.dump(model.num_timesteps)
        with self.training.control.stopwatch.timing("saving"):
            if config.save_replay_buffer and hasattr(model, "save_replay_buffer"):
                with files.replacing(run.replay_buffer) as scratch:
                    model.save_replay_buffer(Path(scratch))
            # One last point stays, from which a larger budget can go on.
            stopped_early = self.user_callbacks.asked_to_stop
            self.points.save(
                lambda: self.state.capture(with_replay=config.save_replay_buffer, mid_rollout=stopped_early), keep=1
            )
        outcome.record_finish(self.training, self.evaluator)
