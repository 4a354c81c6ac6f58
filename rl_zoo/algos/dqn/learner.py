"""DQN with its standard improvements, and QR-DQN with priorities and masks, on torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import polyak_update
from torch.nn import functional

from rl_zoo.algos.dqn.dueling import DuelingHead
from rl_zoo.algos.policies import adapt, allowed_or_all, mask_values
from rl_zoo.algos.prioritized import anneal_beta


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


class QLearner(OffPolicyAlgorithm):
    """Goes before DQN or QRDQN. With default options it does what they do, with the same random numbers."""

    options = QOptions()
    dueling_head: DuelingHead | None = None
    policy: Any
    replay_buffer: Any
    exploration_rate: float
    max_grad_norm: Any
    _n_calls: int

    def extend(self, settings: Mapping[str, Any]) -> None:
        given = {field.name: settings[field.name] for field in fields(QOptions) if field.name in settings}
        self.take_options(QOptions(**given))
        if self.options.max_grad_value is not None and "max_grad_norm" not in settings:
            self.max_grad_norm = math.inf

    def take_options(self, options: QOptions) -> None:
        self.options = options
        if options.dueling:
            policy = self.policy
            self.dueling_head = DuelingHead(policy.q_net.q_net[-1], policy.optimizer, policy.optimizer_kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "options", "dueling_head"]

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.policy.optimizer, *([self.dueling_head.optimizer] if self.dueling_head else [])]

    def _loss(self, batch: Any, discounts: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """Each transition's loss, and the error that sets its priority."""
        raise NotImplementedError

    def _epsilon(self) -> float:
        model: Any = self
        kind, first, last = self.options.exploration, model.exploration_initial_eps, model.exploration_final_eps
        if kind == "linear":
            return float(model.exploration_schedule(self._current_progress_remaining))
        if kind == "exponential":
            elapsed = min((1 - self._current_progress_remaining) / model.exploration_fraction, 1)
            return float(first * (last / first) ** elapsed)
        return 0.0 if kind == "softmax" else float(np.interp(self.num_timesteps, *np.transpose(kind)))

    def _update_target(self) -> None:
        model: Any = self
        online, target = adapt(self.policy).networks(self)
        polyak_update(online.parameters(), target.parameters(), self.tau)
        polyak_update(model.batch_norm_stats, model.batch_norm_stats_target, 1.0)

    def _on_step(self) -> None:
        self._n_calls += 1
        if self._n_calls % max(self.target_update_interval // self.n_envs, 1) == 0:  # type: ignore[attr-defined]
            self._update_target()
        self.exploration_rate = self._epsilon()
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def _action_values(self, observation: Any) -> np.ndarray:
        self.policy.set_training_mode(False)
        with torch.no_grad():
            return np.asarray(adapt(self.policy).action_values(self.policy.obs_to_tensor(observation)[0]).cpu())

    def _greedy_actions(self, observation: Any) -> np.ndarray:
        return np.atleast_1d(self.policy.predict(observation, deterministic=True)[0])

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:  # fmt: skip
        n_actions = int(self.action_space.n)  # type: ignore[attr-defined]
        masks = None if action_masks is None else allowed_or_all(np.array(action_masks, bool).reshape(-1, n_actions))
        is_batch = self.policy.is_vectorized_observation(observation)
        is_soft = not deterministic and self.options.exploration == "softmax"
        uses_values = deterministic or is_soft or np.random.rand() >= self.exploration_rate
        if uses_values and masks is None and not is_soft:
            actions = self._greedy_actions(observation)
        elif uses_values:
            values = self._action_values(observation)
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

    def _begin_training(self) -> None:
        self._update_learning_rate(self._optimizers())
        anneal_beta(self)
        if self.dueling_head:
            self.dueling_head.catch_up(self.policy.q_net.q_net[-1])

    def _record_training(self, losses: list[float]) -> None:
        self._n_updates += len(losses)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", sum(losses) / len(losses))

    def _descend(self, loss: torch.Tensor) -> None:
        head = self.dueling_head
        self.policy.optimizer.zero_grad()
        loss.backward()
        parameters = [*self.policy.parameters(), *(head.parameters if head else [])]
        if head:
            head.take_gradients()
        if self.options.max_grad_value is not None:
            torch.nn.utils.clip_grad_value_(parameters, self.options.max_grad_value)
        if self.max_grad_norm is not None:
            torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
        self.policy.optimizer.step()
        if head:
            head.optimizer.step()
            head.fold()

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self.policy.set_training_mode(True)
        self._begin_training()
        means = []
        for _ in range(gradient_steps):
            batch = self.replay_buffer.sample(batch_size, env=self._vec_normalize_env)
            discounts = (1 - batch.dones) * (self.gamma if batch.discounts is None else batch.discounts)
            losses, errors = self._loss(batch, discounts)
            if getattr(batch, "weights", None) is not None:
                losses = losses * batch.weights
                self.replay_buffer.update_priorities(errors.detach().flatten().cpu().numpy())
            self._descend(losses.mean())
            means.append(losses.mean().item())
        self._record_training(means)

    @staticmethod
    def _best_next_actions(values: torch.Tensor, batch: Any) -> torch.Tensor:
        return mask_values(values, getattr(batch, "next_masks", None)).argmax(1, True)


class ExtendedDQN(QLearner, DQN):
    def _loss(self, batch: Any, discounts: Any) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.no_grad():
            next_values = self.q_net_target(batch.next_observations)
            # Van Hasselt et al. (2016): one network picks the action, and the other values it.
            chooser = self.q_net(batch.next_observations) if self.options.double_q else next_values
            targets = batch.rewards + discounts * next_values.gather(1, self._best_next_actions(chooser, batch))
        values = self.q_net(batch.observations).gather(1, batch.actions.long())
        loss = functional.smooth_l1_loss if self.options.loss == "huber" else functional.mse_loss
        return loss(values, targets, reduction="none"), (values - targets).abs()
