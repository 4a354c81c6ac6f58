"""What the learners of SAC, TQC, CrossQ, TD3 and DDPG share on the compiled engine."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.networks.batches import Batch
from rl_zoo.algos.compiled.networks.binding import why_not_optimizer
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics, Critics
from rl_zoo.algos.compiled.networks.features import batch_length, why_not_features, why_not_own_policy


class CompiledActorCritic(Compiled, OffPolicyAlgorithm):
    networks_class: type[ActorAndCritics]
    actor: Any
    critic: Any
    policy: Any
    replay_buffer: Any
    ent_coef_optimizer: Any = None

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return list(filter(None, (self.critic.optimizer, self.actor.optimizer, self.ent_coef_optimizer)))

    def _why_not_covered(self) -> str | None:
        if any(getattr(self, name, None) is not network for name, network in self.policy.named_children()):
            return "the model's networks are not its policy's"
        for critic in [part for name, part in self.policy.named_children() if name.startswith("critic")]:
            if critic.q_networks != list(critic.children())[1:]:
                return "a critic has been replaced"
        shared = set(self.critic.features_extractor.parameters()) if self.critic.share_features_extractor else set()
        if not shared.isdisjoint(self.critic.optimizer.param_groups[0]["params"]):
            return "the shared features extractor is in two optimisers"
        critic_parameters = [part for part in self.critic.parameters() if part not in shared]
        return (
            why_not_own_policy(self)
            or why_not_features(self.actor, supports_cnn=False)
            or why_not_features(self.critic, supports_cnn=False)
            or why_not_optimizer(self.actor.optimizer, self.actor.parameters())
            or why_not_optimizer(self.critic.optimizer, critic_parameters)
            or (self.ent_coef_optimizer and why_not_optimizer(self.ent_coef_optimizer, [vars(self)["log_ent_coef"]]))
        )

    def _make_compiled(self, rows: int) -> ActorAndCritics:
        return self.networks_class(self, max(rows, self.batch_size))

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        n = batch_length(observation, self.observation_space)
        if not n or (compiled := self._bind(n)) is None:
            return super().predict(observation, state, episode_start, deterministic)
        actions = compiled.acting.act(compiled.features(observation), deterministic)
        return self.policy.unscale_action(actions.reshape(n, *self.action_space.shape)), state  # type: ignore[misc]

    def _regress_critics(
        self, critics: Critics, features: np.ndarray, batch: Batch, targets: np.ndarray, scale: float
    ) -> float:
        """A step on `scale` times the sum of the critics' mean squared errors. Returns that loss, unweighted."""
        slope = np.float32(2 * scale / len(targets)) * (1 if batch.weights is None else batch.weights)

        def squared_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            errors = values - targets
            return errors, errors * slope

        errors = critics.fit(features, batch.actions, squared_error)
        if batch.weights is not None:
            self.replay_buffer.update_priorities(np.abs(errors).mean(axis=0)[:, 0])
        return scale * float(np.square(errors).sum()) / len(targets)

    def _record_means(self, **series: list[float]) -> None:
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, values in series.items():
            if values:
                self.logger.record(f"train/{name}", sum(values) / len(values))
