"""ExperimentManager: from a resolved config to a finished run."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed

from rl_zoo.algos.managed import Managed
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.console import note
from rl_zoo.core.process.children import handling_stop_signals
from rl_zoo.core.spaces import check_same_spaces
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import import_user_modules
from rl_zoo.experiment.agent import make_addons
from rl_zoo.experiment.building.addons import ServeExtensions, start_addons
from rl_zoo.experiment.building.batches import idle_callbacks
from rl_zoo.experiment.building.collection import allow_chunks
from rl_zoo.experiment.building.devices import on_earlier_device
from rl_zoo.experiment.building.envs import (
    check_masks,
    completed,
    make_envs,
    offers_unused_masks,
    reset_env,
    scale_new_policy,
)
from rl_zoo.experiment.building.fine_tuning import start_from_parent
from rl_zoo.experiment.building.models import engine_of, make_model
from rl_zoo.experiment.building.sizes import check_envs_fit
from rl_zoo.experiment.building.workers import automatic_workers, resumed_workers
from rl_zoo.experiment.callbacks.evaluator import EvaluationHook
from rl_zoo.experiment.callbacks.user import make_user_callbacks
from rl_zoo.experiment.checkpoint.points import ResumePoints, State, has_plain_buffer
from rl_zoo.experiment.logging import tracking
from rl_zoo.experiment.record import open_run
from rl_zoo.experiment.resolution.defaults import unused_masks_warning
from rl_zoo.experiment.resolution.validation import check_settings
from rl_zoo.experiment.scoring.players import rehearse
from rl_zoo.experiment.stopping import Stopper
from rl_zoo.experiment.training import Parts, Training
from rl_zoo.runs.run_dir import RunDir


@dataclasses.dataclass(frozen=True)
class ExperimentManager:
    """Trains one run: a new one, or the one in `run` from its last resume point."""

    config: RunConfig
    run: RunDir | None = None
    callbacks: Sequence[BaseCallback] = ()
    on_evaluation: EvaluationHook | None = None
    make_training: Callable[..., Training] = Training

    # The classes that go before the algorithm's.
    mixins = tuple[type, ...]([Managed])

    def train(self) -> RunDir:
        with open_run(self.config, self.run) as record, contextlib.ExitStack() as cleanup:
            config = on_earlier_device(self.config.with_seed(), self.run)
            stopper = self._watch(config, cleanup)
            points = ResumePoints(self.run, config.resume_interval) if self.run else None
            point = points.newest() if points else None
            parts = self._build(config, point, cleanup)

            cleanup.enter_context(handling_stop_signals(stopper.on_signal))
            run = record.start_training(parts.config, parts.model, is_continued=point is not None)
            with record.stops_recorded():
                parts = self._tracked(parts, run, cleanup)
                points = points or ResumePoints(run, config.resume_interval)
                with self.make_training(parts, record, points, point, stopper, self.on_evaluation).opened() as training:
                    training.restore()
                    training.learn()
                    training.finish()
        return run

    def dry_run(self) -> tuple[RunConfig, str]:
        """Build everything and write nothing. Returns the completed config, with no seed drawn, and its engine."""
        with contextlib.ExitStack() as cleanup:
            config = self.config.with_seed()
            self._watch(config, cleanup)
            parts = self._build(config, None, cleanup)
        return dataclasses.replace(parts.config, seed=self.config.seed), engine_of(parts.model)

    @staticmethod
    def _watch(config: RunConfig, cleanup: contextlib.ExitStack) -> Stopper:
        import_user_modules(config)
        stopper = Stopper(config)
        cleanup.enter_context(stopper.watching_env())
        return stopper

    def _build(self, config: RunConfig, point: State | None, cleanup: contextlib.ExitStack) -> Parts:
        """Make the add-ons, the envs, the callbacks and the model. Nothing is written."""
        closing = cleanup.enter_context(contextlib.ExitStack())
        closing.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        check_envs_fit(config)
        set_random_seed(config.seed)

        parent = Path(config.trained_agent) if config.trained_agent and point is None else None
        addons = make_addons(config, parent, is_resumed=point is not None)
        n_workers = resumed_workers(config, point) if point else automatic_workers(config, bool(self.callbacks))
        if n_workers:
            config.say(f"Env: {config.env_name} steps in {n_workers} worker processes. --vec-env dummy turns that off.")
        envs = make_envs(config, addons, closing, n_workers)
        if self.run is not None and point is not None:
            check_same_spaces(self.run.record()["spaces"], envs.train, f"the run {self.run.path}", config.env_name)
        if envs.train.num_envs != config.n_envs:
            # The env has a size of its own, and the config had left it open.
            config = config.with_hyperparams(n_envs=envs.train.num_envs)
            check_settings(config)
        config = completed(config, envs.train)
        if point is None:
            rehearse(config, addons)
        with tracking.placeholder_run(config):
            configured = make_user_callbacks(config)

        model = make_model(config, envs.train, self.mixins, leads=True, share_frames=not has_plain_buffer(point))
        if parent is not None:
            start_from_parent(config, model)
        elif point is None:
            scale_new_policy(config, model, addons)
        own = [*idle_callbacks(envs.train), *start_addons(addons, config, model, closing)]
        parts = self._extended(Parts(config, envs, model, addons, own, configured, list(self.callbacks)))
        if point is None:
            reset_env(model)
            check_masks(config, envs.train)
        # A mask in `info` shows only after a reset, and an extra reset would disturb the envs that have none.
        if point is None and offers_unused_masks(config, envs.train):
            config.say(f"{config.env_name} says which actions are valid, so action_masks is on.")
            closing.close()
            return self._build(config.with_hyperparams(action_masks=True), None, cleanup)
        if warning := unused_masks_warning(config, envs.train):
            if config.hyperparams.get("action_items"):
                raise config.error("action_items", warning)
            note(warning)
        if all(addon.allows_chunks for addon in addons) and all(
            isinstance(x, ServeExtensions) for x in parts.own_callbacks
        ):
            allow_chunks(config, model, len(parts.callbacks) > len(parts.own_callbacks))
        return parts

    def _extended(self, parts: Parts) -> Parts:
        """For a subclass to add to what has been built."""
        return parts

    @staticmethod
    def _tracked(parts: Parts, run: RunDir, cleanup: contextlib.ExitStack) -> Parts:
        """With --track, start the W&B run. The config's callbacks are made again, as they may hold on to it."""
        if not parts.config.track:
            return parts
        with random_state_kept():
            cleanup.enter_context(tracking.tracked(parts.config, run))
            return dataclasses.replace(parts, configured_callbacks=make_user_callbacks(parts.config))
