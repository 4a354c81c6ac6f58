"""A user's own networks, wrapper and callback, for `speed.py`. The peer imports them too, so they need only SB3."""

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn


class TransformerExtractor(BaseFeaturesExtractor):
    def __init__(self, space: spaces.Box, width: int = 32) -> None:
        super().__init__(space, width)
        self.embed = nn.Linear(space.shape[1], width)
        layers = (nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True) for _ in range(2))
        self.layers = nn.Sequential(*layers)

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(self.embed(observations)).mean(dim=1)


class TransformerPolicy(ActorCriticPolicy):
    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, features_extractor_class=TransformerExtractor, **kwargs)


class AsGrid(gymnasium.ObservationWrapper):
    """CartPole as two 7x7 planes, with one cell lit for the cart's position and speed and one for the pole's."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_space = spaces.Box(0, 1, (2, 7, 7))

    def observation(self, observation: np.ndarray) -> np.ndarray:
        grid = np.zeros((2, 7, 7), np.float32)
        cells = [min(max(round(3 + x), 0), 6) for x in (observation * (1.25, 2, 30, 3)).tolist()]
        grid[0, cells[0], cells[1]] = grid[1, cells[2], cells[3]] = 1
        return grid


class GridExtractor(BaseFeaturesExtractor):
    def __init__(self, space: spaces.Box, width: int = 64) -> None:
        super().__init__(space, width)
        convolutions = nn.Conv2d(space.shape[0], 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()
        self.layers = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(32 * 3 * 3, width), nn.ReLU())

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations)


class GridPolicy(ActorCriticPolicy):
    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, features_extractor_class=GridExtractor, **kwargs)


class SumRewards(BaseCallback):
    total = 0.0

    def _on_step(self) -> bool:
        self.total += self.locals["rewards"].sum()
        return True
