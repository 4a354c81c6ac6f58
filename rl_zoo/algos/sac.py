"""Soft actor-critic (Haarnoja et al. 2018). With a delayed actor and other critics, it is DroQ and SimBa too."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any, Self

import stable_baselines3
import torch
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.utils import update_learning_rate
from torch import Tensor
from torch.optim import Optimizer

from rl_zoo.algos.collection.off_policy import ContinuousChunks
from rl_zoo.algos.learner import polyak_update
from rl_zoo.algos.off_policy import OffPolicyLearner
from rl_zoo.compiler import descent


def lowest(values: Any) -> Tensor:
    """Of the critics' estimates."""
    return functools.reduce(torch.minimum, values)


class SoftLearner(OffPolicyLearner):
    """SAC's update. TQC and CrossQ differ in their critics."""

    _chunks_class = ContinuousChunks
    actor: Any
    critic: Any
    critic_target: Any
    log_ent_coef: Any
    ent_coef_optimizer: Any
    ent_coef_tensor: Any
    target_entropy: Any
    target_update_interval = 1
    # `policy_delay` and `qf_learning_rate`, under names that a user's subclass is unlikely to have given a meaning.
    actor_interval = 1
    fixed_critic_rate: float | None = None

    def extend(self, settings: Mapping[str, Any]) -> Self:
        self.actor_interval, self.fixed_critic_rate = settings.get("policy_delay", 1), settings.get("qf_learning_rate")
        return self

    def critic_loss(self, batch: ReplayBufferSamples) -> Tensor:
        """Half the squared error of each critic, against the soft value of the next state."""
        with torch.no_grad():
            actions, log_prob = self.actor.action_log_prob(batch.next_observations)
            next_values = lowest(self.critic_target(batch.next_observations, actions))
            targets = self._td_targets(batch, next_values - self._entropy_weight() * log_prob[:, None])
        errors = [values - targets for values in self.critic(batch.observations, batch.actions)]
        squares, sizes = sum(x.square() for x in errors), sum(x.abs() for x in errors) / len(errors)
        return 0.5 * self._weighted_mean(batch, squares, sizes)

    def actor_loss(self, batch: ReplayBufferSamples) -> Tensor:
        """The negative soft value of the actor's own actions."""
        actions, log_prob = self._policy_sample(batch)
        values = self._value_to_maximise(self.critic(batch.observations, actions))
        return (self._entropy_weight() * log_prob[:, None] - values).mean()

    def _value_to_maximise(self, estimates: Any) -> Tensor:
        return lowest(estimates)

    def _entropy_weight(self) -> Tensor:
        return self.log_ent_coef.detach().exp() if self.ent_coef_optimizer else self.ent_coef_tensor

    def _policy_sample(self, batch: Any) -> tuple[Tensor, Tensor]:
        """Actions and their log-probabilities. The losses of an update share one sample for its batch."""
        shared = self._update_log.shared if self._update_log else {}
        if shared.get("observations") is not batch.observations:
            shared.update(observations=batch.observations, sample=self.actor.action_log_prob(batch.observations))
        return shared["sample"]

    def _update_actor(self, batch: Any) -> None:
        _, log_prob = self._policy_sample(batch)
        self._log_metrics(actor_loss=(loss := self._loss_named("actor_loss", batch)))
        self._descend(loss, self.actor.optimizer)
        if self.ent_coef_optimizer:
            loss = -(self.log_ent_coef * (log_prob + self.target_entropy).detach()).mean()
            self._log_metrics(ent_coef_loss=loss)
            descent.backward(loss, [self.ent_coef_optimizer])
            descent.step([self.ent_coef_optimizer])

    def _update_critic(self, batch: Any) -> None:
        self._log_metrics(ent_coef=self._entropy_weight(), critic_loss=(loss := self._loss_named("critic_loss", batch)))
        self._descend(loss, self.critic.optimizer)

    def _gradient_step(self, batch: Any, is_actor_due: bool, is_target_due: bool) -> None:  # type: ignore[override]
        if self.use_sde:
            self.actor.reset_noise()
        if is_actor_due and self.added_optimizer is None:
            # First, so that the random numbers come in SB3's order.
            self._policy_sample(batch)
        self._update_critic(batch)
        if is_actor_due:
            self._update_actor(batch)
        if is_target_due:
            polyak_update(self.critic, self.critic_target, self.tau)

    def _actor_period(self) -> int:
        return self.actor_interval

    def _parts_due(self, n_updates: int, step: int) -> tuple[bool, ...]:
        return bool(n_updates % self._actor_period() == 0), bool(step % self.target_update_interval == 0)

    def _all_parts_due(self, gradient_steps: int) -> list[tuple[bool, ...]]:
        counts = itertools.product(range(2), range(1 if gradient_steps == 1 else 2))
        return sorted({self._parts_due(*pair) for pair in counts})

    def _optimizers(self) -> list[Optimizer]:
        return self._with_added(self.critic.optimizer, self.actor.optimizer, self.ent_coef_optimizer)

    def _learning_rates(self) -> list[tuple[Optimizer, float]]:
        (critic, rate), *others = super()._learning_rates()
        return [(critic, rate if self.fixed_critic_rate is None else self.fixed_critic_rate), *others]

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        if self.fixed_critic_rate is not None:
            update_learning_rate(self.critic.optimizer, self.fixed_critic_rate)


class SAC(SoftLearner, stable_baselines3.SAC):
    """`stable_baselines3.SAC` on the compiled engine. `actor_loss` and `critic_loss` say what it learns."""
