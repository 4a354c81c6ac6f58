"""Networks as users write them."""

import random

import numpy as np
import torch
from gymnasium import spaces
from hypothesis import strategies as st
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.nn import functional

GAIN = 1.0
SEEN = []


class Mixed(BaseFeaturesExtractor):
    """Takes any observations. `kind` names a method, which gets them flattened and embedded."""

    def __init__(self, space, kind="residual"):
        super().__init__(space, 6)
        self.kind, self.scale, self.calls = kind, 0.5, 0
        self.embed, self.inner = nn.Linear(get_flattened_obs_dim(space), 6), nn.Linear(6, 6)
        self.extra = {
            "residual": lambda: nn.LayerNorm(6),
            "batch_norm": lambda: nn.BatchNorm1d(6, eps=0.1),
            "window": lambda: nn.LSTM(2, 6, batch_first=True),
            "partly_torch": nn.PReLU,
        }.get(kind, nn.Identity)()

    def forward(self, observations):
        parts = observations.values() if isinstance(observations, dict) else [observations]
        x = self.embed(torch.cat([part.reshape(len(part), -1) for part in parts], dim=1))
        if self.kind == "window":
            return self.inner(self.extra(x.view(x.size(0), 3, 2))[1][0][-1])
        return x + self.scale * GAIN * functional.gelu(self.inner(self.extra(x)))


@st.composite
def extractors(draw):
    """Policy arguments: SB3's own extractor, or one of each kind."""
    if kind := draw(st.sampled_from([None, None, None, "residual", "batch_norm", "window", "partly_torch"])):
        return {"features_extractor_class": Mixed, "features_extractor_kwargs": {"kind": kind}}
    return {}


class PerKey(BaseFeaturesExtractor):
    """As in SB3's manual: a network for each key, one of them convolutional."""

    def __init__(self, space):
        super().__init__(space, 8)
        self.parts = nn.ModuleDict()
        for key, part in space.items():
            if isinstance(part, spaces.Box) and len(part.shape) == 3:
                self.parts[key] = nn.Sequential(nn.Conv2d(part.shape[0], 4, part.shape[1:]), nn.ReLU(), nn.Flatten())
            else:
                self.parts[key] = nn.Sequential(nn.Flatten(), nn.Linear(get_flattened_obs_dim(part), 4), nn.SiLU())

    def forward(self, observations):
        return torch.cat([network(observations[key]) for key, network in self.parts.items()], dim=1)


class Counting(Mixed):
    def forward(self, observations):
        self.calls += 1
        return super().forward(observations)


class Logging(Mixed):
    def forward(self, observations):
        SEEN.append(len(observations))
        return super().forward(observations)


class Branching(Mixed):
    def forward(self, observations):
        features = super().forward(observations)
        return features * 2 if observations.max() > 50 else features


class Moody(Mixed):
    def forward(self, observations):
        return super().forward(observations) * (2 if random.random() < 0.01 else 1)


class PerBatch(Mixed):
    """As users write it so that one env's observation can pass."""

    def __init__(self, space):
        super().__init__(space)
        self.norm, self.dropout = nn.BatchNorm1d(6, eps=0.1), nn.Dropout(np.float64(0))

    def forward(self, observations):
        x = super().forward(observations)
        return self.dropout(self.norm(x) if x.size(0) > 1 else x)


class Failing(Counting):
    def forward(self, observations):
        if self.calls > 20:
            raise KeyError("my mistake")
        return super().forward(observations)


class Towers(nn.Module):
    def __init__(self, n_features):
        super().__init__()
        self.latent_dim_pi = self.latent_dim_vf = 5
        self.shared, self.pi, self.vf = nn.Linear(n_features, 5), nn.Linear(5, 5), nn.Linear(5, 5)

    def forward(self, features):
        return self.forward_actor(features), self.forward_critic(features)

    def forward_actor(self, features):
        return self.pi(self.shared(features).tanh()).relu()

    def forward_critic(self, features):
        return self.vf(self.shared(features).tanh()).relu()


class TowersPolicy(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = Towers(self.features_dim)


class GreedyPolicy(ActorCriticPolicy):
    def forward(self, obs, deterministic=False):
        return super().forward(obs, True)
