"""A user's own features extractor, with LayerNorm and a residual block, for `speed.py`."""

from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn


class ResidualExtractor(BaseFeaturesExtractor):
    def __init__(self, space: spaces.Box, width: int = 64) -> None:
        super().__init__(space, width)
        self.embed, self.norm = nn.Linear(space.shape[0], width), nn.LayerNorm(width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, observations: Tensor) -> Tensor:
        x = self.embed(observations)
        return self.norm(x + self.block(x))


class ResidualPolicy(ActorCriticPolicy):
    """The peer's YAML can name a policy, but no extractor."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, features_extractor_class=ResidualExtractor, **kwargs)
