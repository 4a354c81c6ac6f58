"""What SAC, TQC, CrossQ, TD3 and DDPG share on the compiled engine: their critics, and the frame of their updates."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import get_action_dim

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.networks.batches import Batch
from rl_zoo.algos.compiled.networks.binding import BoundNetworks, FlatParameters, clip_and_step, why_not_optimizer
from rl_zoo.algos.compiled.networks.features import VectorFeatures, batch_length, why_not_features, why_not_own_policy
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.nn.network import Network
from rl_zoo.engine.thread_pool import ThreadPool

# From one critic's outputs to what is wanted of its loss, and to the loss's gradient at them.
Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def _as_list(module: torch.nn.Module, rows: torch.Tensor) -> list[torch.Tensor]:
    return [module(rows)]


class ActorAndCritics(BoundNetworks):
    """A subclass traces its networks. `acting` has a method `act`."""

    acting: Any

    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        self.critic_parameters, self.actor_parameters, *others = self.trained
        self.temperature = others[0] if others else None
        self.features, self.next_features = (VectorFeatures(model.actor, capacity) for _ in range(2))
        self.examples = self.features.examples()


class Critics:
    """The Q-networks of one of SB3's critics, in its present mode. With `parameters`, it has backward passes.

    Each network is one thread's job, so results don't depend on the number of threads.
    """

    def __init__(self, bound: ActorAndCritics, critic: Any, parameters: FlatParameters | None, capacity: int) -> None:
        self.parameters, gradient_of = parameters, parameters and parameters.gradient_of
        # The actor's loss alone trains an extractor that the two share.
        learning = None if critic.share_features_extractor else gradient_of
        extractor = critic.features_extractor
        extracting = bound.trace(
            extractor, lambda rows: [bound.features.extract(extractor, rows)], bound.examples, capacity, learning
        )
        self.extractor = extracting if extracting.graph.nodes else None
        self.trains_extractor = bool(learning and list(extractor.parameters()))
        self.n_features = extracting.graph.outputs[0].width
        width = self.n_features + get_action_dim(critic.action_space)
        self.inputs = aligned_zeros(capacity, width)
        examples = np.random.default_rng(0).standard_normal((len(bound.examples), width), np.float32)
        self.networks = [
            bound.trace(layers, partial(_as_list, layers), examples, capacity, gradient_of, self.inputs)
            for layers in critic.q_networks
        ]
        # Torch's random numbers would come in no fixed order.
        is_native = not any(network.torch_layers for network in self.networks)
        self.pool = ThreadPool(min(torch.get_num_threads(), len(self.networks)) if is_native else 1)

    def _load(self, features: np.ndarray, actions: np.ndarray) -> int:
        n = len(features)
        self.inputs[:n, : self.n_features] = features if self.extractor is None else self.extractor(features)[0]
        self.inputs[:n, self.n_features :] = actions
        for network in self.networks:
            network.draw_dropout()
        return n

    def values(self, features: np.ndarray, actions: np.ndarray, count: int | None = None) -> np.ndarray:
        """(critics, batch, outputs), of the first `count` critics."""
        n = self._load(features, actions)
        return np.array(self.pool.map(lambda network: network.forward(n)[0], self.networks[:count]))

    def action_gradient(self, grad_values: np.ndarray) -> np.ndarray:
        """From a loss's gradient at the last `values`, its gradient at the actions."""
        jobs = list(zip(self.networks, grad_values, strict=False))
        parts = self.pool.map(lambda job: job[0].backward(job[1], to_weights=False, to_inputs=True), jobs)
        return np.asarray(sum(part[:, self.n_features :] for part in parts))

    def _step(self, grad_inputs: Sequence[np.ndarray]) -> None:
        if self.trains_extractor and self.extractor:
            self.extractor.backward(np.asarray(sum(part[:, : self.n_features] for part in grad_inputs)))
        assert self.parameters is not None
        clip_and_step([self.parameters])

    def descend(self, grad_values: np.ndarray) -> None:
        """Take one step, from a loss's gradient at the last `values`."""
        jobs = list(zip(self.networks, grad_values, strict=True))
        self._step(self.pool.map(lambda job: job[0].backward(job[1], to_inputs=self.trains_extractor), jobs))

    def fit(self, features: np.ndarray, actions: np.ndarray, loss: Loss) -> np.ndarray:
        """Take one step on a loss that is a sum over the critics. Each goes back while its layers are in the cache."""
        n = self._load(features, actions)

        def set_gradients(network: Network) -> tuple[np.ndarray, np.ndarray]:
            result, gradient = loss(network.forward(n)[0])
            return result, network.backward(gradient, to_inputs=self.trains_extractor)

        results, grad_inputs = zip(*self.pool.map(set_gradients, self.networks), strict=True)
        self._step(grad_inputs)
        return np.array(results)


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
