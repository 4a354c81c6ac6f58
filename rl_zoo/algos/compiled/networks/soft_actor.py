"""The actor of SAC, TQC and CrossQ on the compiled engine: a Gaussian squashed by tanh, with plain noise or gSDE."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from torch import Tensor

from rl_zoo.algos.compiled.networks.critics import ActorAndCritics
from rl_zoo.engine.nn import distributions
from rl_zoo.engine.nn.distributions import BELOW_ONE, EPSILON, LOG_2PI, STATE_DEPENDENT, Head
from rl_zoo.engine.nn.state_noise import noise_and_variance, noise_backward


def _squashing(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What tanh adds to the log-probability, and that term's derivative at the unsquashed action."""
    slope = 1 - actions * actions
    return -np.log(slope + EPSILON), 2 * actions * slope / (slope + EPSILON)


class SoftActor:
    """The actor in its present mode. It takes from torch's generator what SB3 would, so both engines follow one stream.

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

    def draw_noise(self) -> Any:
        """What all the samples of one update share."""
        return None

    def sample(self, features: np.ndarray, noise: Any) -> tuple[np.ndarray, np.ndarray]:
        """Actions, and a column of their log-probabilities."""
        raise NotImplementedError

    def backward(self, grad_actions: np.ndarray, grad_log_prob: float) -> None:
        """Set the gradients, from the loss's gradients at the results of the last `sample`."""
        raise NotImplementedError


class GaussianActor(SoftActor):
    def _heads(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        return self.module.mu(latent), self.module.log_std(latent)

    def act(self, features: np.ndarray, deterministic: bool) -> np.ndarray:
        return np.asarray(np.tanh(self.network(features)[0])) if deterministic else self.sample(features, None)[0]

    def sample(self, features: np.ndarray, noise: None) -> tuple[np.ndarray, np.ndarray]:
        means, unbounded = self.network(features)
        draws = torch.randn(means.shape).numpy()
        log_std = np.minimum(np.maximum(unbounded, LOG_STD_MIN), LOG_STD_MAX)
        self.is_inside, self.offsets = log_std == unbounded, np.exp(log_std) * draws
        self.actions = np.tanh(means + self.offsets)
        squashing, self.squashing_slope = _squashing(self.actions)
        return self.actions, (squashing - 0.5 * draws * draws - log_std - LOG_2PI / 2).sum(axis=1, keepdims=True)

    def backward(self, grad_actions: np.ndarray, grad_log_prob: float) -> None:
        grad_means = grad_actions * (1 - self.actions**2) + grad_log_prob * self.squashing_slope
        self.network.backward(grad_means, (grad_means * self.offsets - grad_log_prob) * self.is_inside)


class StateNoiseActor(SoftActor):
    kernels = (noise_and_variance, noise_backward, distributions.noise_scales, distributions.set_log_std_gradient)

    def __init__(self, bound: ActorAndCritics, module: Any, *, learns: bool) -> None:
        super().__init__(bound, module, learns=learns)
        log_std = bound.actor_parameters.with_gradient(module.log_std)
        self.head = Head(STATE_DEPENDENT, np.zeros(0, np.int64), *log_std, bool(module.use_expln), True)

    def _heads(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        return self.module.mu(latent), latent

    def draw_noise(self) -> np.ndarray:
        # SB3 draws two matrices, and a whole update uses the first.
        draws, _ = (torch.randn(len(self.head.log_std), self.n_actions).numpy() for _ in range(2))
        return np.ascontiguousarray(draws.T)

    def act(self, features: np.ndarray, deterministic: bool) -> np.ndarray:
        means, latent = self.network(features)
        if not deterministic:
            noise = self.module.action_dist
            is_per_env = len(features) == len(noise.exploration_matrices) > 1
            matrices = (noise.exploration_matrices if is_per_env else noise.exploration_mat).detach().numpy()
            means = means + (latent[:, :, None] * matrices).sum(axis=1)
        return np.asarray(np.tanh(means))

    def sample(self, features: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, self.latent = self.network(features)
        self.draws, self.std = noise, distributions.noise_scales(self.head, self.n_actions)
        offsets, self.variances = np.empty_like(means), np.empty_like(means)
        noise_and_variance(self.latent, self.std, noise, offsets, self.variances)
        self.variances += EPSILON
        self.actions = np.tanh(means + offsets)
        # SB3 recovers the unsquashed action from the squashed one, which cuts off the far tails.
        self.recoverable = np.minimum(np.maximum(self.actions, -BELOW_ONE), BELOW_ONE)
        self.gaps = np.arctanh(self.recoverable) - means
        squashing, self.squashing_slope = _squashing(self.recoverable)
        log_probs = squashing - 0.5 * (self.gaps**2 / self.variances + np.log(self.variances)) - LOG_2PI / 2
        return self.actions, log_probs.sum(axis=1, keepdims=True)

    def backward(self, grad_actions: np.ndarray, grad_log_prob: float) -> None:
        pull = self.gaps / self.variances
        through_log_prob = grad_log_prob * (self.squashing_slope - pull) * (self.recoverable == self.actions)
        grad_offsets = np.ascontiguousarray(grad_actions * (1 - self.actions**2) + through_log_prob)
        grad_variances = 0.5 * grad_log_prob * (pull * pull - 1 / self.variances)
        grad_latent, grad_std = np.zeros_like(self.latent), np.zeros_like(self.std)
        noise_backward(self.latent, self.std, self.draws, grad_offsets, grad_variances, grad_latent, grad_std)
        distributions.set_log_std_gradient(self.head, self.std, grad_std)
        self.network.backward(grad_offsets + grad_log_prob * pull, grad_latent)


def make_soft_actor(bound: ActorAndCritics, module: Any, *, learns: bool = False) -> SoftActor:
    return (StateNoiseActor if module.use_sde else GaussianActor)(bound, module, learns=learns)
