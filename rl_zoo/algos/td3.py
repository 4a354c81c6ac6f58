"""TD3 (Fujimoto et al. 2018), and DDPG (Lillicrap et al. 2016), which is its special case."""

from typing import Any

import stable_baselines3
import torch
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor
from torch.optim import Optimizer

from rl_zoo.algos.collection.off_policy import ContinuousChunks
from rl_zoo.algos.learner import polyak_update
from rl_zoo.algos.off_policy import OffPolicyLearner
from rl_zoo.algos.sac import lowest


class TD3(OffPolicyLearner, stable_baselines3.TD3):
    """`stable_baselines3.TD3` on the compiled engine. `actor_loss` and `critic_loss` say what it learns."""

    _chunks_class = ContinuousChunks

    def critic_loss(self, batch: ReplayBufferSamples) -> Tensor:
        """The squared error of each critic, against the value of a smoothed action in the next state."""
        with torch.no_grad():
            noise, limit = torch.randn_like(batch.actions) * self.target_policy_noise, self.target_noise_clip
            actions = self.actor_target(batch.next_observations) + noise.clamp(-limit, limit)
            targets = self._td_targets(batch, lowest(self.critic_target(batch.next_observations, actions.clamp(-1, 1))))
        errors = [values - targets for values in self.critic(batch.observations, batch.actions)]
        return self._weighted_mean(batch, sum(x.square() for x in errors), sum(x.abs() for x in errors) / len(errors))

    def actor_loss(self, batch: ReplayBufferSamples) -> Tensor:
        """The negative value of the actor's own actions, by the first critic."""
        return -self.critic.q1_forward(batch.observations, self.actor(batch.observations)).mean()

    def _gradient_step(self, batch: Any, is_actor_due: bool) -> None:  # type: ignore[override]
        self._log_metrics(critic_loss=(loss := self._loss_named("critic_loss", batch)))
        self._descend(loss, self.critic.optimizer)
        if is_actor_due:
            self._log_metrics(actor_loss=(loss := self._loss_named("actor_loss", batch)))
            self._descend(loss, self.actor.optimizer)
            polyak_update(self.critic, self.critic_target, self.tau)
            polyak_update(self.actor, self.actor_target, self.tau)

    def _parts_due(self, n_updates: int, step: int) -> tuple[bool, ...]:
        return (bool(n_updates % self.policy_delay == 0),)

    def _all_parts_due(self, gradient_steps: int) -> list[tuple[bool, ...]]:
        return sorted({self._parts_due(0, 0), self._parts_due(1, 0)})

    def _optimizers(self) -> list[Optimizer]:
        return self._with_added(self.critic.optimizer, self.actor.optimizer)


class DDPG(TD3, stable_baselines3.DDPG):
    """`stable_baselines3.DDPG` on the compiled engine. It has TD3's losses."""
