"""DQN, with all its options, on the compiled engine."""

import math
from typing import Any

import numpy as np

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.networks.batches import Batch, batches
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
from rl_zoo.algos.dqn.learner import ExtendedDQN, QLearner, QOptions
from rl_zoo.algos.policies import adapt, allowed_or_all
from rl_zoo.engine import optimizers
from rl_zoo.engine.value_losses import chosen_action_loss
from rl_zoo.replay.extended import ExtendedReplayBuffer


class QNetwork:
    """One Q-network in its present mode. With `parameters`, it learns."""

    def __init__(self, bound: BoundNetworks, module: Any, features: Any, parameters: FlatParameters | None) -> None:
        self.features, layers = features, adapt(bound.policy).layers(module)
        self.network = bound.trace(
            module,
            lambda rows: [layers(features.extract(module.features_extractor, rows))],
            features.examples(),
            bound.capacity,
            parameters and parameters.gradient_of,
        )

    def __call__(self, observations: Any) -> np.ndarray:
        return self.network(self.features(observations))[0]

    def backward(self, delta: np.ndarray) -> None:
        grad_inputs = self.network.backward(delta, to_inputs=self.features.has_weights)
        if self.features.has_weights:
            self.features.backward(grad_inputs)


class QNetworks(BoundNetworks):
    def __init__(self, model: QLearner, capacity: int) -> None:
        super().__init__(model, capacity)
        (online, target), parameters = adapt(model.policy).networks(model), self.trained[0]
        features, target_features = (make_features(part, parameters, capacity) for part in (online, target))
        with in_mode(model.policy, training=False):
            self.acting = QNetwork(self, online, features, None)
        with in_mode(model.policy, training=True):
            self.online = QNetwork(self, online, features, parameters)
            self.target = QNetwork(self, target, target_features, None)
        self.follower = Target(target, online)
        self.finish()


def best_actions(values: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    return np.asarray((values if masks is None else np.where(allowed_or_all(masks), values, -np.inf)).argmax(axis=1))


class CompiledQLearner(Compiled, QLearner):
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

    def _set_gradients(self, networks: QNetworks, batch: Batch, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the loss, and the errors that set priorities."""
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
        values = self._compiled_values(observation)
        return super()._greedy_actions(observation) if values is None else np.asarray(values.argmax(axis=1))

    def _action_values(self, observation: Any) -> np.ndarray:
        values = self._compiled_values(observation)
        return super()._action_values(observation) if values is None else values

    def _compiled_values(self, observation: Any) -> np.ndarray | None:
        n = batch_length(observation, self.observation_space)
        if not n or (networks := self._bind(n)) is None:
            return None
        values, n_actions = networks.acting(observation), int(self.action_space.n)  # type: ignore[attr-defined]
        return np.asarray(values if values.shape[1] == n_actions else values.reshape(n, -1, n_actions).mean(axis=1))

    def _update_target(self) -> None:
        if (networks := self._bind()) is None:
            return super()._update_target()
        networks.follower.update(self.tau)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if (networks := self._bind_to_train(batch_size)) is None:
            on_torch: Any = super(QLearner, self) if self._is_plain() else super()
            on_torch.train(gradient_steps, batch_size)
            return
        self._begin_training()
        head, bound, features = self.dueling_head, self.options.max_grad_value, networks.online.features
        max_norm = math.inf if self.max_grad_norm is None else float(self.max_grad_norm)
        ones, losses = np.ones(batch_size, np.float32), []
        for batch in batches(self, gradient_steps, batch_size, features.n_inputs):
            loss, errors = self._set_gradients(networks, batch, ones if batch.weights is None else batch.weights[:, 0])
            losses.append(loss)
            if batch.weights is not None:
                self.replay_buffer.update_priorities(errors)
            if head:
                head.take_gradients()
            for part in networks.trained if bound is not None else ():
                np.clip(part.gradients, -bound, bound, out=part.gradients)  # type: ignore[operator]
            clip_and_step(networks.trained, max_norm, features.pool)
            if head:
                head.fold()
        self._record_training(losses)


class CompiledDQN(CompiledQLearner, ExtendedDQN):
    kernels = (chosen_action_loss, optimizers.polyak_update)

    def _set_gradients(self, networks: QNetworks, batch: Batch, weights: np.ndarray) -> tuple[float, np.ndarray]:
        next_values = networks.target(batch.next_observations)
        chooser = networks.online(batch.next_observations) if self.options.double_q else next_values
        best = next_values[np.arange(len(weights)), best_actions(chooser, batch.next_masks)]
        targets = batch.rewards[:, 0] + batch.discounts[:, 0] * best

        values, errors = networks.online(batch.observations).copy(), np.empty_like(targets)
        actions, is_huber = batch.actions[:, 0].astype(np.int64), self.options.loss == "huber"
        loss = chosen_action_loss(values, actions, targets, weights, is_huber, errors)
        networks.online.backward(values)
        return loss, errors
