"""An SB3 ActorCriticPolicy as the kernels see it."""

from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor

from rl_zoo.algos.compiled.networks.acting import Acting
from rl_zoo.algos.compiled.networks.binding import BoundNetworks, in_mode, why_not_optimizer
from rl_zoo.algos.compiled.networks.cnn import make_features
from rl_zoo.algos.compiled.networks.features import why_not_features, why_not_own_policy
from rl_zoo.algos.compiled.tracing.settings import probes_of
from rl_zoo.algos.rollouts import Step
from rl_zoo.core.spaces import choices_of
from rl_zoo.engine import actor_critic
from rl_zoo.engine.actor_critic import Passes
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.nn.distributions import CATEGORICAL, GAUSSIAN, STATE_DEPENDENT, Head
from rl_zoo.engine.programs.program import Program, call
from rl_zoo.replay.extended import store_row

_NOTHING = np.zeros((0, 0), np.float32)


def why_not_policy(model: Any) -> str | None:
    """Why the kernels can't run this model's policy, or None if they can."""
    policy = model.policy
    if reason := why_not_own_policy(model) or why_not_features(policy, supports_cnn=True):
        return reason
    if not isinstance(policy.action_space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
        return f"the actions are {type(policy.action_space).__name__}"
    if choices_of(policy.action_space):
        return "the actions mix discrete and continuous parts"
    if isinstance(policy.action_dist, SquashedDiagGaussianDistribution):
        return "the distribution is a squashed Gaussian"
    if getattr(policy.action_dist, "learn_features", False):
        return "gSDE learns its features"
    if not policy.share_features_extractor and type(policy.features_extractor) is NatureCNN:
        return "the actor and the critic each have their own CNN"
    return why_not_optimizer(policy.optimizer, policy.parameters())


class GreedyPlayer:
    """Takes the likeliest actions."""

    def __init__(self, network: Any, head: Head, action_dim: int) -> None:
        self.network, self.head, self.action_dim = network, head, action_dim

    def acting(self, n: int) -> Acting:
        inputs, outputs, latent = (part[:n] for part in (self.network.inputs, *self.network.outputs[:2]))
        actions = aligned_zeros(n, self.action_dim)
        choosing = call(actor_critic.act, self.head, outputs, latent, _NOTHING, _NOTHING, actions, aligned_zeros(n))
        return Acting(inputs, _NOTHING, Program(self.network.forward_pass(inputs), choosing), actions)


class CompiledPolicy(BoundNetworks):
    """Acts and estimates values through the kernels, on the policy's own weights. It has the methods of a TorchActor.

    Its networks give the actor's outputs, its last hidden layer and the values, or only the first two or the last.
    """

    watched_step: Any = None

    def __init__(self, model: Any, capacity: int) -> None:
        super().__init__(model, capacity)
        policy, (self.parameters,) = model.policy, self.trained
        self.features = make_features(policy, self.parameters, capacity)
        self.head = self._make_head()
        self.action_dim = get_action_dim(policy.action_space)
        self.noise_dim = self.action_dim * (len(self.head.log_std) if self.head.kind == STATE_DEPENDENT else 1)

        trace = partial(self.trace, self._root(), examples=self._examples(), capacity=capacity)
        with in_mode(policy, training=False):
            self.acting, self.actor, self.critic = trace(self._both), trace(self._actor), trace(self._critic)
        with in_mode(policy, training=True):
            self.learning = net = trace(lambda rows: self._both(rows)[:3], gradient_of=self.parameters.gradient_of)
        # These are not called as a module is, so a trace does not see what they read.
        self.actor.probes += probes_of(policy.mlp_extractor, "forward_actor")
        self.critic.probes += probes_of(policy.mlp_extractor, "forward_critic")
        backward, self.grad_inputs = net.backward_table(to_inputs=self.features.has_weights)
        self.passes = Passes(net.forward_table, backward, net.inputs, *net.outputs, *net.grad_outputs[::2])
        self.player = GreedyPlayer(self.actor, self.head, self.action_dim)
        self.finish()

    def acting_networks(self) -> list[Any]:
        return [self.acting, self.actor, self.critic]

    def _root(self) -> torch.nn.Module:
        return self.policy

    def _examples(self) -> np.ndarray:
        return self.features.examples()

    def _heads(self, latent: Tensor) -> list[Tensor]:
        # On-policy gSDE does not learn its features through the noise.
        return [self.policy.action_net(latent), latent.detach()]

    def _actor(self, rows: Tensor) -> list[Tensor]:
        features = self.features.extract(self.policy.pi_features_extractor, rows)
        return self._heads(self.policy.mlp_extractor.forward_actor(features))

    def _critic(self, rows: Tensor) -> list[Tensor]:
        features = self.features.extract(self.policy.vf_features_extractor, rows)
        return [self.policy.value_net(self.policy.mlp_extractor.forward_critic(features))]

    def _both(self, rows: Tensor) -> list[Tensor]:
        policy = self.policy
        if not policy.share_features_extractor:
            return self._actor(rows) + self._critic(rows)
        latent_pi, latent_vf = policy.mlp_extractor(self.features.extract(policy.features_extractor, rows))
        return [*self._heads(latent_pi), policy.value_net(latent_vf)]

    def _make_head(self) -> Head:
        policy, space = self.policy, self.policy.action_space
        if not isinstance(space, spaces.Box):
            sizes = space.nvec if isinstance(space, spaces.MultiDiscrete) else [space.n]
            return Head(CATEGORICAL, np.array(sizes, np.int64), _NOTHING, _NOTHING, False, False)
        log_std, gradient = self.parameters.with_gradient(policy.log_std)
        use_expln = bool(policy.use_sde and policy.action_dist.use_expln)
        kind = STATE_DEPENDENT if policy.use_sde else GAUSSIAN
        return Head(kind, np.zeros(0, np.int64), log_std, gradient, use_expln, bool(policy.squash_output))

    def draw_noise(self, n: int) -> np.ndarray:
        """Random numbers come from numpy's generator, which is seeded and saved with the run."""
        if self.head.kind == CATEGORICAL:
            return np.random.random_sample((n, self.noise_dim)).astype(np.float32)
        return np.random.standard_normal((n, self.noise_dim)).astype(np.float32)

    def choose(
        self, outputs: np.ndarray, latent: np.ndarray, noise: np.ndarray | None, masks: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions, in the shape and type that torch would give, and their log-probabilities.

        No noise gives the modes.
        """
        n = len(outputs)
        actions, log_probs = np.empty((n, self.action_dim), np.float32), np.empty(n, np.float32)
        masks = _NOTHING if masks is None else np.array(masks, np.float32).reshape(outputs.shape)
        actor_critic.act(self.head, outputs, latent, masks, _NOTHING if noise is None else noise, actions, log_probs)
        actions = actions.reshape(n, *self.policy.action_space.shape)
        return actions.astype(np.int64) if self.head.kind == CATEGORICAL else actions, log_probs

    def step(self, observations: Any, noise: np.ndarray, masks: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
        outputs, latent, values = self.acting(self.features(observations))
        return *self.choose(outputs, latent, noise, masks), values[:, 0].copy(), None

    def values(self, observations: Any, memory: Any, starts: np.ndarray, envs: slice) -> np.ndarray:
        return self.critic(self.features(observations))[0][:, 0].copy()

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
