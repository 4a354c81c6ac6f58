"""The critics of SAC, TQC, CrossQ, TD3 and DDPG, as the kernels see them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.preprocessing import get_action_dim

from rl_zoo.algos.compiled.networks.binding import BoundNetworks, FlatParameters
from rl_zoo.algos.compiled.networks.features import VectorFeatures
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.engine.jit import F, Kernel, aligned_zeros
from rl_zoo.engine.programs.copying import copy
from rl_zoo.engine.programs.program import Program, call, python_call
from rl_zoo.engine.thread_pool import ThreadPool
from rl_zoo.engine.value_losses import combine, log_sum


def _as_list(module: torch.nn.Module, rows: torch.Tensor) -> list[torch.Tensor]:
    return [module(rows)]


def by_critic(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def lowest(values: np.ndarray) -> tuple[Program, np.ndarray]:
    """Of the critics' (critics, batch, 1) values."""
    out = np.zeros_like(values[0])
    return call(combine, by_critic(values), True, out.ravel()), out


class ActorAndCritics(BoundNetworks):
    """A subclass traces its networks."""

    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        self.critic_parameters, self.actor_parameters, *others = self.trained
        self.temperature = others[0] if others else None
        self.features = VectorFeatures(model.actor, capacity)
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

    def _side_by_side(self, jobs: Sequence[Program]) -> Program:
        return Program(*jobs) if self.pool.size == 1 else python_call(partial(self.pool.map, Program.__call__, jobs))

    def _load(self, features: np.ndarray, actions: np.ndarray) -> Program:
        n, extractor = len(features), self.extractor
        return Program(
            extractor.forward_pass(features) if extractor else None,
            copy(extractor.outputs[0][:n] if extractor else features, self.inputs[:n, : self.n_features]),
            copy(actions, self.inputs[:n, self.n_features :]),
        )

    def _forward(self, n: int, count: int | None = None) -> tuple[list[Program], np.ndarray]:
        networks = self.networks[:count]
        values = aligned_zeros(len(networks), *networks[0].outputs[0][:n].shape)
        pairs = zip(networks, values, strict=True)
        return [Program(net.forward_pass(net.inputs[:n]), copy(net.outputs[0][:n], own)) for net, own in pairs], values

    def values(self, features: np.ndarray, actions: np.ndarray, count: int | None = None) -> tuple[Program, np.ndarray]:
        """(critics, batch, outputs), of the first `count` critics."""
        jobs, values = self._forward(len(features), count)
        return Program(self._load(features, actions), self._side_by_side(jobs)), values

    def _backward(
        self, first: Sequence[Program | None], grad_values: np.ndarray, to_weights: bool, columns: slice | None
    ) -> tuple[Program, np.ndarray]:
        """Also gives the gradient at those columns of the inputs.

        :param first: what each network's job begins with
        """
        n, jobs = grad_values.shape[1], []
        parts = aligned_zeros(len(grad_values), *self.inputs[:n, columns or slice(0)].shape)
        for network, start, gradient, part in zip(self.networks, first, grad_values, parts, strict=False):
            backward, grad_inputs = network.backward_pass([gradient], to_weights, to_inputs=columns is not None)
            jobs.append(Program(start, backward, copy(grad_inputs[:, columns], part) if columns else None))
        total = np.zeros_like(parts[0])
        adding = call(combine, by_critic(parts), False, total.ravel()) if columns else None
        return Program(self._side_by_side(jobs), adding), total

    def action_gradient(self, grad_values: np.ndarray) -> tuple[Program, np.ndarray]:
        """From a loss's gradient at the last `values`, its gradient at the actions."""
        return self._backward([None] * len(grad_values), grad_values, False, slice(self.n_features, None))

    def descend(
        self,
        update: Update,
        values: np.ndarray,
        targets: np.ndarray,
        loss: Kernel[..., None],
        scale: float,
        forward: Sequence[Program] = (),
    ) -> Program:
        """One step on `scale` times the sum of the critics' mean losses, for the first rows of the last `values`."""
        n, gradient, first = update.size, np.zeros_like(values), []
        losses, update.errors = aligned_zeros(len(values), n), aligned_zeros(len(values), n)
        for i, errors in enumerate(update.errors):
            slope = call(loss, values[i], targets, update.weights, F(scale / n), gradient[i], losses[i], errors)
            first.append(Program(*forward[i : i + 1], slope))
        extractor = self.extractor if self.trains_extractor else None
        backward, grad_features = self._backward(first, gradient, True, slice(self.n_features) if extractor else None)
        assert self.parameters is not None
        return Program(
            backward,
            extractor.backward_pass([grad_features])[0] if extractor else None,
            self.parameters.step(),
            call(log_sum, losses, np.ones(n, F), scale / n, update.metric("critic_loss")),
        )

    def fit(self, update: Update, targets: np.ndarray, loss: Kernel[..., None], scale: float) -> Program:
        """The same on the update's own batch. Each network goes back while its layers are in the cache."""
        forward, values = self._forward(update.size)
        descent = self.descend(update, values, targets, loss, scale, forward)
        return Program(self._load(update.features, update.actions), descent)
