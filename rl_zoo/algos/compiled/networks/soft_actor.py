"""The actor of SAC and TQC on the compiled engine: a Gaussian squashed by tanh, with plain noise or gSDE."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN

from rl_zoo.algos.compiled.networks.binding import FlatParameters
from rl_zoo.engine.nn import distributions, mlp
from rl_zoo.engine.nn.distributions import BELOW_ONE, EPSILON, LOG_2PI, STATE_DEPENDENT, Head
from rl_zoo.engine.nn.state_noise import noise_and_variance, noise_backward


def _squashing(actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What tanh adds to the log-probability, and that term's derivative at the unsquashed action."""
    slope = 1 - actions * actions
    return -np.log(slope + EPSILON), 2 * actions * slope / (slope + EPSILON)


class SoftActor:
    """`draw_noise` takes from torch's generator what SB3 would, so both engines follow one stream."""

    targets = ()

    def __init__(self, model: Any, capacity: int) -> None:
        self.module = actor = model.actor
        self.parameters = FlatParameters(actor.optimizer)
        self.temperature = model.ent_coef_optimizer and FlatParameters(model.ent_coef_optimizer)
        self.trained = [self.parameters, *([self.temperature] if self.temperature else [])]
        self.trunk = self.parameters.mlp(actor.latent_pi, capacity)
        mean_layer = actor.mu[0] if isinstance(actor.mu, torch.nn.Sequential) else actor.mu
        self.mean = self.parameters.mlp([mean_layer], capacity)
        self.n_actions = int(self.mean.layers[0, 1])

    def _unbounded_means(self, features: np.ndarray) -> np.ndarray:
        self.features, self.latent = features, mlp.forward(self.trunk, features)
        return mlp.forward(self.mean, self.latent)

    def sample(self, features: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Actions, and a column of their log-probabilities."""
        raise NotImplementedError

    def backward(self, grad_actions: np.ndarray, grad_log_prob: float) -> None:
        """Set the gradients, from the loss's gradients at the results of the last `sample`."""
        raise NotImplementedError


class GaussianActor(SoftActor):
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        self.log_std = self.parameters.mlp([model.actor.log_std], capacity)

    def draw_noise(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """For the observations of a batch, and for its next observations."""
        return torch.randn(n, self.n_actions).numpy(), torch.randn(n, self.n_actions).numpy()

    def act(self, features: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic:
            return np.asarray(np.tanh(self._unbounded_means(features)))
        return self.sample(features, torch.randn(len(features), self.n_actions).numpy())[0]

    def sample(self, features: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, unbounded = self._unbounded_means(features), mlp.forward(self.log_std, self.latent)
        log_std = np.minimum(np.maximum(unbounded, LOG_STD_MIN), LOG_STD_MAX)
        self.is_inside, self.offsets = log_std == unbounded, np.exp(log_std) * noise
        self.actions = np.tanh(means + self.offsets)
        squashing, self.squashing_slope = _squashing(self.actions)
        return self.actions, (squashing - 0.5 * noise * noise - log_std - LOG_2PI / 2).sum(axis=1, keepdims=True)

    def backward(self, grad_actions: np.ndarray, grad_log_prob: float) -> None:
        grad_means = np.ascontiguousarray(grad_actions * (1 - self.actions**2) + grad_log_prob * self.squashing_slope)
        grad_log_std = (grad_means * self.offsets - grad_log_prob) * self.is_inside
        grad_latent = mlp.backward(self.mean, self.latent, grad_means, True, True)
        grad_latent += mlp.backward(self.log_std, self.latent, grad_log_std, True, True)
        mlp.backward(self.trunk, self.features, grad_latent, True, False)

    def compile(self, features: np.ndarray) -> None:
        self.act(features, True)


class StateNoiseActor(SoftActor):
    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        log_std = self.parameters.with_gradient(model.actor.log_std)
        self.head = Head(STATE_DEPENDENT, np.zeros(0, np.int64), *log_std, bool(model.actor.use_expln), True)
        self.bound = model.actor.clip_mean if model.actor.clip_mean > 0 else math.inf

    def draw_noise(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        # SB3 draws two matrices, and a whole update uses the first.
        draws, _ = (torch.randn(len(self.head.log_std), self.n_actions).numpy() for _ in range(2))
        return (np.ascontiguousarray(draws.T),) * 2

    def act(self, features: np.ndarray, deterministic: bool) -> np.ndarray:
        means = np.minimum(np.maximum(self._unbounded_means(features), -self.bound), self.bound)
        if not deterministic:
            noise = self.module.action_dist
            is_per_env = len(features) == len(noise.exploration_matrices) > 1
            matrices = (noise.exploration_matrices if is_per_env else noise.exploration_mat).detach().numpy()
            means += (self.latent[:, :, None] * matrices).sum(axis=1)
        return np.asarray(np.tanh(means))

    def sample(self, features: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        unbounded = self._unbounded_means(features)
        means = np.minimum(np.maximum(unbounded, -self.bound), self.bound)
        self.is_inside, self.draws, self.std = (
            means == unbounded,
            noise,
            distributions.noise_scales(self.head, self.n_actions),
        )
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
        grad_means = (grad_offsets + grad_log_prob * pull) * self.is_inside
        grad_latent, grad_std = mlp.backward(self.mean, self.latent, grad_means, True, True), np.zeros_like(self.std)
        noise_backward(self.latent, self.std, self.draws, grad_offsets, grad_variances, grad_latent, grad_std)
        distributions.set_log_std_gradient(self.head, self.std, grad_std)
        mlp.backward(self.trunk, self.features, grad_latent, True, False)

    def compile(self, features: np.ndarray) -> None:
        self.backward(self.sample(features, np.zeros((self.n_actions, len(self.head.log_std)), np.float32))[0], 0.0)


def make_soft_actor(model: Any, capacity: int) -> SoftActor:
    return (StateNoiseActor if model.use_sde else GaussianActor)(model, capacity)
