"""Learning from a dataset, into an ordinary run folder."""

import contextlib
import copy
import dataclasses
import itertools
import math
import secrets
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import set_random_seed

from rl_zoo.algos.managed import Control
from rl_zoo.algos.table import ALGORITHMS, uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.console import command
from rl_zoo.core.errors import Interrupted, NotFinite, describe
from rl_zoo.core.process.children import handling_stop_signals
from rl_zoo.core.spaces import check_same_spaces, parts_of
from rl_zoo.datasets.agreement import agreement
from rl_zoo.datasets.settings import OfflineSettings
from rl_zoo.datasets.splits import split_episodes
from rl_zoo.datasets.transitions import Batch, Transitions
from rl_zoo.datasets.types import Dataset
from rl_zoo.envs.vector.view import EnvView, below_view
from rl_zoo.experiment import record as outcome
from rl_zoo.experiment.building.models import default_threads, make_model
from rl_zoo.experiment.callbacks.evaluator import Evaluator
from rl_zoo.experiment.evaluation import make_env
from rl_zoo.experiment.live_run import Training
from rl_zoo.experiment.loading.archive import check_weights, save_model
from rl_zoo.experiment.logging.episodes import EpisodeLog
from rl_zoo.experiment.logging.metrics import RunLogger
from rl_zoo.experiment.manager import EVALUATION_SEED_OFFSET
from rl_zoo.experiment.resolution.validation import check_env
from rl_zoo.experiment.stopping import Stopper
from rl_zoo.offline.config import LEARNERS
from rl_zoo.report.plots.learning_curve import draw_learning_curve
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.sources import SourceWatch

# One pass over a few hundred steps is too little to learn anything between two checks on the dev split.
MIN_EPOCH_UPDATES = 200
# A dev loss that falls by less than this share, or this amount, does not renew the patience. On easy data it creeps
# down for ever, and once every step is predicted rightly, it does so by a steady share.
MIN_GAIN, MIN_DROP = 0.01, 1e-4


class OfflineManager:
    """Trains one run. Its steps are gradient updates, and the env is stepped only to evaluate."""

    def __init__(self, config: RunConfig, dataset: Dataset, settings: OfflineSettings) -> None:
        self.requested, self.dataset, self.settings = config, dataset, settings
        self.config = config if config.seed >= 0 else dataclasses.replace(config, seed=secrets.randbelow(2**31))
        self.splits = split_episodes(len(dataset.episodes), settings.split, settings.split_seed)
        self.results: dict[str, Any] = {}
        self._cleanup = contextlib.ExitStack()

    def train(self) -> RunDir:
        sources = SourceWatch(self.config, [self.dataset.path])
        with sources, self._cleanup, outcome.disk_errors_explained(self.config):
            self._build()
            run = self._start_run()
            sources.record(run, is_continued=False)
            try:
                self._learn()
                self._finish()
            except (Exception, KeyboardInterrupt) as raised:
                error: BaseException = raised
                if outcome.divergence(self.model, raised):
                    error = NotFinite("The weights diverged, and were not saved. Try a lower --learning-rate.")
                status = "interrupted" if isinstance(error, Interrupted | KeyboardInterrupt) else "failed"
                with contextlib.suppress(OSError):
                    self._record(status=status, reason=describe(error)[-500:])
                if run.final_model.exists():
                    error.add_note(f"The weights of an earlier epoch are in {run.final_model}")
                if error is raised:
                    raise
                raise error from None
        return run

    def _build(self) -> None:
        config, dataset = self.config, self.dataset
        self._cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        set_random_seed(config.seed)
        self.env = self._cleanup.enter_context(contextlib.closing(make_env(config, "evaluate", 1, config.seed)))
        check_same_spaces(dataset.spaces, below_view(self.env), str(dataset.path), config.env_name)
        if "policy" not in config.hyperparams:
            policy = ALGORITHMS[config.algo].default_policy(self.env.observation_space)
            config = self.config = config.with_hyperparams(policy=policy)
        check_env(config, self.env)
        # The rollout or replay buffer is never filled, so its size must bring no warning and no refusal.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="You have specified a mini-batch size")
            self.model = make_model(config.with_hyperparams(n_timesteps=1), self.env)
        self.env.seed((config.seed + EVALUATION_SEED_OFFSET) % 2**32)
        torch.set_num_threads(config.num_threads if config.num_threads > 0 else default_threads(self.model))
        self.learner = LEARNERS[self.settings.method][config.algo](self.model, self.settings, masks=uses_masks(config))
        self.view = EnvView(self.env)
        self.train_steps, self.dev_steps, self.test_steps = (
            Transitions(dataset, episodes, self.view) for episodes in self.splits
        )
        if config.hyperparams.get("normalize"):
            self._gather_statistics(self.model.get_vec_normalize_env())

    def _gather_statistics(self, normalizer: Any) -> None:
        """Those that VecNormalize would have gathered over the training split."""
        steps = Transitions(self.dataset, self.splits.train, self.view.normalizer_input())
        for batch in steps.in_order(self.settings.batch_size) if normalizer.norm_obs else ():
            for key, tracker in parts_of(normalizer.obs_rms).items():
                tracker.update(parts_of(batch.observations)[key].astype(np.float64))
        for episode in self.splits.train:
            rewards = np.concatenate([piece.rewards for piece in steps.pieces(episode)]).tolist()
            returns = itertools.accumulate(rewards, lambda total, reward: total * normalizer.gamma + reward)
            normalizer.ret_rms.update(np.array(list(returns)))
        # The values that are learnt here must be on the scale that fine-tuning will use. Scores stay raw.
        setting = self.config.hyperparams["normalize"]
        normalizer.norm_reward = setting.get("norm_reward", True) if isinstance(setting, dict) else True

    def _start_run(self) -> RunDir:
        config, cleanup, stopper = self.config, self._cleanup, Stopper(self.config)
        cleanup.enter_context(stopper.watching_env())
        cleanup.enter_context(handling_stop_signals(stopper.on_signal))
        run = RunDir.claim(config)
        cleanup.enter_context(run.lock())
        outcome.record_start(run, self.requested, config, self.model, "sb3")
        episodes = EpisodeLog(run, 0, config.env, [], stopper.elapsed)
        eval_env = self.env if config.eval_freq >= 0 else None
        self.training = Training(config, run, self.model, Control(), self.env, eval_env, episodes, stopper, [])
        logger = RunLogger(config, run, ALGORITHMS[config.algo].title, config.verbose > 1, None)
        cleanup.callback(outcome.close_quietly, logger)
        self.model.set_logger(logger)
        self.evaluator = Evaluator(self.training)
        self.evaluator.init_callback(self.model)
        self._record()
        sizes = ", ".join(f"{len(episodes)} {name}" for name, episodes in self.splits._asdict().items())
        self.training.say(f"{self.dataset.path}: {self.dataset}. Episodes: {sizes}.")
        self.training.say(f"Training {config.algo}'s network by {self.settings.method} (seed {config.seed}).")
        self.training.say(f"Run folder: {run.path}")
        return run

    def _record(self, **changes: Any) -> None:
        described = {
            "dataset": str(self.dataset.path.resolve()),
            "mean_return": self.dataset.mean_return,
            "settings": dataclasses.asdict(self.settings),
            "episodes": {name: len(episodes) for name, episodes in self.splits._asdict().items()},
        }
        outcome.record_progress(self.training, self.evaluator, offline={**described, **self.results}, **changes)

    def _polled(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.training.stopper.poll()
            yield batch

    def _learn(self) -> None:
        model, settings, stopper, run = self.model, self.settings, self.training.stopper, self.training.run
        random = np.random.default_rng(self.config.seed)
        batches = self.train_steps.shuffled(settings.batch_size, random, with_next=self.learner.bootstraps)
        updates = max(math.ceil(len(self.train_steps) / settings.batch_size), MIN_EPOCH_UPDATES)
        stops_early = not self.learner.bootstraps and bool(self.splits.dev)
        best, to_beat, waited = math.inf, math.inf, 0
        kept: dict[str, torch.Tensor] = {}
        stopper.start_clock()
        for epoch in range(1, settings.epochs + 1):
            loss = self._log_epoch(epoch, self._train_epoch(itertools.islice(batches, updates)))
            if not kept or not stops_early or loss < best:
                best, kept = loss, copy.deepcopy(model.policy.state_dict())
                self.results["kept_epoch"] = epoch
                save_model(model, run, run.final_model)
            to_beat, waited = (loss - max(loss * MIN_GAIN, MIN_DROP), 0) if loss < to_beat else (to_beat, waited + 1)
            self._record()
            if stopper.signal_number:
                raise stopper.interruption()
            if stops_early and waited >= settings.patience:
                stopper.reason = f"the dev loss had not improved for {waited} epochs (--patience)"
            if stopper.reason:
                break
        model.policy.load_state_dict(kept)

    def _train_epoch(self, batches: Iterator[Batch]) -> dict[str, float]:
        model, stopper, metrics = self.model, self.training.stopper, defaultdict(list)
        for batch in batches:
            # Before the update, so that the closing evaluation always has a step of its own.
            if model.num_timesteps and self.training.is_due(self.config.eval_freq):
                self.evaluator.finish()
            model.policy.set_training_mode(True)
            for name, value in self.learner.update(batch).items():
                metrics[f"train/{name}"].append(value)
            model.num_timesteps = model._n_updates = model.num_timesteps + 1
            stopper.check_limits(model._n_updates)
            if stopper.reason or stopper.signal_number:
                break
        check_weights(model)
        return {name: float(np.mean(values)) for name, values in metrics.items()}

    def _agreement(self, steps: Transitions) -> dict[str, Any]:
        batches = self._polled(steps.in_order(self.settings.batch_size))
        pairs = (
            (
                batch.actions,
                self.model.predict(batch.observations, deterministic=True, **self.learner.masks_for(batch))[0],
            )
            for batch in batches
        )
        return agreement(pairs, self.env.action_space)

    def _log_epoch(self, epoch: int, metrics: dict[str, float]) -> float:
        """Returns the dev loss, or NaN if there is no dev split."""
        text = f"Epoch {epoch}: loss {metrics['train/loss']:.4g}"
        if self.splits.dev:
            self.model.policy.set_training_mode(False)
            batches = self.dev_steps.in_order(self.settings.batch_size, with_next=self.learner.bootstraps)
            with torch.no_grad():
                total = sum(
                    float(self.learner.held_out_loss(batch)) * len(batch.actions) for batch in self._polled(batches)
                )
            metrics["dev/loss"] = total / len(self.dev_steps)
            text += f", dev loss {metrics['dev/loss']:.4g}"
        for name, value in {**metrics, "train/epoch": epoch}.items():
            self.model.logger.record(name, value)
        self.model.logger.dump(self.model.num_timesteps)
        self.training.say(text)
        return metrics.get("dev/loss", math.nan)

    def _finish(self) -> None:
        training, run = self.training, self.training.run
        reason = training.stopper.reason
        training.say(f"Keeping the weights of epoch {self.results['kept_epoch']}{f', as {reason}' if reason else ''}.")
        for name, steps in (("dev", self.dev_steps), ("test", self.test_steps)):
            if steps.episodes:
                self.results[name] = self._agreement(steps)
        save_model(self.model, run, run.final_model)
        self.evaluator.finish()
        draw_learning_curve(run, f"{self.config.label} on {self.config.env_name}")
        self._record(status="finished", reason=reason)
        training.say(f"Finished {self.model.num_timesteps:,} updates in {training.stopper.elapsed():.1f} s.")
        training.say(f"  Watch it:  {command('enjoy', run.path)}")
        training.say(f"  Fine-tune: {command('train', '-i', run.final_model)}")
