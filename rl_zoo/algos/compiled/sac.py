"""SAC (Haarnoja et al. 2018) on the compiled engine. DroQ and SimBa are SAC with other networks."""

from typing import Any

import numpy as np

from rl_zoo.algos.compiled.networks.binding import Target, in_mode
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics, Critics, by_critic, lowest
from rl_zoo.algos.compiled.networks.soft_actor import GaussianActor, StateNoiseActor, make_soft_actor
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.algos.compiled.off_policy import CompiledActorCritic
from rl_zoo.algos.prioritized import PrioritizedSAC
from rl_zoo.engine.jit import F
from rl_zoo.engine.nn.squashed import Sample
from rl_zoo.engine.programs.program import Program, call, repeat
from rl_zoo.engine.value_losses import actor_loss, read_alpha, squared_loss, td_targets, temperature_loss


class SoftNetworks(ActorAndCritics):
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        with in_mode(model.policy, training=False):
            self.player = make_soft_actor(self, model.actor)
        with in_mode(model.policy, training=True):
            self.actor = make_soft_actor(self, model.actor, learns=True)
            self.next_actor = make_soft_actor(self, model.actor)
            self.critics = Critics(self, model.critic, self.critic_parameters, capacity)
            self.targets = Critics(self, model.critic_target, None, capacity)
        self.follower = Target(model.critic_target, model.critic)
        self.finish()


class CompiledSoftLearner(CompiledActorCritic):
    """What SAC, TQC and CrossQ share: the updates of the actor and of the entropy coefficient."""

    kernels = (*CompiledActorCritic.kernels, read_alpha, temperature_loss, *GaussianActor.kernels)
    kernels += StateNoiseActor.kernels
    # Whether the actor maximises the lowest of the critics' values, and not the mean of their quantiles.
    _maximises_lowest = True
    ent_coef_tensor: Any
    target_entropy: Any

    def _update_settings(self) -> tuple[Any, ...]:
        return float(self.target_entropy), None if self.ent_coef_optimizer else float(self.ent_coef_tensor)

    def _read_alpha(self, networks: ActorAndCritics, update: Update) -> tuple[Program, np.ndarray]:
        learned, alpha = networks.temperature, np.zeros(1, F)
        source = learned.weights if learned else np.full(1, float(self.ent_coef_tensor), F)
        return call(read_alpha, source, bool(learned), alpha, update.metric("ent_coef")), alpha

    def _update_actor(
        self, networks: Any, critics: Critics, update: Update, sample: Sample, draws: np.ndarray, alpha: np.ndarray
    ) -> Program:
        """:param sample: what `networks.actor` has just drawn"""
        valuing, values = critics.values(update.features, sample.actions)
        gradient, metric = np.zeros_like(values), update.metric("actor_loss")
        to_actions, grad_actions = critics.action_gradient(gradient)
        return Program(
            valuing,
            call(
                actor_loss, by_critic(values), self._maximises_lowest, sample.log_probs, alpha, by_critic(gradient),
                metric,
            ),
            to_actions,
            networks.actor.backward(sample, draws, grad_actions, alpha),
            networks.actor_parameters.step(),
            networks.temperature and self._update_temperature(networks.temperature, update, sample),
        )  # fmt: skip

    def _update_temperature(self, log_alpha: Any, update: Update, sample: Sample) -> Program:
        target, metric = float(self.target_entropy), update.metric("ent_coef_loss")
        loss = call(temperature_loss, log_alpha.weights, sample.log_probs, target, log_alpha.gradients, metric)
        return Program(loss, log_alpha.step())


class CompiledWithTargets(CompiledSoftLearner):
    """SAC's update. TQC differs only in what its critics are."""

    networks_class = SoftNetworks
    actor_interval: int
    fixed_critic_rate: float | None
    target_update_interval: int

    def _next_values(self, values: np.ndarray) -> tuple[Program, np.ndarray]:
        """The target critics' (critics, batch, outputs) values, as a row of estimates for each transition."""
        raise NotImplementedError

    def _fit_critics(self, critics: Critics, update: Update, targets: np.ndarray) -> Program:
        raise NotImplementedError

    def _learning_rates(self, scheduled: float) -> list[float]:
        _, *others = super()._learning_rates(scheduled)
        return [scheduled if self.fixed_critic_rate is None else self.fixed_critic_rate, *others]

    def _update_settings(self) -> tuple[Any, ...]:
        return *super()._update_settings(), self.actor_interval, self.target_update_interval, self.tau

    def _update_program(self, networks: SoftNetworks, update: Update) -> Program:
        delay, interval = self.actor_interval, self.target_update_interval
        is_actor_due = update.flag(lambda n_updates, _: n_updates % delay == 0)
        reading, alpha = self._read_alpha(networks, update)
        draws, next_draws = networks.actor.draws(update, delay, 1)
        sampling, sample = networks.actor.sample(update.features, draws)
        next_sampling, next_sample = networks.next_actor.sample(update.next_features, next_draws)
        valuing, values = networks.targets.values(update.next_features, next_sample.actions)
        pooling, next_values = self._next_values(values)
        targets = np.zeros_like(next_values)
        return Program(
            reading,
            repeat(is_actor_due, sampling),
            next_sampling,
            valuing,
            pooling,
            call(td_targets, update.rewards, update.discounts, next_values, next_sample.log_probs, alpha, targets),
            self._fit_critics(networks.critics, update, targets),
            repeat(is_actor_due, self._update_actor(networks, networks.critics, update, sample, draws, alpha)),
            repeat(update.flag(lambda _, step: step % interval == 0), networks.follower.follow(self.tau)),
        )


class CompiledSAC(CompiledWithTargets, PrioritizedSAC):
    def _next_values(self, values: np.ndarray) -> tuple[Program, np.ndarray]:
        return lowest(values)

    def _fit_critics(self, critics: Critics, update: Update, targets: np.ndarray) -> Program:
        return critics.fit(update, targets, squared_loss, self.loss_scale)
