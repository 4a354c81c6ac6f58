"""Learning from a dataset, into an ordinary run folder."""

import contextlib
import copy
import dataclasses
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import set_random_seed

from rl_zoo.algos.managed import Managed
from rl_zoo.algos.table import algorithm_of, uses_masks
from rl_zoo.config.imports import import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import NotFinite
from rl_zoo.core.process.children import handling_stop_signals
from rl_zoo.core.spaces import check_same_spaces, parts_of
from rl_zoo.datasets.agreement import agreement
from rl_zoo.datasets.settings import OfflineSettings, split_episodes
from rl_zoo.datasets.transitions import DatasetRows, Transitions
from rl_zoo.datasets.types import Dataset
from rl_zoo.envs.vector.view import EnvView, below_view
from rl_zoo.experiment.building.envs import EVALUATION_SEED_OFFSET, check_env, completed, make_env, scale_new_policy
from rl_zoo.experiment.building.models import make_model
from rl_zoo.experiment.callbacks.evaluator import Evaluator
from rl_zoo.experiment.live_run import LiveRun
from rl_zoo.experiment.loading.archive import check_weights, divergence, save_model
from rl_zoo.experiment.logging.episodes import EpisodeLog
from rl_zoo.experiment.logging.metrics import RunLogger
from rl_zoo.experiment.record import RunRecord, close_quietly, open_run
from rl_zoo.experiment.scoring.final import say_results, score_live_run
from rl_zoo.experiment.stopping import Stopper
from rl_zoo.offline.config import LEARNERS
from rl_zoo.offline.learner import OfflineLearner
from rl_zoo.runs.run_dir import RunDir

# One pass over a few hundred steps is too little to learn anything between two checks on the dev split.
MIN_EPOCH_UPDATES = 200
# A dev loss that falls by less than this share, or this amount, does not renew the patience. On easy data it creeps
# down for ever, and once every step is predicted rightly, it does so by a steady share.
MIN_GAIN, MIN_DROP = 0.01, 1e-4


def train_offline(requested: RunConfig, dataset: Dataset, settings: OfflineSettings) -> RunDir:
    """Train one run. Its steps are gradient updates, and the env is stepped only to evaluate."""
    config = requested.with_seed()
    with open_run(requested, data=[dataset.path]) as record, contextlib.ExitStack() as cleanup:
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        set_random_seed(config.seed)
        env = cleanup.enter_context(contextlib.closing(make_env(config, "evaluate", 1, config.seed)))
        check_same_spaces(dataset.spaces, below_view(env), str(dataset.path), config.env_name)
        config = completed(config, env)
        check_env(config, env)
        # The rollout or replay buffer is never filled, so its size must bring no warning and no refusal.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="You have specified a mini-batch size")
            own = [import_object(str(algorithm_of(config).ours))] if settings.method == "cql" else []
            brief = dataclasses.replace(config.with_hyperparams(n_timesteps=1), engine="sb3")
            model = make_model(brief, env, (Managed, *own), leads=True)
        scale_new_policy(config, model, [])
        env.seed((config.seed + EVALUATION_SEED_OFFSET) % 2**32)
        data = OfflineData(config, dataset, settings, model)
        learner = LEARNERS[settings.method][config.algo](model, settings, uses_masks(config))

        stopper = Stopper(config)
        cleanup.enter_context(stopper.watching_env())
        cleanup.enter_context(handling_stop_signals(stopper.on_signal))
        run = record.start_training(config, model)
        with record.stops_recorded():
            model.set_logger(RunLogger(config, run, algorithm_of(config).title, config.verbose > 1, None))
            cleanup.callback(close_quietly, model.logger)
            episodes = EpisodeLog(run, 0, config.env, [], stopper.elapsed)
            live = LiveRun(config, run, model, env, env if config.eval_freq >= 0 else None, episodes, stopper, [])
            OfflineTraining(live, record, data, learner).train()
    return run


class OfflineData:
    """A dataset's splits, as the model sees them."""

    def __init__(self, config: RunConfig, dataset: Dataset, settings: OfflineSettings, model: Any) -> None:
        self.config, self.dataset, self.settings, self.view = config, dataset, settings, EnvView(model.env)
        self.splits = split_episodes(len(dataset.episodes), settings.split, settings.split_seed)
        self.train, self.dev, self.test = (Transitions(dataset, episodes, self.view) for episodes in self.splits)
        if config.hyperparams.get("normalize"):
            self._gather_statistics(model.get_vec_normalize_env())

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


class OfflineTraining:
    def __init__(self, live: LiveRun, record: RunRecord, data: OfflineData, learner: OfflineLearner) -> None:
        self.live, self.record, self.data, self.learner = live, record, data, learner
        self.config, self.model, self.settings = live.config, live.model, data.settings
        self.evaluator = Evaluator(live)
        self.evaluator.init_callback(live.model)
        self.results: dict[str, Any] = {}

    def train(self) -> None:
        config, dataset, run = self.config, self.data.dataset, self.live.run
        run.update(**self._progress())
        sizes = ", ".join(f"{len(episodes)} {name}" for name, episodes in self.data.splits._asdict().items())
        config.say(f"{dataset.path}: {dataset}. Episodes: {sizes}.")
        config.say(f"Training {config.algo}'s network by {self.settings.method} (seed {config.seed}).")
        config.say(f"Run folder: {run.path}")
        try:
            self._learn()
            self._finish()
        except (Exception, KeyboardInterrupt) as raised:
            diverged = NotFinite("The weights diverged, and were not saved. Try a lower --learning-rate.")
            error = diverged if divergence(self.model, raised) else raised
            with contextlib.suppress(OSError):
                run.update(**self._progress())
            if run.final_model.exists():
                error.add_note(f"The weights of an earlier epoch are in {run.final_model}")
            if error is diverged:
                raise error from None
            raise

    def _progress(self) -> dict[str, Any]:
        described = {
            "dataset": str(self.data.dataset.path.resolve()),
            "mean_return": self.data.dataset.mean_return,
            "settings": dataclasses.asdict(self.settings),
            "episodes": {name: len(episodes) for name, episodes in self.data.splits._asdict().items()},
        }
        return {**self.live.progress(), "offline": {**described, **self.results}}

    def _polled(self, batches: Iterator[DatasetRows]) -> Iterator[DatasetRows]:
        for batch in batches:
            self.live.stopper.poll()
            yield batch

    def _learn(self) -> None:
        model, settings, stopper, run = self.model, self.settings, self.live.stopper, self.live.run
        random = np.random.default_rng(self.config.seed)
        batches = self.data.train.shuffled(settings.batch_size, random, with_next=self.learner.bootstraps)
        updates = max(math.ceil(len(self.data.train) / settings.batch_size), MIN_EPOCH_UPDATES)
        stops_early = not self.learner.bootstraps and bool(self.data.splits.dev)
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
            run.update(**self._progress())
            if stopper.signal_number:
                raise stopper.interruption()
            if stops_early and waited >= settings.patience:
                stopper.reason = f"the dev loss had not improved for {waited} epochs (--patience)"
            if stopper.reason:
                break
        model.policy.load_state_dict(kept)

    def _train_epoch(self, batches: Iterator[DatasetRows]) -> dict[str, float]:
        model, stopper, metrics = self.model, self.live.stopper, defaultdict(list)
        for batch in batches:
            # Before the update, so that the closing evaluation always has a step of its own.
            if model.num_timesteps and self.live.is_due(self.config.eval_freq):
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
        def predict(batch: DatasetRows) -> np.ndarray:
            return self.model.predict(batch.observations, deterministic=True, **self.learner.masks_for(batch))[0]

        pairs = ((batch.actions, predict(batch)) for batch in self._polled(steps.in_order(self.settings.batch_size)))
        return agreement(pairs, self.live.env.action_space)

    def _log_epoch(self, epoch: int, metrics: dict[str, float]) -> float:
        """Returns the dev loss, or NaN if there is no dev split."""
        text = f"Epoch {epoch}: loss {metrics['train/loss']:.4g}"
        if self.data.splits.dev:
            self.model.policy.set_training_mode(False)
            batches = self.data.dev.in_order(self.settings.batch_size, with_next=self.learner.bootstraps)
            with torch.no_grad():
                total = sum(
                    float(self.learner.held_out_loss(batch)) * len(batch.actions) for batch in self._polled(batches)
                )
            metrics["dev/loss"] = total / len(self.data.dev)
            text += f", dev loss {metrics['dev/loss']:.4g}"
        for name, value in {**metrics, "train/epoch": epoch}.items():
            self.model.logger.record(name, value)
        self.model.logger.dump(self.model.num_timesteps)
        self.config.say(text)
        return metrics.get("dev/loss", math.nan)

    def _finish(self) -> None:
        live, run = self.live, self.live.run
        reason = live.stopper.reason
        self.config.say(
            f"Keeping the weights of epoch {self.results['kept_epoch']}{f', as {reason}' if reason else ''}."
        )
        for name, steps in (("dev", self.data.dev), ("test", self.data.test)):
            if steps.episodes:
                self.results[name] = self._agreement(steps)
        self.learner.finish()
        save_model(self.model, run, run.final_model)
        self.evaluator.finish()
        scores = score_live_run(live)
        self.record.finish(reason, self.config.label, **self._progress())
        self.config.say(f"Finished {self.model.num_timesteps:,} updates in {live.stopper.elapsed():.1f} s.")
        say_results(self.config, run, scores)
        self.record.say_next_steps(can_fine_tune=True)
