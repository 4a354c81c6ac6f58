"""From any observation that SB3 reads to a vector of features, for the curiosity networks."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from gymnasium import Space, spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space, preprocess_obs
from torch import Tensor, nn

# A batch of observations, with one entry for each part of a Dict space, or for the whole of any other.
Parts = list[Tensor]

CLIP = 5.0


def ordered_parts(value: Any) -> list[Any]:
    """The entries of a Dict space or observation in a fixed order, or else the value alone."""
    return [value[key] for key in sorted(value.keys())] if isinstance(value, dict | spaces.Dict) else [value]


def rows(parts: Parts, index: Any) -> Parts:
    return [part[index] for part in parts]


def mlp(*sizes: int, activation: Callable[[], nn.Module] = nn.ELU) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class Standardizer(nn.Module):
    """One part of an observation as floats, each with a running mean of 0 and a variance of 1."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        self.space = space
        self.is_image = is_image_space(space)
        self.shape = tuple(space.shape or ()) if self.is_image else (get_flattened_obs_dim(space),)
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(self.shape))
        self.register_buffer("variance", torch.ones(self.shape))

    def _floats(self, batch: Tensor) -> Tensor:
        floats: Any = preprocess_obs(batch, self.space)
        return floats.reshape(-1, *self.shape)

    def update(self, batch: Tensor) -> None:
        floats = self._floats(batch)
        mean = floats.mean(0)
        self.count += len(floats)
        share, shift = len(floats) / int(self.count), mean - self.mean
        self.variance.lerp_((floats - mean).square().mean(0) + (1 - share) * shift.square(), share)
        self.mean += share * shift

    def forward(self, batch: Tensor) -> Tensor:
        return ((self._floats(batch) - self.mean) * (self.variance + 1e-8).rsqrt()).clamp(-CLIP, CLIP)


class Inputs(nn.Module):
    """Standardises every part of an observation, so that one learning rate and one scale suit most envs."""

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        self.parts: Any = nn.ModuleList(Standardizer(part) for part in ordered_parts(space))

    def update(self, observations: Parts) -> None:
        for standardizer, part in zip(self.parts, observations, strict=True):
            standardizer.update(part)

    def forward(self, observations: Parts) -> Parts:
        return [standardizer(part) for standardizer, part in zip(self.parts, observations, strict=True)]


def _convolutions(shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """Up to four of 32 filters that halve each side, as in the ICM paper. A tiny image, such as a grid, gets none."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    while len(layers) < 8 and min(height, width) > 8:
        layers += [nn.Conv2d(channels, 32, 3, stride=2, padding=1), nn.ELU()]
        channels, height, width = 32, (height + 1) // 2, (width + 1) // 2
    return nn.Sequential(*layers, nn.Flatten()), channels * height * width


class Encoder(nn.Module):
    """From what `inputs` returns to (batch, features)."""

    def __init__(self, inputs: Inputs, hidden: int, features: int) -> None:
        super().__init__()
        stems, sizes = zip(
            *(_convolutions(part.shape) if part.is_image else (nn.Identity(), *part.shape) for part in inputs.parts),
            strict=True,
        )
        self.stems = nn.ModuleList(stems)
        self.head = mlp(sum(sizes), hidden, hidden, features, activation=nn.ReLU)

    def forward(self, observations: Parts) -> Tensor:
        return self.head(torch.cat([stem(part) for stem, part in zip(self.stems, observations, strict=True)], 1))
