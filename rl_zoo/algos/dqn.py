"""DQN (Mnih et al. 2015) with its standard improvements."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from rl_zoo.algos.collection.off_policy import GreedyChunks
from rl_zoo.algos.dueling import DuelingHead
from rl_zoo.algos.learner import in_mode, polyak_update
from rl_zoo.algos.off_policy import OffPolicyLearner
from rl_zoo.algos.policies import adapt, allowed_or_all, mask_values
from rl_zoo.compiler import descent


@dataclass(frozen=True)
class QOptions:
    """The settings that SB3's constructor does not take, by their YAML names."""

    double_q: bool = False
    dueling: bool = False
    loss: str = "huber"
    max_grad_value: float | None = None
    # linear, exponential, softmax, or a list of [step, epsilon] points.
    exploration: Any = "linear"
    temperature: float = 1.0
    action_masks: bool = False


def _sample_softmax(scores: np.ndarray) -> np.ndarray:
    """Samples from each row's softmax, by the Gumbel trick. A score of minus infinity is never drawn."""
    return np.asarray((scores + np.random.gumbel(size=scores.shape)).argmax(axis=1))


def best_next_actions(values: Tensor, batch: Any) -> Tensor:
    """A column, of those that are allowed."""
    return mask_values(values, getattr(batch, "next_masks", None)).argmax(1, True)


class QLearner(OffPolicyLearner):
    """What DQN and QR-DQN share. With default options they do what SB3's do, with the same random numbers."""

    _chunks_class = GreedyChunks
    options = QOptions()
    dueling_head: DuelingHead | None = None
    exploration_rate: float
    exploration_initial_eps: float
    exploration_final_eps: float
    exploration_fraction: float
    exploration_schedule: Any
    target_update_interval: int
    max_grad_norm: Any
    _n_calls: int

    def extend(self, settings: Mapping[str, Any]) -> Self:
        given = {part.name: settings[part.name] for part in fields(QOptions) if part.name in settings}
        self.take_options(QOptions(**given))
        if self.options.max_grad_value is not None and "max_grad_norm" not in settings:
            self.max_grad_norm = math.inf
        return self

    def take_options(self, options: QOptions) -> None:
        self.options, policy = options, self.policy
        if options.dueling:
            self.dueling_head = DuelingHead(policy.q_net.q_net[-1], policy.optimizer, policy.optimizer_kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "options", "dueling_head"]

    def _optimizers(self) -> list[Optimizer]:
        return self._with_added(self.policy.optimizer, self.dueling_head.optimizer if self.dueling_head else None)

    def _begin_training(self) -> None:
        super()._begin_training()
        if self.dueling_head:
            self.dueling_head.catch_up(self.policy.q_net.q_net[-1])

    def _gradient_step(self, batch: Any, *schedule: bool) -> None:
        self._log_metrics(loss=(loss := self._loss_named("loss", batch)))
        head, optimizers, limit = self.dueling_head, self._optimizers(), self.options.max_grad_value
        descent.backward(loss, optimizers)
        if head:
            head.take_gradients()
        for part in descent.parameters_of(optimizers) if limit is not None else ():
            part.grad = None if part.grad is None else part.grad.clamp(-limit, limit)  # type: ignore[operator]
        descent.step(optimizers, adapt(self.policy).networks(self)[0].parameters(), self.max_grad_norm)
        if head:
            head.fold()

    def _update_target(self) -> None:
        online, target = adapt(self.policy).networks(self)
        polyak_update(online, target, self.tau)

    def _epsilon(self) -> float:
        kind, first, last = self.options.exploration, self.exploration_initial_eps, self.exploration_final_eps
        if kind == "linear":
            return float(self.exploration_schedule(self._current_progress_remaining))
        if kind == "exponential":
            progress = min((1 - self._current_progress_remaining) / self.exploration_fraction, 1)
            return float(first * (last / first) ** progress)
        return 0.0 if kind == "softmax" else float(np.interp(self.num_timesteps, *np.transpose(kind)))

    def _is_target_due(self, n_calls: int) -> bool:
        return n_calls % max(self.target_update_interval // self.n_envs, 1) == 0

    def _on_step(self) -> None:
        self._n_calls += 1
        if self._is_target_due(self._n_calls):
            self._engine.function(self._update_target)()
        self.exploration_rate = self._epsilon()
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    @torch.no_grad()
    def _action_values(self, observations: Any) -> Tensor:
        with in_mode(self.policy, training=False):
            return adapt(self.policy).action_values(observations)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:  # fmt: skip
        if not self._is_stock_below("predict") and action_masks is None:
            return super().predict(observation, state, episode_start, deterministic)
        n_actions = int(self.action_space.n)  # type: ignore[attr-defined]
        masks = None if action_masks is None else allowed_or_all(np.array(action_masks, bool).reshape(-1, n_actions))
        is_batch = self.policy.is_vectorized_observation(observation)
        is_soft = not deterministic and self.options.exploration == "softmax"
        uses_values = deterministic or is_soft or np.random.rand() >= self.exploration_rate
        if uses_values and masks is None and not is_soft:
            if (actions := self._compiled_call(self._choose_actions, observation, None, True)) is None:
                actions = self.policy.predict(observation, deterministic=True)[0]
            actions = np.array(actions, ndmin=1)
        elif uses_values:
            if (values := self._compiled_call(self._action_values, observation)) is None:
                values = self._action_values(self.policy.obs_to_tensor(observation)[0]).cpu().numpy()
            values = values if masks is None else np.where(masks, values, -np.inf)
            actions = _sample_softmax(values / self.options.temperature) if is_soft else values.argmax(axis=1)
        elif masks is not None:
            actions = _sample_softmax(np.where(masks, 0, -np.inf))
        else:
            first_part = next(iter(observation.values())) if isinstance(observation, dict) else observation
            actions = np.array([self.action_space.sample() for _ in range(len(first_part) if is_batch else 1)])
        return actions if is_batch else actions.squeeze(axis=0), state

    def _sample_action(self, learning_starts: int, action_noise: Any = None, n_envs: int = 1) -> tuple[Any, Any]:
        if not self.options.action_masks:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        assert self.env is not None
        masks = allowed_or_all(np.array(self.env.env_method("action_masks"), bool).reshape(n_envs, -1))
        if self.num_timesteps < learning_starts:
            actions = _sample_softmax(np.where(masks, 0, -np.inf))
        else:
            actions = self.predict(self._last_obs, action_masks=masks)[0]
        return actions, actions


class DQN(QLearner, stable_baselines3.DQN):
    """`stable_baselines3.DQN` on the compiled engine. Override `loss` to change what it learns."""

    def loss(self, batch: ReplayBufferSamples) -> Tensor:
        """The Huber or the squared error of the chosen actions' values."""
        with torch.no_grad():
            next_values = self.q_net_target(batch.next_observations)
            # Van Hasselt et al. (2016): one network picks the action, and the other values it.
            chooser = self.q_net(batch.next_observations) if self.options.double_q else next_values
            targets = self._td_targets(batch, next_values.gather(1, best_next_actions(chooser, batch)))
        values = self.q_net(batch.observations).gather(1, batch.actions.long())
        error = functional.smooth_l1_loss if self.options.loss == "huber" else functional.mse_loss
        return self._weighted_mean(batch, error(values, targets, reduction="none"), (values - targets).abs())
