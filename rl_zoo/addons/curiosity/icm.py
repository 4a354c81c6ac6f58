"""The Intrinsic Curiosity Module of Pathak, Agrawal, Efros and Darrell (2017)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor, nn
from torch.nn import functional

from rl_zoo.addons.base import Refusal, setting
from rl_zoo.addons.curiosity.base import Losses, PredictionCuriosity
from rl_zoo.addons.curiosity.encoders import Encoder, Inputs, mlp
from rl_zoo.addons.curiosity.rollouts import Transitions
from rl_zoo.config.values import number
from rl_zoo.core.spaces import choices_of


def _choices(space: Space[Any]) -> list[int]:
    """How many values each part of an action can take; nothing for continuous actions."""
    if isinstance(space, spaces.MultiBinary):
        return [2] * spaces.flatdim(space)
    return [] if isinstance(space, spaces.Box) else np.ravel(getattr(space, "nvec", getattr(space, "n", 0))).tolist()


class IcmNetwork(nn.Module):
    """Features are shaped by telling which action was taken, so they tend to leave out what the agent can't affect."""

    def __init__(
        self, observations: Space[Any], actions: Space[Any], hidden: int, features: int, weights: tuple[float, float]
    ) -> None:
        super().__init__()
        self.choices, self.weights = _choices(actions), weights
        action_size = sum(self.choices) or spaces.flatdim(actions)
        self.inputs = Inputs(observations)
        self.encoder = Encoder(self.inputs, hidden, features)
        self.inverse_model = mlp(2 * features, hidden, action_size)
        self.forward_model = mlp(features + action_size, hidden, features)

    def forward(self, transitions: Transitions) -> tuple[Tensor, Losses]:
        before = self.encoder(self.inputs(transitions.observations))
        after = self.encoder(self.inputs(transitions.next_observations))
        actions = transitions.actions.reshape(len(before), -1)
        guess = self.inverse_model(torch.cat([before, after], 1))
        if self.choices:
            taken = actions.long().unbind(1)
            inverse = torch.stack([*map(functional.cross_entropy, guess.split(self.choices, 1), taken)]).sum()
            actions = torch.cat([*map(functional.one_hot, taken, self.choices)], 1)
        else:
            inverse = (guess - actions).square().sum(1).mean() / 2
        errors = (self.forward_model(torch.cat([before, actions.float()], 1)) - after).square().sum(1) / 2
        forward = errors.mean()
        loss = self.weights[0] * inverse + self.weights[1] * forward
        return errors, (loss, {"inverse_loss": inverse, "forward_loss": forward})


@dataclass(eq=False)
class Icm(PredictionCuriosity):
    """Pays for steps whose next features the forward model gets wrong.

    :param inverse_weight: that of the inverse model's loss, which tells the action from two states' features
    :param forward_weight: that of the forward model's loss
    """

    name = "icm"

    inverse_weight: float = setting(0.8, number(0))
    forward_weight: float = setting(0.2, number(0))

    def make_network(self, model: BaseAlgorithm) -> nn.Module:
        if choices_of(model.action_space):
            raise Refusal("it can't predict actions that mix discrete and continuous parts. Use rnd.")
        weights = (self.inverse_weight, self.forward_weight)
        return IcmNetwork(model.observation_space, model.action_space, self.hidden, self.features, weights)
