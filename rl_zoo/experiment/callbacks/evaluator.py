"""Evaluation during training, the best model, and the rules that stop a run on its scores."""

import dataclasses
import io
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.algos.step_budget import StepBudget
from rl_zoo.config.limits import total_excess
from rl_zoo.config.scenarios import scenarios_of
from rl_zoo.config.scoring import AGENT
from rl_zoo.core import files
from rl_zoo.core.process.forks import Fork
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.normalization import get_statistics, set_statistics
from rl_zoo.envs.vector.stack import load_vec_env, save_vec_env
from rl_zoo.experiment.building.envs import EVALUATION_SEED_OFFSET
from rl_zoo.experiment.evaluation import (
    Evaluation,
    Progress,
    episode_ends,
    exploration_kept,
    may_play_in_fork,
    score_episodes,
    sized_for,
)
from rl_zoo.experiment.live_run import LiveRun
from rl_zoo.experiment.scoring.plan import Plan
from rl_zoo.experiment.scoring.players import ModelPlayer
from rl_zoo.experiment.scoring.score import play
from rl_zoo.report.run_logs import METRIC_ARRAY

# Gets the step and the result of each periodic evaluation. It may return a reason to stop the run.
EvaluationHook = Callable[[int, Evaluation], str | None]

# --stop-reward asks for an early evaluation when this many training episodes reach it on average.
PROMISING_EPISODES = 10
# Once an evaluation has taken this long, the later ones go on beside training.
FORK_SECONDS = 0.25
_COUNTERS = ("best_evaluation", "best_excess", "best_training", "since_best", "episodes_at_last_check")
# What a resume point holds of each evaluation.
_SAVED = ("returns", "lengths", "successes", "capped", "metrics")


def write_evaluations(path: Path, history: list[tuple[int, float, Evaluation]]) -> None:
    """:param history: the step, the training time and the result of each evaluation"""
    if not history:
        path.unlink(missing_ok=True)
        return
    steps, seconds, results = zip(*history, strict=True)
    arrays: dict[str, Any] = {
        "results": [result.returns for result in results],
        "ep_lengths": [result.lengths for result in results],
    }
    if any(result.success_rate is not None for result in results):
        arrays["successes"] = np.nan_to_num([result.successes for result in results]).astype(bool)
    for name in results[0].metrics:
        arrays[METRIC_ARRAY + name] = [result.metrics[name] for result in results]
    content = io.BytesIO()
    np.savez(content, timesteps=steps, seconds=seconds, **arrays)
    files.write_bytes(path, content.getvalue())


class Evaluator(BaseCallback):
    """:param may_fork: whether nothing else waits for an evaluation's result, so that training need not"""

    def __init__(self, live: LiveRun, hook: EvaluationHook | None = None, may_fork: bool = False) -> None:
        super().__init__()
        self.live = live
        self.hook = hook
        self.history = live.evaluations
        self.best_evaluation = -math.inf
        # How far the best model is from keeping the run's limits.
        self.best_excess = math.inf if live.config.limits else 0.0
        self.best_training = -math.inf
        self.since_best = 0
        self.episodes_at_last_check = 0
        self._shares_env = family_of(live.config.env).is_shared
        self._episodes_when_due: int | None = None
        # The step and the training time of an evaluation that goes on beside training, and its process.
        self._pending: tuple[int, float, Fork[tuple[Evaluation, Any]]] | None = None
        self._is_worth_forking = False
        self._may_fork = (
            may_fork and hook is None and live.config.stop_reward is None and live.config.stop_patience is None
        )
        is_by_training = live.config.best_by == "train"
        self._training_check_frequency = max(live.config.n_timesteps // 100, 1000) if is_by_training else 0

    def _is_due(self) -> bool:
        """Where there is one instance of the env, its evaluation waits for the end of the training episode."""
        live = self.live
        if not self._shares_env:
            return live.is_due(live.config.eval_freq)
        if self._episodes_when_due is None and live.is_due(live.config.eval_freq):
            self._episodes_when_due = live.episodes.count
        if self._episodes_when_due in (None, live.episodes.count):
            return False
        self._episodes_when_due = None
        return True

    def _on_step(self) -> bool:
        live, config = self.live, self.live.config
        # At the budget, the closing evaluation is about to follow.
        if self._is_due() and self.num_timesteps < config.n_timesteps and not live.stopper.reason:
            self._periodic_evaluation()
        elif config.stop_reward is not None and self._looks_solved(config.stop_reward):
            self._evaluate()
        if live.is_due(self._training_check_frequency):
            self._keep_best_by_training()
        return True

    def step_budget(self) -> StepBudget:
        live, config = self.live, self.live.config
        steps = min(map(live.steps_until, (config.eval_freq, self._training_check_frequency)))
        if config.stop_reward is None:
            return StepBudget(steps)
        # A periodic evaluation puts off the look at the training episodes by one step.
        return StepBudget(1 if live.is_due(config.eval_freq) else steps, episodes=1)

    def _looks_solved(self, threshold: float) -> bool:
        episodes = self.live.episodes
        if self.live.stopper.reason or episodes.count < self.episodes_at_last_check + PROMISING_EPISODES:
            return False
        if (episodes.mean_return(PROMISING_EPISODES) or 0) < threshold:
            return False
        self.episodes_at_last_check = episodes.count
        return True

    def _evaluate_in_fork(self) -> tuple[Evaluation, Any]:
        """Returns the result, and the state in which it has left the env."""
        live = self.live
        live.config, live.stopper.signal_number = dataclasses.replace(live.config, verbose=0), None
        result = self._play()
        if self._is_best(result) and live.config.best_by != "train":
            live.save_model(live.run.best_model)
        return result, live.eval_env and save_vec_env(live.eval_env)

    def collect(self, *, wait: bool = True) -> None:
        """Take in the evaluation that is going on beside training, if there is one."""
        if self._pending is None or not (wait or self._pending[2].is_done()):
            return
        live, (step, seconds, fork), self._pending = self.live, self._pending, None
        with live.control.stopwatch.timing("evaluation"), random_state_kept():
            result, state = fork.result(live.stopper.poll)
            self._may_fork = not (live.eval_env and load_vec_env(live.eval_env, state))
        with self.model.logger.own_row():  # type: ignore[attr-defined]
            self._record(step, seconds, result)

    def close(self) -> None:
        if self._pending:
            self._pending[2].close()

    def _periodic_evaluation(self) -> None:
        self.collect()
        if self._may_fork and self._is_worth_forking:
            with self.live.control.stopwatch.timing("evaluation"):
                self._pending = self.model.num_timesteps, self.live.stopper.elapsed(), Fork(self._evaluate_in_fork)
            return
        result, patience = self._evaluate(), self.live.config.stop_patience
        self.since_best += 1
        if patience is not None and self.since_best > patience:
            self.live.stop(f"{patience} evaluations brought no new best (--stop-patience)")
        if self.hook is not None and (reason := self.hook(self.model.num_timesteps, result)):
            self.live.stop(reason)

    def _play(self) -> Evaluation:
        """The listed scenarios, or else the next episodes of the run's evaluation env."""
        live, config, env = self.live, self.live.config.for_evaluation(), self.live.eval_env
        if scenarios_of(config):
            plan = Plan(config.eval_episodes, (config.seed + EVALUATION_SEED_OFFSET) % 2**32)
            return play(ModelPlayer.in_training(self.model, live.env, live.addons), config, plan, live.stopper.poll)
        assert env is not None
        set_statistics(env, get_statistics(live.env))
        progress = Progress(config, result := Evaluation(), config.eval_episodes, live.stopper.poll, AGENT)
        with exploration_kept(self.model), sized_for(self.model, env):
            ends = episode_ends(self.model, env, config)
            return score_episodes(ends, env.num_envs, config.eval_episodes, progress.poll, into=result)

    def _rank(self, result: Evaluation) -> tuple[float, float]:
        """How far it is from keeping the limits, and its score."""
        config, objective = self.live.config, self.live.config.best_objective
        if objective.name == "success" and result.success_rate is None:
            raise config.error("best_by", "best_by: success needs an env that puts `is_success` in each last info.")
        return total_excess(config.limits, result.mean), objective.sign * result.mean(objective.name)

    def _is_best(self, result: Evaluation) -> bool:
        excess, score = self._rank(result)
        return (-excess, score) > (-self.best_excess, self.best_evaluation)

    def _evaluate(self) -> Evaluation:
        live, config, started = self.live, self.live.config, time.monotonic()
        with live.control.stopwatch.timing("evaluation"):
            result = self._play()
        if live.eval_env is not None and time.monotonic() - started > FORK_SECONDS:
            self._is_worth_forking = may_play_in_fork(config, live.eval_env)
        if self._record(self.model.num_timesteps, live.stopper.elapsed(), result) and config.best_by != "train":
            live.save_model(live.run.best_model)
        if config.stop_reward is not None and result.mean_return >= config.stop_reward and not self._rank(result)[0]:
            live.stop(f"an evaluation reached {config.stop_reward:g} (--stop-reward)")
        return result

    def _record(self, step: int, seconds: float, result: Evaluation) -> bool:
        """Returns whether it is the best so far."""
        self.history.append((step, seconds, result))
        write_evaluations(self.live.run.evaluations, self.history)
        self.logger.record("eval/mean_reward", result.mean_return)
        self.logger.record("eval/mean_ep_length", float(np.mean(result.lengths)))
        if result.success_rate is not None:
            self.logger.record("eval/success_rate", result.success_rate)
        for name in result.metrics:
            self.logger.record(f"eval/mean_{name}", result.mean(name))
        self.logger.record("time/total_timesteps", step, exclude="tensorboard")
        self.logger.dump(step)
        if is_best := self._is_best(result):
            (self.best_excess, self.best_evaluation), self.since_best = self._rank(result), 0
        self.live.config.say(f"Step {step:,}: {result}{' (new best)' if is_best else ''}")
        return is_best

    def _keep_best_by_training(self) -> None:
        score = self.live.episodes.mean_return()
        if score is not None and score > self.best_training:
            self.best_training = score
            self.live.save_model(self.live.run.best_model)

    def finish(self) -> None:
        """The closing evaluation, unless this very step has had one."""
        self.collect()
        if self.live.config.best_by == "train":
            self._keep_best_by_training()
        if self.live.eval_env is not None and (not self.history or self.history[-1][0] != self.model.num_timesteps):
            self._evaluate()

    def state_dict(self) -> dict[str, Any]:
        history = [
            (step, seconds, {name: getattr(result, name) for name in _SAVED}) for step, seconds, result in self.history
        ]
        return {**{name: getattr(self, name) for name in _COUNTERS}, "history": history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _COUNTERS if name in state})
        self.history[:] = [(step, seconds, Evaluation(**result)) for step, seconds, result in state.get("history", [])]
        write_evaluations(self.live.run.evaluations, self.history)
