"""What SAC, TQC, TD3 and DDPG share on the compiled engine: their critics, and the frame of their updates."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.networks.batches import Batch
from rl_zoo.algos.compiled.networks.binding import (
    BoundNetworks,
    FlatParameters,
    FlatWeights,
    clip_and_step,
    why_not_layers,
    why_not_optimizer,
)
from rl_zoo.algos.compiled.networks.features import VectorFeatures, batch_length, why_not_features, why_not_own_policy
from rl_zoo.engine import optimizers
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.nn import mlp
from rl_zoo.engine.thread_pool import ThreadPool


class Critics:
    """The critics and their targets. Each is one thread's job, so results don't depend on the number of threads."""

    def __init__(self, model: Any, capacity: int) -> None:
        self.pool = ThreadPool(min(torch.get_num_threads(), model.critic.n_critics))
        self.parameters = FlatParameters(model.critic.optimizer)
        self.target_parameters = FlatWeights(model.critic_target.parameters())
        self.networks = [self.parameters.mlp(layers, capacity) for layers in model.critic.q_networks]
        self.targets = [self.target_parameters.mlp(layers, capacity) for layers in model.critic_target.q_networks]
        self._inputs = aligned_zeros(capacity, int(self.networks[0].layers[0, 0]))

    def _joined(self, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        self.inputs, self.n_features = self._inputs[: len(features)], features.shape[1]
        self.inputs[:, : self.n_features], self.inputs[:, self.n_features :] = features, actions
        return self.inputs

    def values(self, networks: list[mlp.Mlp], features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """(critics, batch, outputs)."""
        inputs = self._joined(features, actions)
        return np.array(self.pool.map(lambda network: mlp.forward(network, inputs), networks))

    def action_gradient(self, grad_values: np.ndarray) -> np.ndarray:
        """From a loss's gradient at the last `values` of the first critics, its gradient at the actions."""
        jobs = list(zip(self.networks, grad_values, strict=False))
        parts = self.pool.map(lambda job: mlp.backward(job[0], self.inputs, job[1], False, True), jobs)
        return np.asarray(sum(part[:, self.n_features :] for part in parts))

    def fit(self, features: np.ndarray, actions: np.ndarray, loss: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Take one step. Returns what `loss` gave for each critic.

        :param loss: gets a critic's outputs, and overwrites them with the gradient at them
        """
        inputs = self._joined(features, actions)

        def set_gradients(network: mlp.Mlp) -> np.ndarray:
            outputs = mlp.forward(network, inputs)
            result = loss(outputs)
            mlp.backward(network, inputs, outputs, True, False)
            return result

        results = np.array(self.pool.map(set_gradients, self.networks))
        clip_and_step([self.parameters])
        return results

    def update_targets(self, tau: float) -> None:
        optimizers.polyak_update(self.target_parameters.weights, self.parameters.weights, float(tau))


class ActorAndCritics(BoundNetworks):
    def __init__(self, model: Any, actor: Any, capacity: int) -> None:
        self.capacity, self.actor, self.critics = capacity, actor, Critics(model, capacity)
        self.trained = [self.critics.parameters, *actor.trained]
        self.targets = [self.critics.target_parameters, *actor.targets]
        self.features, self.next_features = (VectorFeatures(model.actor, capacity) for _ in range(2))


class CompiledActorCritic(Compiled, OffPolicyAlgorithm):
    """`actor_class` takes the model and a capacity, and has `trained`, `targets`, `act` and `compile`."""

    actor_class: Any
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
        for critic in (self.critic, self.policy.critic_target):
            if critic.q_networks != list(critic.children())[1:]:
                return "a critic has been replaced"
        return (
            why_not_own_policy(self)
            or why_not_features(self.actor, supports_cnn=False)
            or why_not_layers([*self.critic.q_networks[0], *getattr(self.actor, "latent_pi", self.actor.mu)])
            or why_not_optimizer(self.actor.optimizer, self.actor.parameters())
            or why_not_optimizer(self.critic.optimizer, self.critic.parameters())
            or (self.ent_coef_optimizer and why_not_optimizer(self.ent_coef_optimizer, [vars(self)["log_ent_coef"]]))
        )

    def _make_compiled(self, rows: int) -> ActorAndCritics:
        capacity = max(rows, self.batch_size)
        return ActorAndCritics(self, self.actor_class(self, capacity), capacity)

    def compile(self) -> None:
        compiled = self._bind()
        features, critics = compiled.features(compiled.features.blank()), compiled.critics
        critics.action_gradient(critics.values(critics.networks, features, np.float32(0)))
        critics.parameters.compile()
        compiled.actor.compile(features)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        n = batch_length(observation, self.observation_space)
        if not n or (compiled := self._bind(n)) is None:
            return super().predict(observation, state, episode_start, deterministic)
        actions = compiled.actor.act(compiled.features(observation), deterministic)
        return self.policy.unscale_action(actions.reshape(n, *self.action_space.shape)), state  # type: ignore[misc]

    def _regress_critics(
        self, critics: Critics, features: np.ndarray, batch: Batch, targets: np.ndarray, scale: float
    ) -> float:
        """A step on `scale` times the sum of the critics' mean squared errors. Returns that loss, unweighted."""
        slope = np.float32(2 * scale / len(targets)) * (1 if batch.weights is None else batch.weights)

        def squared_error(values: np.ndarray) -> np.ndarray:
            errors = values - targets
            np.multiply(errors, slope, out=values)
            return np.asarray(errors)

        errors = critics.fit(features, batch.actions, squared_error)
        if batch.weights is not None:
            self.replay_buffer.update_priorities(np.abs(errors).mean(axis=0)[:, 0])
        return scale * float(np.square(errors).sum()) / len(targets)

    def _record_means(self, **series: list[float]) -> None:
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, values in series.items():
            if values:
                self.logger.record(f"train/{name}", sum(values) / len(values))
