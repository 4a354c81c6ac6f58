"""What the off-policy learners share on the compiled engine."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.networks.batches import batches
from rl_zoo.algos.compiled.networks.binding import why_not_optimizer
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics
from rl_zoo.algos.compiled.networks.features import batch_length, why_not_features, why_not_own_policy
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.algos.prioritized import anneal_beta
from rl_zoo.engine import value_losses
from rl_zoo.engine.actions import squeeze_and_perturb
from rl_zoo.engine.jit import Kernel
from rl_zoo.engine.optimizers import polyak_update
from rl_zoo.engine.programs.program import Program


class CompiledOffPolicy(Compiled, OffPolicyAlgorithm):
    """A subclass writes its gradient step as a program."""

    kernels: tuple[Kernel[..., Any], ...] = (
        polyak_update,
        value_losses.td_targets,
        value_losses.log_sum,
        value_losses.discounts_of,
    )
    policy: Any
    replay_buffer: Any

    def _update_program(self, networks: Any, update: Update) -> Program:
        raise NotImplementedError

    def _update_settings(self) -> tuple[Any, ...]:
        """All of the model's settings that the program holds. It is written again when a callback changes one."""
        raise NotImplementedError

    def _learning_rates(self, scheduled: float) -> list[float]:
        """One for each optimiser."""
        return [scheduled] * len(self._optimizers())  # type: ignore[attr-defined]

    def _ready_update(self, networks: Any, batch_size: int) -> Update:
        settings = (batch_size, *self._update_settings())
        if networks.update_settings != settings:
            networks.update = Update(self, networks, batch_size)
            networks.update.program, networks.update_settings = (
                self._update_program(networks, networks.update),
                settings,
            )
        for part in networks.trained:
            part.optimizer()
        return networks.update

    def _begin_training(self) -> None:
        self._update_learning_rate(self._optimizers())  # type: ignore[attr-defined]
        anneal_beta(self)

    def _record_update(self, update: Update) -> None:
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, mean in update.take_means().items():
            self.logger.record(f"train/{name}", mean)

    def _train_on_torch(self, gradient_steps: int, batch_size: int) -> None:
        super().train(gradient_steps, batch_size)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if (networks := self._bind_to_train(batch_size)) is None:
            return self._train_on_torch(gradient_steps, batch_size)
        self._begin_training()
        update = self._ready_update(networks, batch_size)
        for step, batch in enumerate(batches(self, gradient_steps, batch_size, networks.features.n_inputs)):
            self._n_updates += 1
            update.load(batch)
            update.draw(self._n_updates, step)
            update.program()
            if batch.weights is not None:
                self.replay_buffer.update_priorities(update.errors.mean(axis=0))
        self._record_update(update)


class CompiledActorCritic(CompiledOffPolicy):
    """SAC, TQC, CrossQ, TD3 and DDPG."""

    kernels = (*CompiledOffPolicy.kernels, value_losses.combine, value_losses.actor_loss, value_losses.squared_loss)
    kernels += (squeeze_and_perturb,)
    _collector_name = "continuous"
    networks_class: type[ActorAndCritics]
    actor: Any
    critic: Any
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
        actions = compiled.act(observation, n, deterministic)
        return self.policy.unscale_action(actions.reshape(n, *self.action_space.shape)), state  # type: ignore[misc]
