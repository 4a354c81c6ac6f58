"""DQN with all its options, and what QR-DQN shares with it, on the compiled engine."""

import math
from functools import partial
from typing import Any

import numpy as np

from rl_zoo.algos.compiled.networks.acting import Acting
from rl_zoo.algos.compiled.networks.binding import (
    BoundNetworks,
    FlatParameters,
    Target,
    clip_and_step,
    in_mode,
    why_not_optimizer,
)
from rl_zoo.algos.compiled.networks.cnn import make_features
from rl_zoo.algos.compiled.networks.features import batch_length, why_not_features, why_not_own_policy
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.algos.compiled.off_policy import CompiledOffPolicy
from rl_zoo.algos.dqn.learner import ExtendedDQN, QLearner, QOptions
from rl_zoo.algos.policies import adapt
from rl_zoo.engine.actions import best_actions
from rl_zoo.engine.jit import F, Kernel, aligned_zeros
from rl_zoo.engine.programs.program import Program, call, python_call
from rl_zoo.engine.value_losses import (
    huber_loss,
    log_sum,
    squared_loss,
    take_actions,
    take_actions_backward,
    td_targets,
)
from rl_zoo.replay.extended import ExtendedReplayBuffer


class QNetwork:
    """One Q-network in its present mode. With `parameters`, it learns."""

    def __init__(self, bound: BoundNetworks, module: Any, features: Any, parameters: FlatParameters | None) -> None:
        self.features, layers = features, adapt(bound.policy).layers(module)
        self.n_actions = int(bound.policy.action_space.n)
        self.network = bound.trace(
            module,
            lambda rows: [layers(features.extract(module.features_extractor, rows))],
            features.examples(),
            bound.capacity,
            parameters and parameters.gradient_of,
        )

    def __call__(self, observations: Any) -> np.ndarray:
        return self.network(self.features(observations))[0]

    def forward(self, update: Update, *, is_next: bool) -> tuple[Program, np.ndarray]:
        """The values of an update's observations, or of those that follow them."""
        inputs, values = self.network.inputs[: update.size], self.network.outputs[0][: update.size]
        if not self.features.has_weights:
            return self.network.forward_pass(update.next_features if is_next else update.features), values

        def convolve() -> None:
            inputs[:] = self.features(update.batch.next_observations if is_next else update.batch.observations)

        return Program(python_call(convolve), self.network.forward_pass(inputs)), values

    def backward(self, gradient: np.ndarray) -> Program:
        has_cnn = self.features.has_weights
        backward, grad_inputs = self.network.backward_pass([gradient], to_inputs=has_cnn)
        return Program(backward, python_call(partial(self.features.backward, grad_inputs)) if has_cnn else None)

    def acting(self, n: int) -> Acting:
        inputs, actions = self.network.inputs[:n], aligned_zeros(n, 1)
        no_masks = no_noise = aligned_zeros(n, 0)
        choosing = call(best_actions, self.network.outputs[0], self.n_actions, no_masks, actions.ravel())
        return Acting(inputs, no_noise, Program(self.network.forward_pass(inputs), choosing), actions)


class QNetworks(BoundNetworks):
    def __init__(self, model: QLearner, capacity: int) -> None:
        super().__init__(model, capacity)
        (online, target), parameters = adapt(model.policy).networks(model), self.trained[0]
        features, target_features = (make_features(part, parameters, capacity) for part in (online, target))
        self.features = features
        with in_mode(model.policy, training=False):
            self.player = QNetwork(self, online, features, None)
        with in_mode(model.policy, training=True):
            self.online = QNetwork(self, online, features, parameters)
            self.target = QNetwork(self, target, target_features, None)
        self.follower = Target(target, online)
        self.finish()


class CompiledQLearner(CompiledOffPolicy, QLearner):
    kernels = (*CompiledOffPolicy.kernels, best_actions, take_actions, take_actions_backward)
    _collector_name = "greedy"

    def _why_not_covered(self) -> str | None:
        if reason := why_not_own_policy(self):
            return reason
        adapter = adapt(self.policy)
        online, target = adapter.networks(self)
        if [online, target] != list(self.policy.children()):
            return "the model's Q-networks are not its policy's"
        return why_not_features(online, supports_cnn=True) or why_not_optimizer(
            self.policy.optimizer, online.parameters()
        )

    def _make_compiled(self, rows: int) -> QNetworks:
        return QNetworks(self, max(rows, self.batch_size))

    def _loss_kernel(self) -> Kernel[..., None]:
        raise NotImplementedError

    def _is_plain(self) -> bool:
        """Whether there is no option to honour, so that SB3's very own methods can take over."""
        return self.options == QOptions() and not isinstance(self.replay_buffer, ExtendedReplayBuffer)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:  # fmt: skip
        may_be_off = self._compiled is None or self.watch.is_due
        if may_be_off and action_masks is None and self._is_plain() and self._bind() is None:
            return super(QLearner, self).predict(observation, state, episode_start, deterministic)
        return super().predict(observation, state, episode_start, deterministic, action_masks)

    def _greedy_actions(self, observation: Any) -> np.ndarray:
        n = batch_length(observation, self.observation_space)
        if not n or (networks := self._bind(n)) is None:
            return super()._greedy_actions(observation)
        return np.asarray(networks.act(observation, n, deterministic=True)[:, 0], np.int64)

    def _action_values(self, observation: Any) -> np.ndarray:
        n = batch_length(observation, self.observation_space)
        if not n or (networks := self._bind(n)) is None:
            return super()._action_values(observation)
        values, n_actions = networks.player(observation), networks.player.n_actions
        return np.asarray(values if values.shape[1] == n_actions else values.reshape(n, -1, n_actions).mean(axis=1))

    def _update_target(self) -> None:
        if (networks := self._bind()) is None:
            return super()._update_target()
        networks.follower.update(self.tau)

    def _train_on_torch(self, gradient_steps: int, batch_size: int) -> None:
        on_torch: Any = super(QLearner if self._is_plain() else CompiledOffPolicy, self)
        on_torch.train(gradient_steps, batch_size)

    def _begin_training(self) -> None:
        QLearner._begin_training(self)

    def _update_settings(self) -> tuple[Any, ...]:
        return self.options, self.max_grad_norm

    def _step(self, networks: QNetworks) -> Program:
        head, bound, pool = self.dueling_head, self.options.max_grad_value, networks.features.pool
        max_norm = math.inf if self.max_grad_norm is None else float(self.max_grad_norm)
        if head is None and bound is None and pool.size == 1:
            return networks.trained[0].step(max_norm)

        def step() -> None:
            if head:
                head.take_gradients()
            for part in networks.trained if bound is not None else ():
                np.clip(part.gradients, -bound, bound, out=part.gradients)  # type: ignore[operator]
            clip_and_step(networks.trained, max_norm, pool)
            if head:
                head.fold()

        return python_call(step)

    def _update_program(self, networks: QNetworks, update: Update) -> Program:
        n, n_actions, actions = update.size, networks.online.n_actions, update.actions.ravel()
        next_valuing, next_values = networks.target.forward(update, is_next=True)
        # Van Hasselt et al. (2016): one network picks the action, and the other values it.
        picking, chooser = (
            networks.online.forward(update, is_next=True) if self.options.double_q else (None, next_values)
        )
        valuing, values = networks.online.forward(update, is_next=False)
        estimates, next_estimates, targets, gradient = aligned_zeros(4, n, values.shape[1] // n_actions)
        (best, no_entropy, losses), grad_values = aligned_zeros(3, n), np.zeros_like(values)
        return Program(
            next_valuing,
            picking,
            call(best_actions, chooser, n_actions, update.next_masks, best),
            call(take_actions, next_values, best, next_estimates),
            call(td_targets, update.rewards, update.discounts, next_estimates, no_entropy, no_entropy, targets),
            valuing,
            call(take_actions, values, actions, estimates),
            call(self._loss_kernel(), estimates, targets, update.weights, F(1 / n), gradient, losses, update.errors[0]),
            call(log_sum, losses[None], update.weights, 1 / n, update.metric("loss")),
            call(take_actions_backward, gradient, actions, grad_values),
            networks.online.backward(grad_values),
            self._step(networks),
        )


class CompiledDQN(CompiledQLearner, ExtendedDQN):
    kernels = (*CompiledQLearner.kernels, huber_loss, squared_loss)

    def _loss_kernel(self) -> Kernel[..., None]:
        return huber_loss if self.options.loss == "huber" else squared_loss
