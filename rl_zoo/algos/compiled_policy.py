"""An SB3 ActorCriticPolicy as the kernels see it."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_action_dim, is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor

from rl_zoo.algos.binding import FlatParameters, why_not_layers, why_not_optimizer
from rl_zoo.engine import actor_critic
from rl_zoo.engine.distributions import CATEGORICAL, GAUSSIAN, STATE_DEPENDENT, Head
from rl_zoo.engine.jit import aligned_zeros


def why_not_policy(policy: Any) -> str | None:
    """Why the kernels can't run this policy, or None if they can."""
    if policy.device.type != "cpu":
        return f"the device is {policy.device.type}"
    if type(policy) is not ActorCriticPolicy:
        return f"the policy is {type(policy).__name__}, not MlpPolicy"
    if type(policy.features_extractor) is not FlattenExtractor:
        return "the policy has its own features extractor"
    observations, actions = policy.observation_space, policy.action_space
    if not isinstance(observations, spaces.Box | spaces.Discrete) or is_image_space(observations):
        return "the observations are not vectors or Discrete"
    if not isinstance(actions, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
        return f"the actions are {type(actions).__name__}"
    return why_not_layers([*policy.mlp_extractor.policy_net, *policy.mlp_extractor.value_net]) or why_not_optimizer(
        policy.optimizer
    )


class CompiledPolicy:
    """Acts and estimates values through the kernels, on the policy's own weights."""

    def __init__(self, policy: ActorCriticPolicy, capacity: int) -> None:
        self.policy = policy
        self.capacity = capacity
        self.parameters = FlatParameters(policy.optimizer)
        self.actor = self.parameters.mlp([*policy.mlp_extractor.policy_net, policy.action_net], capacity)
        self.critic = self.parameters.mlp([*policy.mlp_extractor.value_net, policy.value_net], capacity)
        self.head = self._make_head()
        self.action_dim = get_action_dim(policy.action_space)
        self.inputs = aligned_zeros(capacity, policy.features_dim)
        self.noise_dim = self.action_dim * (len(self.head.log_std) if policy.use_sde else 1)
        self._is_one_hot = isinstance(policy.observation_space, spaces.Discrete)
        self._no_noise = np.zeros((0, 0), np.float32)

    def _make_head(self) -> Head:
        policy, space = self.policy, self.policy.action_space
        if not isinstance(space, spaces.Box):
            sizes = space.nvec if isinstance(space, spaces.MultiDiscrete) else [space.n]  # type: ignore[attr-defined]
            nothing = np.zeros((0, 0), np.float32)
            return Head(CATEGORICAL, np.array(sizes, np.int64), nothing, nothing, False, False)
        log_std, gradient = (
            np.atleast_2d(self.parameters.view(flat, policy.log_std))
            for flat in (self.parameters.weights, self.parameters.gradients)
        )
        use_expln = bool(policy.use_sde and policy.action_dist.use_expln)  # type: ignore[attr-defined]
        kind = STATE_DEPENDENT if policy.use_sde else GAUSSIAN
        return Head(kind, np.zeros(0, np.int64), log_std, gradient, use_expln, bool(policy.squash_output))

    def features(self, observations: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """A batch of observations as the float32 rows that the networks take."""
        n = len(observations)
        out = np.empty((n, self.inputs.shape[1]), np.float32) if out is None else out[:n]
        if self._is_one_hot:
            out.fill(0)
            out[np.arange(n), observations.reshape(n)] = 1
        else:
            out[:] = observations.reshape(n, -1)
        return out

    def draw_noise(self, n: int) -> np.ndarray:
        """Random numbers come from numpy's generator, which is seeded and saved with the run."""
        if self.head.kind == CATEGORICAL:
            return np.random.random_sample((n, self.noise_dim)).astype(np.float32)
        return np.random.standard_normal((n, self.noise_dim)).astype(np.float32)

    def act(self, features: np.ndarray, noise: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Actions, in the shape and type that torch would give, and their log-probabilities.

        No noise gives the modes.
        """
        n = len(features)
        actions, log_probs = np.empty((n, self.action_dim), np.float32), np.empty(n, np.float32)
        actor_critic.act(
            self.actor,
            self.head,
            features,
            self._no_noise if noise is None else noise,
            noise is None,
            actions,
            log_probs,
        )
        actions = actions.reshape(n, *self.policy.action_space.shape)  # type: ignore[misc]
        return actions.astype(np.int64) if self.head.kind == CATEGORICAL else actions, log_probs

    def values(self, features: np.ndarray) -> np.ndarray:
        values = np.empty(len(features), np.float32)
        actor_critic.estimate_values(self.critic, features, values)
        return values

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        """The actions that the env receives."""
        if self.head.kind == CATEGORICAL:
            return actions
        if self.head.squash:
            return self.policy.unscale_action(actions)
        space: Any = self.policy.action_space
        return np.minimum(np.maximum(actions, space.low), space.high)
