"""Random network distillation, of Burda, Edwards, Storkey and Klimov (2018)."""

from typing import Any

from gymnasium import Space
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor, nn

from rl_zoo.addons.curiosity.base import Losses, PredictionCuriosity
from rl_zoo.addons.curiosity.encoders import Encoder, Inputs
from rl_zoo.addons.curiosity.rollouts import Transitions


class RndNetwork(nn.Module):
    def __init__(self, observations: Space[Any], hidden: int, features: int) -> None:
        super().__init__()
        self.inputs = Inputs(observations)
        self.target = Encoder(self.inputs, hidden, features).requires_grad_(False)
        self.predictor = Encoder(self.inputs, hidden, features)
        # Under torch's default the signal fades with depth, and the target would be nearly a constant.
        for layer in self.target.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, transitions: Transitions) -> tuple[Tensor, Losses]:
        reached = self.inputs(transitions.next_observations)
        errors = (self.predictor(reached) - self.target(reached)).square().mean(1)
        loss = errors.mean()
        return errors, (loss, {"loss": loss})


class Rnd(PredictionCuriosity):
    """Pays for observations on which a trained network does not yet match a fixed random one."""

    name = "rnd"

    def make_network(self, model: BaseAlgorithm) -> nn.Module:
        return RndNetwork(model.observation_space, self.hidden, self.features)
