"""CrossQ (Bhatt et al. 2024): SAC with batch renormalisation in place of target networks."""

from typing import Any

import sb3_contrib
import torch
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from rl_zoo.algos.sac import SoftLearner, lowest


class CrossQ(SoftLearner, sb3_contrib.CrossQ):
    """`sb3_contrib.CrossQ` on the compiled engine. Override `actor_loss` or `critic_loss` to change what it learns."""

    def critic_loss(self, batch: ReplayBufferSamples) -> Tensor:
        """The present and the next pairs pass in one batch, so that both are normalised by the same statistics."""
        with torch.no_grad():
            actions, log_prob = self.actor.action_log_prob(batch.next_observations)
        self.critic.set_bn_training_mode(True)
        both = self.critic(
            torch.cat([batch.observations, batch.next_observations]), torch.cat([batch.actions, actions])
        )
        self.critic.set_bn_training_mode(False)
        with torch.no_grad():
            next_values = lowest(values[len(actions) :] for values in both)
            targets = self._td_targets(batch, next_values - self._entropy_weight() * log_prob[:, None])
        return 0.5 * torch.stack([(values[: len(actions)] - targets).square().mean() for values in both]).sum()

    def _policy_sample(self, batch: Any) -> tuple[Tensor, Tensor]:
        self.actor.set_bn_training_mode(True)
        sample = super()._policy_sample(batch)
        self.actor.set_bn_training_mode(False)
        return sample

    def _gradient_step(self, batch: Any, is_actor_due: bool, is_target_due: bool) -> None:  # type: ignore[override]
        if self.use_sde:
            self.actor.reset_noise()
        self.actor.set_bn_training_mode(False)
        self._update_critic(batch)
        if is_actor_due:
            self._update_actor(batch)

    def _actor_period(self) -> int:
        return self.policy_delay
