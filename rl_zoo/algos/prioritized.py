"""Prioritised replay for SB3's SAC, TD3 and DDPG on torch."""

from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3 import DDPG, TD3
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rl_zoo.algos.delayed import DelayedSAC


def anneal_beta(model: Any) -> None:
    if getattr(model.replay_buffer, "priorities", None) is not None:
        model.replay_buffer.set_progress(1 - model._current_progress_remaining)


class _WeightedCritics(OffPolicyAlgorithm):
    """SB3's update stays as it is. A hook weighs the gradient of each critic's squared error, and reads it."""

    replay_buffer: Any
    critic: Any
    # SB3's loss for each critic is this times the mean squared error.
    loss_scale = 1.0

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        buffer = self.replay_buffer
        if getattr(buffer, "priorities", None) is None:
            return super().train(gradient_steps, batch_size)
        errors: list[torch.Tensor] = []

        def weigh(gradient: torch.Tensor) -> torch.Tensor:
            errors.append(gradient.abs() * batch_size / (2 * self.loss_scale))
            if len(errors) == self.critic.n_critics:
                buffer.update_priorities(torch.cat(errors, dim=1).mean(dim=1).cpu().numpy())
                errors.clear()
            return gradient * torch.as_tensor(buffer.importance_weights(), device=gradient.device)

        def watch(critic: Any, inputs: Any, values: Any) -> None:
            # The actor's loss calls the critics too, with actions that have a gradient.
            for value in () if inputs[1].requires_grad else values:
                value.register_hook(weigh)

        anneal_beta(self)
        with self.critic.register_forward_hook(watch):
            super().train(gradient_steps, batch_size)


class PrioritizedSAC(_WeightedCritics, DelayedSAC):
    loss_scale = 0.5


class PrioritizedTD3(_WeightedCritics, TD3):
    def extend(self, settings: Mapping[str, Any]) -> None:
        """The replay buffer holds all the settings."""


class PrioritizedDDPG(PrioritizedTD3, DDPG):
    pass
