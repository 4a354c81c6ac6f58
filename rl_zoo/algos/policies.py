"""The policy adapter: how each kind of SB3 policy gives its actions, its values and its networks."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_zoo.core.errors import ConfigError

# An LSTM's hidden and cell states, each (layers, batch, width). Other policies have none.
Memory = tuple[Tensor, ...]


def allowed_or_all(masks: Any) -> Any:
    """A state that allows no action is taken to allow all. Works on arrays and on tensors."""
    return masks | ~masks.any(1)[:, None]


def mask_argument(masks: Any) -> dict[str, Any]:
    """The keyword by which sb3-contrib's methods take masks. Other policies' methods have none."""
    return {} if masks is None else {"action_masks": masks}


def mask_values(values: Tensor, masks: Tensor | None) -> Tensor:
    """Action values with minus infinity for each action that is not allowed."""
    return values if masks is None else values.masked_fill(~allowed_or_all(masks), -torch.inf)


@contextlib.contextmanager
def logits_masked(policy: Any, masks: Callable[[], Any]) -> Iterator[None]:
    """Let an actor-critic policy that knows nothing of masks honour those that `masks` gives, if it gives any."""

    def mask(module: Any, inputs: Any, logits: Tensor) -> Tensor:
        if (allowed := masks()) is None:
            return logits
        return torch.where(torch.as_tensor(allowed, device=logits.device).reshape(logits.shape) != 0, logits, -1e8)

    with policy.action_net.register_forward_hook(mask):
        yield


class PolicyAdapter:
    """For a policy with no critic, such as that of ARS. Observations are batches of tensors."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy

    def critic_only(self) -> list[str]:
        """The keys of the observation that its actions do not depend on."""
        return list(getattr(self.policy, "critic_only_keys", ()))

    def initial_memory(self, batch_size: int) -> Memory:
        return ()

    def best_actions(self, observations: Any, masks: Tensor | None, memory: Memory) -> tuple[Tensor, Memory]:
        """The deterministic actions, before they are scaled or clipped, and the next memory."""
        return self.policy._predict(observations, deterministic=True, **mask_argument(masks)), memory

    def values(self, observations: Any, actions: np.ndarray, starts: np.ndarray) -> Tensor | None:
        """A row of the critics' estimates for each env. Call it on every step in order, as a critic may remember."""
        return None

    def reset_noise(self, n_envs: int) -> None:
        """Draw new gSDE noise."""
        self.policy.reset_noise(n_envs)

    def update_model(self, model: Any, saved: Mapping[str, Any]) -> None:
        """After the policy's weights were loaded, set what else the model acts by from the zip's `saved` data."""
        # Keys of one size would fit each other's weights.
        before, now = (part.get("critic_only") for part in (saved.get("policy_kwargs", {}), model.policy_kwargs))
        if self.critic_only() and isinstance(before, list) and sorted(before) != sorted(now or before):
            raise ConfigError(f"The model was trained with critic_only: {before}, which its weights fix. Keep that.")
        if type(self) is PolicyAdapter and hasattr(model, "weights"):  # ARS keeps a flat copy.
            model.weights = torch.nn.utils.parameters_to_vector(self.policy.parameters()).detach()


class ActorCriticAdapter(PolicyAdapter):
    """For A2C, TRPO and the PPOs."""

    def values(self, observations: Any, actions: np.ndarray, starts: np.ndarray) -> Tensor:
        return self.policy.predict_values(observations)

    def logits(self, observations: Any) -> Tensor:
        return self.policy.get_distribution(observations).distribution.logits


class RecurrentAdapter(ActorCriticAdapter):
    _states: Any = None

    def initial_memory(self, batch_size: int) -> Memory:
        n_layers, _, width = self.policy.lstm_hidden_state_shape
        return tuple(torch.zeros(n_layers, batch_size, width, device=self.policy.device) for _ in range(2))

    def best_actions(self, observations: Any, masks: Tensor | None, memory: Memory) -> tuple[Tensor, Memory]:
        no_restart = torch.zeros_like(memory[0][0, :, 0])
        with logits_masked(self.policy, lambda: masks):
            return self.policy._predict(observations, memory, no_restart, deterministic=True)

    def values(self, observations: Any, actions: np.ndarray, starts: np.ndarray) -> Tensor:
        from sb3_contrib.common.recurrent.type_aliases import RNNStates

        states = self._states or RNNStates(self.initial_memory(len(starts)), self.initial_memory(len(starts)))
        restarts = torch.as_tensor(starts, dtype=torch.float32, device=self.policy.device)
        _, values, _, self._states = self.policy(observations, states, restarts, deterministic=True)
        return values


class ContinuousCriticAdapter(PolicyAdapter):
    """For SAC, TQC, CrossQ, TD3 and DDPG."""

    def values(self, observations: Any, actions: np.ndarray, starts: np.ndarray) -> Tensor:
        scaled = torch.as_tensor(self.policy.scale_action(actions), dtype=torch.float32, device=self.policy.device)
        estimates = self.policy.critic(observations, scaled)
        return torch.cat(estimates, dim=1) if isinstance(estimates, tuple) else estimates

    def reset_noise(self, n_envs: int) -> None:
        self.policy.actor.reset_noise(n_envs)


class QAdapter(PolicyAdapter):
    """For DQN."""

    # What the policy and the model call the online network, and what that calls its layers.
    name = "q_net"

    def networks(self, model: Any) -> tuple[Any, Any]:
        """The online network and its target, as the model trains them."""
        return getattr(model, self.name), getattr(model, f"{self.name}_target")

    def layers(self, network: Any) -> torch.nn.Sequential:
        return getattr(network, self.name)

    def action_values(self, observations: Any) -> Tensor:
        return self.policy.q_net(observations)

    def best_actions(self, observations: Any, masks: Tensor | None, memory: Memory) -> tuple[Tensor, Memory]:
        if masks is None:
            return super().best_actions(observations, masks, memory)
        return mask_values(self.action_values(observations), masks).argmax(dim=1), memory

    def values(self, observations: Any, actions: np.ndarray, starts: np.ndarray) -> Tensor:
        return self.action_values(observations).amax(dim=1)

    def update_model(self, model: Any, saved: Mapping[str, Any]) -> None:
        model.exploration_rate = float(saved.get("exploration_rate", 0.0))


class QuantileAdapter(QAdapter):
    name = "quantile_net"

    def action_values(self, observations: Any) -> Tensor:
        return self.policy.quantile_net(observations).mean(dim=1)


# A kind is known by a member that its algorithm needs, since SB3 asks for no base class. The first match counts.
_ADAPTERS = {
    "lstm_actor": RecurrentAdapter,
    "predict_values": ActorCriticAdapter,
    "q_net_target": QAdapter,
    "quantile_net_target": QuantileAdapter,
    "critic": ContinuousCriticAdapter,
}


def adapt(policy: Any) -> Any:
    return next((kind for member, kind in _ADAPTERS.items() if hasattr(policy, member)), PolicyAdapter)(policy)
