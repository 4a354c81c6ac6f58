"""SAC on torch with many updates of the critics for each of the actor, as in DroQ (Hiraoka et al. 2022)."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import polyak_update, update_learning_rate
from torch import Tensor
from torch.nn import functional


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> float:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


class Delayed(OffPolicyAlgorithm):
    """Goes before SAC or TQC, whose own update runs if there is no delay."""

    # `policy_delay` and `qf_learning_rate`, under names that a user's subclass is unlikely to have given a meaning.
    actor_interval = 1
    fixed_critic_rate: float | None = None

    def extend(self, settings: Mapping[str, Any]) -> None:
        self.actor_interval, self.fixed_critic_rate = settings.get("policy_delay", 1), settings.get("qf_learning_rate")

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        if self.fixed_critic_rate is not None:
            update_learning_rate(vars(self)["critic"].optimizer, self.fixed_critic_rate)

    def _next_estimates(self, outputs: Any) -> Tensor:
        """From the target critics' outputs, a row of estimates for each transition."""
        return torch.cat(outputs, dim=1).min(dim=1, keepdim=True).values

    def _critic_loss(self, outputs: Any, targets: Tensor) -> Tensor:
        return 0.5 * torch.stack([functional.mse_loss(values, targets) for values in outputs]).sum()

    def _value_to_maximise(self, outputs: Any) -> Tensor:
        return self._next_estimates(outputs)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if self.actor_interval == 1:
            return super().train(gradient_steps, batch_size)
        model: Any = self
        actor, critic, tuner, log = model.actor, model.critic, model.ent_coef_optimizer, defaultdict(list)
        self.policy.set_training_mode(True)
        self._update_learning_rate([actor.optimizer, critic.optimizer, *filter(None, [tuner])])
        for step in range(gradient_steps):
            self._n_updates += 1
            batch = model.replay_buffer.sample(batch_size, env=self._vec_normalize_env)
            if self.use_sde:
                actor.reset_noise()
            if is_due := self._n_updates % self.actor_interval == 0:
                actions, log_probs = actor.action_log_prob(batch.observations)
            alpha = model.log_ent_coef.detach().exp() if tuner else model.ent_coef_tensor
            log["ent_coef"].append(alpha.item())

            with torch.no_grad():
                next_actions, next_log_probs = actor.action_log_prob(batch.next_observations)
                next_values = self._next_estimates(model.critic_target(batch.next_observations, next_actions))
                discounts = (1 - batch.dones) * (self.gamma if batch.discounts is None else batch.discounts)
                targets = batch.rewards + discounts * (next_values - alpha * next_log_probs[:, None])
            loss = self._critic_loss(critic(batch.observations, batch.actions), targets)
            log["critic_loss"].append(_descend(critic.optimizer, loss))

            if is_due:
                values = self._value_to_maximise(critic(batch.observations, actions))
                log["actor_loss"].append(_descend(actor.optimizer, (alpha * log_probs[:, None] - values).mean()))
            if is_due and tuner:
                loss = -(model.log_ent_coef * (log_probs.detach() + model.target_entropy)).mean()
                log["ent_coef_loss"].append(_descend(tuner, loss))
            if step % model.target_update_interval == 0:
                polyak_update(critic.parameters(), model.critic_target.parameters(), self.tau)
                polyak_update(model.batch_norm_stats, model.batch_norm_stats_target, 1.0)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, series in log.items():
            self.logger.record(f"train/{name}", sum(series) / len(series))


class DelayedSAC(Delayed, SAC):
    pass
