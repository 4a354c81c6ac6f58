"""An SB3 ActorCriticPolicy as the kernels see it."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.utils import obs_as_tensor

from rl_zoo.algos.compiled.networks.binding import BoundNetworks, FlatParameters, why_not_layers, why_not_optimizer
from rl_zoo.algos.compiled.networks.cnn import make_features
from rl_zoo.algos.compiled.networks.features import why_not_features, why_not_own_policy
from rl_zoo.algos.policies import mask_argument
from rl_zoo.engine import actor_critic
from rl_zoo.engine.nn.distributions import CATEGORICAL, GAUSSIAN, STATE_DEPENDENT, Head
from rl_zoo.replay.extended import store_row

# A row of a rollout: observations, actions, rewards and episode starts.
Step = tuple[Any, np.ndarray, np.ndarray, Any]
_NOTHING = np.zeros((0, 0), np.float32)


def why_not_policy(model: Any) -> str | None:
    """Why the kernels can't run this model's policy, or None if they can."""
    policy = model.policy
    if reason := why_not_own_policy(model) or why_not_features(policy, supports_cnn=True):
        return reason
    if not isinstance(policy.action_space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
        return f"the actions are {type(policy.action_space).__name__}"
    if not policy.share_features_extractor and list(policy.features_extractor.parameters()):
        return "the actor and the critic each have their own CNN"
    return why_not_layers([*policy.mlp_extractor.policy_net, *policy.mlp_extractor.value_net]) or why_not_optimizer(
        policy.optimizer, policy.parameters()
    )


def bounded(policy: Any, actions: np.ndarray) -> np.ndarray:
    """The actions that the env receives."""
    if not isinstance(policy.action_space, spaces.Box):
        return actions
    if policy.squash_output:
        return np.asarray(policy.unscale_action(actions))
    return np.asarray(np.minimum(np.maximum(actions, policy.action_space.low), policy.action_space.high))


class CompiledPolicy(BoundNetworks):
    """Acts and estimates values through the kernels, on the policy's own weights."""

    def __init__(self, policy: ActorCriticPolicy, capacity: int) -> None:
        self.policy = policy
        self.capacity = capacity
        self.parameters = FlatParameters(policy.optimizer)
        self.trained = [self.parameters]
        self.features = make_features(policy, self.parameters, capacity)
        self.actor = self.parameters.mlp([*policy.mlp_extractor.policy_net, policy.action_net], capacity)
        self.critic = self.parameters.mlp([*policy.mlp_extractor.value_net, policy.value_net], capacity)
        self.head = self._make_head()
        self.action_dim = get_action_dim(policy.action_space)
        self.noise_dim = self.action_dim * (len(self.head.log_std) if self.head.kind == STATE_DEPENDENT else 1)

    def _make_head(self) -> Head:
        policy, space = self.policy, self.policy.action_space
        if not isinstance(space, spaces.Box):
            sizes = space.nvec if isinstance(space, spaces.MultiDiscrete) else [space.n]  # type: ignore[attr-defined]
            return Head(CATEGORICAL, np.array(sizes, np.int64), _NOTHING, _NOTHING, False, False)
        log_std, gradient = self.parameters.with_gradient(policy.log_std)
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
        masks = _NOTHING if masks is None else np.array(masks, np.float32).reshape(n, self.actor.layers[-1, 1])
        draws = _NOTHING if noise is None else noise
        actor_critic.act(self.actor, self.head, features, masks, draws, noise is None, actions, log_probs)
        actions = actions.reshape(n, *self.policy.action_space.shape)  # type: ignore[misc]
        return actions.astype(np.int64) if self.head.kind == CATEGORICAL else actions, log_probs

    def values(self, features: np.ndarray) -> np.ndarray:
        values = np.empty(len(features), np.float32)
        actor_critic.estimate_values(self.critic, features, values)
        return values

    def step(self, features: np.ndarray, noise: np.ndarray, masks: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Actions, their log-probabilities, and values."""
        return *self.act(features, noise, masks), self.values(features)

    def store(self, buffer: Any, step: Step, values: np.ndarray, log_probs: np.ndarray, masks: Any) -> None:
        """What the buffer's `add` does, without its copies and tensors."""
        row = buffer.pos
        observations, buffer.actions[row], buffer.rewards[row], buffer.episode_starts[row] = step
        store_row(buffer.observations, row, observations)
        if masks is not None:
            store_row(buffer.action_masks, row, masks)
        buffer.values[row], buffer.log_probs[row] = values, log_probs
        buffer.pos += 1

    def finish_rollout(self, buffer: Any, last_values: np.ndarray, dones: np.ndarray) -> None:
        actor_critic.estimate_advantages(
            buffer.rewards, buffer.values, buffer.episode_starts, last_values, np.asarray(dones, bool),
            float(buffer.gamma), float(buffer.gae_lambda), buffer.advantages,
        )  # fmt: skip
        buffer.returns = buffer.advantages + buffer.values
        buffer.full = True


class TorchPolicy:
    """Stands in for a CompiledPolicy in a rollout that has begun. It calls the policy as SB3's rollout would."""

    def __init__(self, model: Any) -> None:
        self.model = model
        model.policy.set_training_mode(False)
        if model.use_sde:
            model.policy.reset_noise(model.n_envs)

    def features(self, observations: Any) -> Any:
        return obs_as_tensor(observations, self.model.device)

    def draw_noise(self, n: int) -> None:
        if self.model.use_sde and self.model.sde_sample_freq > 0:
            self.model.policy.reset_noise(n)

    def step(self, features: Any, noise: Any, masks: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        with torch.no_grad():
            actions, values, log_probs = self.model.policy(features, **mask_argument(masks))
        return actions.numpy(), log_probs.numpy(), values.numpy().ravel()

    def values(self, features: Any) -> np.ndarray:
        with torch.no_grad():
            return np.asarray(self.model.policy.predict_values(features).numpy().ravel())

    def store(self, buffer: Any, step: Step, values: np.ndarray, log_probs: np.ndarray, masks: Any) -> None:
        buffer.add(*step, torch.from_numpy(values[:, None]), torch.from_numpy(log_probs), **mask_argument(masks))

    def finish_rollout(self, buffer: Any, last_values: np.ndarray, dones: np.ndarray) -> None:
        buffer.compute_returns_and_advantage(last_values=torch.from_numpy(last_values[:, None]), dones=dones)
