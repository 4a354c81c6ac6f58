"""The actor of SAC, TQC and CrossQ on the compiled engine: a Gaussian squashed by tanh, with plain noise or gSDE."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_zoo.algos.compiled.networks.acting import Acting
from rl_zoo.algos.compiled.networks.critics import ActorAndCritics
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.nn import squashed
from rl_zoo.engine.nn.distributions import STATE_DEPENDENT, Head
from rl_zoo.engine.nn.squashed import Sample
from rl_zoo.engine.programs.program import Program, call


class SoftActor:
    """The actor in its present mode.

    :param learns: whether it has a backward pass
    """

    def __init__(self, bound: ActorAndCritics, module: Any, *, learns: bool) -> None:
        def forward(rows: Tensor) -> tuple[Tensor, Tensor]:
            return self._heads(module.latent_pi(bound.features.extract(module.features_extractor, rows)))

        self.module, gradient_of = module, bound.actor_parameters.gradient_of if learns else None
        self.network = bound.trace(module, forward, bound.examples, bound.capacity, gradient_of)
        self.n_actions = self.network.graph.outputs[0].width

    def _heads(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """The means, and what their noise is made from."""
        raise NotImplementedError

    def _new_sample(self, n: int) -> Sample:
        actions, offsets, variances = aligned_zeros(3, n, self.n_actions)
        return Sample(actions, aligned_zeros(n), offsets, variances)

    def acting(self, n: int) -> Acting:
        raise NotImplementedError

    def draw(self, noise: np.ndarray) -> None:
        """Fill the noise of an `acting`."""
        raise NotImplementedError

    def draws(self, update: Update, *periods: int) -> list[np.ndarray]:
        """The noise of each of an update's samples, which is taken at every `period`-th update."""
        raise NotImplementedError

    def sample(self, features: np.ndarray, draws: np.ndarray) -> tuple[Program, Sample]:
        raise NotImplementedError

    def backward(self, sample: Sample, draws: np.ndarray, grad_actions: np.ndarray, alpha: np.ndarray) -> Program:
        """Set the gradients of the actor's loss, from that of the values at the actions."""
        raise NotImplementedError


class GaussianActor(SoftActor):
    kernels = (squashed.sample_gaussian, squashed.gaussian_backward)

    def _heads(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        return self.module.mu(latent), self.module.log_std(latent)

    def acting(self, n: int) -> Acting:
        inputs, noise = self.network.inputs[:n], aligned_zeros(n, self.n_actions)
        program, sample = self.sample(inputs, noise)
        return Acting(inputs, noise, program, sample.actions)

    def draw(self, noise: np.ndarray) -> None:
        torch.from_numpy(noise).normal_()

    def draws(self, update: Update, *periods: int) -> list[np.ndarray]:
        return list(map(update.normal, periods))

    def sample(self, features: np.ndarray, draws: np.ndarray) -> tuple[Program, Sample]:
        sample, (means, log_stds) = self._new_sample(len(features)), self.network.outputs
        sampling = call(squashed.sample_gaussian, means, log_stds, draws, sample)
        return Program(self.network.forward_pass(features), sampling), sample

    def backward(self, sample: Sample, draws: np.ndarray, grad_actions: np.ndarray, alpha: np.ndarray) -> Program:
        grad_means, grad_log_stds = gradients = [part[: len(grad_actions)] for part in self.network.grad_outputs]
        log_stds = self.network.outputs[1]
        return Program(
            call(squashed.gaussian_backward, log_stds, sample, grad_actions, alpha, grad_means, grad_log_stds),
            self.network.backward_pass(gradients)[0],
        )


class StateNoiseActor(SoftActor):
    kernels = (squashed.act_with_state_noise, squashed.sample_state_noise, squashed.state_noise_backward)

    def __init__(self, bound: ActorAndCritics, module: Any, *, learns: bool) -> None:
        super().__init__(bound, module, learns=learns)
        log_std = bound.actor_parameters.with_gradient(module.log_std)
        self.head = Head(STATE_DEPENDENT, np.zeros(0, np.int64), *log_std, bool(module.use_expln), True)

    def _heads(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        return self.module.mu(latent), latent

    def acting(self, n: int) -> Acting:
        inputs, (means, latent) = self.network.inputs[:n], self.network.outputs
        noise, actions = aligned_zeros(n, latent.shape[1] * self.n_actions), aligned_zeros(n, self.n_actions)
        choosing = call(squashed.act_with_state_noise, means, latent, noise, actions)
        return Acting(inputs, noise, Program(self.network.forward_pass(inputs), choosing), actions)

    def draw(self, noise: np.ndarray) -> None:
        drawn = self.module.action_dist
        is_per_env = len(noise) == len(drawn.exploration_matrices) > 1
        matrices = drawn.exploration_matrices if is_per_env else drawn.exploration_mat
        noise[:] = matrices.detach().numpy().reshape(-1, noise.shape[1])

    def draws(self, update: Update, *periods: int) -> list[np.ndarray]:
        shared = aligned_zeros(self.n_actions, len(self.head.log_std))

        def draw(*_: int) -> None:
            # SB3 draws two matrices, and a whole update uses the first.
            shared.T[:], _unused = (torch.randn(shared.T.shape).numpy() for _ in range(2))

        return [update.add_draw(shared, draw)] * len(periods)

    def sample(self, features: np.ndarray, draws: np.ndarray) -> tuple[Program, Sample]:
        sample, (means, latent) = self._new_sample(len(features)), self.network.outputs
        sampling = call(squashed.sample_state_noise, self.head, means, latent, draws, sample)
        return Program(self.network.forward_pass(features), sampling), sample

    def backward(self, sample: Sample, draws: np.ndarray, grad_actions: np.ndarray, alpha: np.ndarray) -> Program:
        grad_means, grad_latent = gradients = [part[: len(grad_actions)] for part in self.network.grad_outputs]
        head, latent = self.head, self.network.outputs[1]
        return Program(
            call(
                squashed.state_noise_backward, head, latent, draws, sample, grad_actions, alpha, grad_means, grad_latent
            ),
            self.network.backward_pass(gradients)[0],
        )


def make_soft_actor(bound: ActorAndCritics, module: Any, *, learns: bool = False) -> SoftActor:
    return (StateNoiseActor if module.use_sde else GaussianActor)(bound, module, learns=learns)
