"""PPO and A2C on the compiled engine. SB3's loop, buffer, callbacks and logs stay; the arithmetic moves to kernels."""

import math
import sys
from collections.abc import Callable
from operator import itemgetter
from typing import Any, cast

import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.collection.watched import WatchedStep
from rl_zoo.algos.compiled.networks.actor_critic import CompiledPolicy, why_not_policy
from rl_zoo.algos.compiled.networks.binding import clip_and_step
from rl_zoo.algos.compiled.networks.features import batch_length
from rl_zoo.algos.rollouts import OwnRollouts, bounded
from rl_zoo.core.spaces import map_parts
from rl_zoo.engine import actor_critic as kernels
from rl_zoo.engine.actor_critic import Objective, Rollout
from rl_zoo.engine.programs.callbacks import raising_callbacks_errors

_COLUMNS = ("values", "log_probs", "advantages", "returns")
# A kernel can't be interrupted, so it is given no more than this at once, beyond one epoch.
_JOINED_SAMPLES = 2**16


def _limit(value: float | None) -> float:
    return math.inf if value is None else float(value)


def _losses(statistics: np.ndarray, policy_name: str) -> dict[str, float]:
    """By SB3's names, of which the policy loss's differs between PPO and A2C."""
    columns = {"entropy_loss": kernels.ENTROPY_LOSS, policy_name: kernels.POLICY_LOSS, "value_loss": kernels.VALUE_LOSS}
    return {name: statistics[column] for name, column in columns.items()}


class CompiledOnPolicy(Compiled, OwnRollouts):
    """Acting and advantages."""

    kernels = (kernels.train_epoch, kernels.act, kernels.estimate_advantages, kernels.bootstrap)
    buffer_classes: tuple[type, ...] = (RolloutBuffer, DictRolloutBuffer)

    def _why_not_covered(self) -> str | None:
        if type(self.rollout_buffer) not in self.buffer_classes:
            return why_not_policy(self) or f"the rollout buffer is {type(self.rollout_buffer).__name__}"
        return why_not_policy(self)

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.policy.optimizer]

    def _minibatch_size(self) -> int:
        return self.rollout_buffer.buffer_size * self.n_envs

    def _make_compiled(self, rows: int) -> CompiledPolicy:
        return CompiledPolicy(self, max(rows, self._minibatch_size()))

    def _has_own_rollouts(self) -> bool:
        return self._bind() is not None

    def _actor(self) -> Any:
        return self._bind() or super()._actor()

    def _step_function(self, env: VecEnv) -> Callable[[np.ndarray], Any]:
        compiled = self._compiled
        if compiled is None or self._vec_normalize_env is None:
            return env.step
        if compiled.watched_step is None or compiled.watched_step.env is not env:
            compiled.watched_step = WatchedStep(env)
        return cast(WatchedStep, compiled.watched_step)

    def _may_change_actor(self) -> bool:
        return self._is_watched()

    def _compiled_actions(self, observation: Any, deterministic: bool, masks: Any = None) -> np.ndarray | None:
        n = batch_length(observation, self.observation_space)
        if not n or (compiled := self._bind(n)) is None:
            return None
        noise = None if deterministic else compiled.draw_noise(n)
        return bounded(self.policy, compiled.choose(*compiled.actor(compiled.features(observation)), noise, masks)[0])

    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        actions = self._compiled_actions(observation, deterministic)
        if actions is None:
            return super().predict(observation, state, episode_start, deterministic)
        return actions, state

    def _flatten_buffer(self, buffer: Any) -> None:
        for name in vars(buffer).keys() & {"observations", "actions", "action_masks", *_COLUMNS}:
            setattr(buffer, name, map_parts(buffer.swap_and_flatten, getattr(buffer, name)))
        buffer.generator_ready = True

    def _samples(self, compiled: CompiledPolicy) -> tuple[Rollout, np.ndarray | None]:
        """The rollout in SB3's order and, unless a CNN makes them, the inputs. It leaves the buffer as `get` does."""
        buffer: Any = self.rollout_buffer
        assert buffer.full, "n_steps is not the size of the rollout buffer"
        if not buffer.generator_ready:
            self._flatten_buffer(buffer)
        n = len(buffer.actions)
        tables = (buffer.actions, getattr(buffer, "action_masks", np.zeros((n, 0))))
        columns = (getattr(buffer, name).ravel() for name in _COLUMNS)
        data = Rollout(*(np.ascontiguousarray(part, np.float32) for part in (*tables, *columns)))
        return data, None if compiled.features.has_weights else self._inputs(compiled, slice(None))

    def _inputs(self, compiled: CompiledPolicy, rows: Any) -> np.ndarray:
        """The network's inputs for these rows of the flattened buffer."""
        features, observations = compiled.features, map_parts(itemgetter(rows), self.rollout_buffer.observations)
        if features.has_weights:
            return features(observations)
        size = (len(self.rollout_buffer.actions[rows]), features.n_inputs)
        return features(observations, np.empty(size, np.float32))

    def _train_epoch(
        self,
        compiled: CompiledPolicy,
        objective: Objective,
        data: Rollout,
        inputs: np.ndarray | None,
        order: np.ndarray,
    ) -> tuple[np.ndarray, bool]:
        """The statistics of each minibatch, and whether the KL limit ended the epoch."""
        size, network, passes, head = self._minibatch_size(), compiled.learning, compiled.passes, compiled.head
        statistics = np.empty((-(-len(order) // size), kernels.N_STATISTICS))
        if inputs is not None:
            optimizer = compiled.parameters.optimizer()
            network.draw_dropout()
            with raising_callbacks_errors():
                steps = kernels.train_epoch(passes, head, optimizer, objective, data, inputs, order, size, statistics)
            return statistics[: steps + 1], steps < len(statistics)
        for index, row in enumerate(statistics):
            rows = order[index * size : (index + 1) * size]
            network(self._inputs(compiled, rows))
            kernels.loss_gradients(passes, head, objective, data, rows, row)
            if row[kernels.APPROX_KL] > objective.max_kl:
                return statistics[: index + 1], True
            network.execute(passes.backward, len(rows))
            compiled.features.backward(compiled.grad_inputs[: len(rows), : len(compiled.features.bias)])
            clip_and_step([compiled.parameters], objective.max_grad_norm, compiled.features.pool)
        return statistics, False

    def _record_update(self, compiled: CompiledPolicy, data: Rollout, **metrics: float) -> None:
        returns, errors = data.returns - data.returns.sum() / len(data.returns), data.returns - data.values
        errors -= errors.sum() / len(errors)
        variance = float(returns @ returns)
        metrics["explained_variance"] = 1 - float(errors @ errors) / variance if variance else math.nan
        if compiled.head.log_std.size:
            metrics["std"] = np.exp(compiled.head.log_std).mean()
        for name, value in metrics.items():
            self.logger.record(f"train/{name}", float(value))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")


class CompiledClipping(CompiledOnPolicy):
    """PPO's update, which MaskablePPO shares."""

    batch_size: Any
    n_epochs: int
    clip_range: Any
    clip_range_vf: Any
    normalize_advantage: bool
    target_kl: float | None

    def _minibatch_size(self) -> int:
        return min(self.batch_size or sys.maxsize, super()._minibatch_size())

    def _draw_order(self, n: int) -> np.ndarray:
        # The order within a minibatch changes nothing but the rounding.
        return np.random.permutation(n) if n > self._minibatch_size() else np.arange(n)

    def train(self) -> None:
        if (compiled := self._bind_to_train(self._minibatch_size())) is None:
            return super().train()
        self._update_learning_rate(self.policy.optimizer)
        progress = self._current_progress_remaining
        clips = {"clip_range": self.clip_range(progress)}
        if self.clip_range_vf is not None:
            clips["clip_range_vf"] = self.clip_range_vf(progress)
        objective = Objective(
            True, bool(self.normalize_advantage), float(self.ent_coef), float(self.vf_coef), _limit(self.max_grad_norm),
            float(clips["clip_range"]), _limit(clips.get("clip_range_vf")), 1.5 * _limit(self.target_kl),
        )  # fmt: skip
        data, inputs = self._samples(compiled)
        n, epochs = len(data.returns), list[np.ndarray]()
        # Short epochs of whole minibatches are laid end to end, as each call of a kernel has a fixed cost.
        can_join = self.target_kl is None and n % self._minibatch_size() == 0 and n * self.n_epochs <= _JOINED_SAMPLES
        for count in [self.n_epochs] if can_join else [1] * self.n_epochs:
            order = np.concatenate([self._draw_order(n) for _ in range(count)])
            statistics, is_cut = self._train_epoch(compiled, objective, data, inputs, order)
            epochs.extend(statistics.reshape(count, -1, kernels.N_STATISTICS))
            self._n_updates += count
            if is_cut:
                break
        means = np.concatenate(epochs).mean(axis=0)
        metrics = _losses(means, "policy_gradient_loss")
        metrics["clip_fraction"] = means[kernels.CLIP_FRACTION]
        metrics["approx_kl"] = epochs[-1][:, kernels.APPROX_KL].mean()
        self._record_update(compiled, data, **metrics, loss=epochs[-1][-1, kernels.LOSS], **clips)


class CompiledPPO(CompiledClipping, PPO):
    _collector_name = "rollouts"


class CompiledA2C(CompiledOnPolicy, A2C):
    _collector_name = "rollouts"

    def train(self) -> None:
        if (compiled := self._bind_to_train(self._minibatch_size())) is None:
            return super().train()
        self._update_learning_rate(self.policy.optimizer)
        objective = Objective(
            False, bool(self.normalize_advantage), float(self.ent_coef), float(self.vf_coef), _limit(self.max_grad_norm)
        )
        data, inputs = self._samples(compiled)
        (statistics,), _ = self._train_epoch(compiled, objective, data, inputs, np.arange(len(data.returns)))
        self._n_updates += 1
        self._record_update(compiled, data, **_losses(statistics, "policy_loss"))
