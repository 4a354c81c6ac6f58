"""An SB3 ActorCriticPolicy as the kernels see it."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_action_dim

from rl_zoo.algos.binding import FlatParameters, why_not_layers, why_not_optimizer
from rl_zoo.algos.features import why_not_features, why_not_own_policy
from rl_zoo.algos.torso import make_features
from rl_zoo.engine import actor_critic
from rl_zoo.engine.distributions import CATEGORICAL, GAUSSIAN, STATE_DEPENDENT, Head

_NOTHING = np.zeros((0, 0), np.float32)


def why_not_policy(model: Any) -> str | None:
    """Why the kernels can't run this model's policy, or None if they can."""
    policy = model.policy
    if reason := why_not_own_policy(model) or why_not_features(policy, pictures=True):
        return reason
    if not isinstance(policy.action_space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
        return f"the actions are {type(policy.action_space).__name__}"
    if not policy.share_features_extractor and list(policy.features_extractor.parameters()):
        return "the actor and the critic each have their own CNN"
    return why_not_layers([*policy.mlp_extractor.policy_net, *policy.mlp_extractor.value_net]) or why_not_optimizer(
        policy.optimizer
    )


class CompiledPolicy:
    """Acts and estimates values through the kernels, on the policy's own weights."""

    def __init__(self, policy: ActorCriticPolicy, capacity: int) -> None:
        self.policy = policy
        self.capacity = capacity
        self.parameters = FlatParameters(policy.optimizer)
        self.features = make_features(policy, self.parameters, capacity)
        self.actor = self.parameters.mlp([*policy.mlp_extractor.policy_net, policy.action_net], capacity)
        self.critic = self.parameters.mlp([*policy.mlp_extractor.value_net, policy.value_net], capacity)
        self.head = self._make_head()
        self.action_dim = get_action_dim(policy.action_space)
        self.noise_dim = self.action_dim * (len(self.head.log_std) if self.head.kind == STATE_DEPENDENT else 1)

    def is_bound_to(self, model: Any) -> bool:
        return self.parameters.is_bound_to(model.policy.optimizer)

    def _make_head(self) -> Head:
        policy, space = self.policy, self.policy.action_space
        if not isinstance(space, spaces.Box):
            sizes = space.nvec if isinstance(space, spaces.MultiDiscrete) else [space.n]  # type: ignore[attr-defined]
            return Head(CATEGORICAL, np.array(sizes, np.int64), _NOTHING, _NOTHING, False, False)
        log_std, gradient = (
            np.atleast_2d(self.parameters.view(flat, policy.log_std))
            for flat in (self.parameters.weights, self.parameters.gradients)
        )
        use_expln = bool(policy.use_sde and policy.action_dist.use_expln)  # type: ignore[attr-defined]
        kind = STATE_DEPENDENT if policy.use_sde else GAUSSIAN
        return Head(kind, np.zeros(0, np.int64), log_std, gradient, use_expln, bool(policy.squash_output))

    def draw_noise(self, n: int) -> np.ndarray:
        """Random numbers come from numpy's generator, which is seeded and saved with the run."""
        if self.head.kind == CATEGORICAL:
            return np.random.random_sample((n, self.noise_dim)).astype(np.float32)
        return np.random.standard_normal((n, self.noise_dim)).astype(np.float32)

    def act(self, features: np.ndarray, noise: np.ndarray | None, masks: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Actions, in the shape and type that torch would give, and their log-probabilities.

        No noise gives the modes.
        """
        n = len(features)
        actions, log_probs = np.empty((n, self.action_dim), np.float32), np.empty(n, np.float32)
        actor_critic.act(
            self.actor,
            self.head,
            features,
            _NOTHING if masks is None else np.array(masks, np.float32).reshape(n, self.actor.layers[-1, 1]),
            _NOTHING if noise is None else noise,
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
