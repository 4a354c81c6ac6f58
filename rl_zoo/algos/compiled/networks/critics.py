"""The critics of SAC, TQC, CrossQ, TD3 and DDPG, as the kernels see them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.preprocessing import get_action_dim

from rl_zoo.algos.compiled.networks.binding import BoundNetworks, FlatParameters, clip_and_step
from rl_zoo.algos.compiled.networks.features import VectorFeatures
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
