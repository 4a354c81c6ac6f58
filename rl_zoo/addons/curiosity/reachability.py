"""The parts of episodic curiosity: the reachability network, its training pairs, and the memories."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from scipy.special import expit
from torch import Tensor, nn

from rl_zoo.addons.curiosity.encoders import Encoder, Inputs, Parts

# An observation enters the memory if its similarity to the memory is below this.
NOVEL_BELOW = 0.5


def reachability_logits(first: Any, second: Any, reach: Any) -> Any:
    """The log odds that two embeddings are a few steps apart. For arrays and tensors alike."""
    return reach - ((first - second) ** 2).sum(-1)


class ReachabilityNetwork(nn.Module):
    """A siamese encoder. Its comparator is a distance, which is symmetric and cheap to apply to a whole memory."""

    def __init__(self, observations: Space[Any], hidden: int, features: int) -> None:
        super().__init__()
        self.inputs = Inputs(observations)
        self.encoder = Encoder(self.inputs, hidden, features)
        self.reach = nn.Parameter(torch.tensor(2.0))

    @property
    def is_trained(self) -> bool:
        return bool(self.inputs.parts[0].count)

    def forward(self, observations: Parts) -> Tensor:
        return self.encoder(self.inputs(observations))


def draw_pairs(
    episode_starts: np.ndarray, near: int, far: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A near and a far partner for each observation of a (steps, envs) history, as indices into its rows.

    A near one is up to `near` steps away in the same episode. A far one is at least `far` steps away in it or, if the
    episode is too short for that, in another episode. The history must be over `2 * far` steps long.
    """
    n_steps, n_envs = episode_starts.shape
    # Laid out env by env, each episode is one range of positions.
    is_start = episode_starts.T.copy()
    is_start[:, 0] = True
    position, edges = np.arange(is_start.size), np.append(np.flatnonzero(is_start), is_start.size)
    episode = is_start.cumsum() - 1
    start, end = edges[episode], edges[episode + 1]

    def outside(low: Any, high: Any, gap_low: np.ndarray, gap_high: np.ndarray) -> np.ndarray:
        """Uniform in [low, high) but for [gap_low, gap_high), or the position itself where that leaves nothing."""
        gap = gap_high - gap_low
        drawn = low + generator.integers(np.maximum(high - low - gap, 1))
        return np.where(high - low > gap, drawn + gap * (drawn >= gap_low), position)

    close = outside(np.maximum(start, position - near), np.minimum(end, position + near + 1), position, position + 1)
    distant = outside(start, end, np.maximum(start, position - far + 1), np.minimum(end, position + far))
    distant = np.where(distant == position, outside(0, is_start.size, start, end), distant)

    def as_rows(partners: np.ndarray) -> np.ndarray:
        return (partners % n_steps * n_envs + partners // n_steps).reshape(n_envs, n_steps).T.ravel()

    return as_rows(close), as_rows(distant)


class Memories:
    """For each env, embeddings of the places that its present episode has visited."""

    def __init__(self, n_envs: int, capacity: int, features: int) -> None:
        self.entries = np.zeros((n_envs, capacity, features), np.float32)
        self.sizes = np.zeros(n_envs, np.int64)

    def similarity(self, embeddings: np.ndarray, reach: float, percentile: float) -> np.ndarray:
        """For each env, a percentile of how reachable its embedding is from the entries. No memory may be empty."""
        entries = self.entries[:, : self.sizes.max()]
        scores = expit(reachability_logits(entries, embeddings[:, None], reach))
        scores[np.arange(entries.shape[1]) >= self.sizes[:, None]] = np.inf
        scores.sort()
        # As np.percentile, which can't take rows of different lengths.
        envs, rank = np.arange(len(scores)), (self.sizes - 1) * percentile / 100
        below, above = scores[envs, np.floor(rank).astype(int)], scores[envs, np.ceil(rank).astype(int)]
        return below + (above - below) * (rank % 1)

    def add(self, embeddings: np.ndarray, chosen: np.ndarray, generator: np.random.Generator) -> None:
        """Store the embeddings of the chosen envs. In a full memory each replaces a random entry."""
        capacity = self.entries.shape[1]
        for env in chosen.nonzero()[0]:
            size = self.sizes[env]
            self.entries[env, size if size < capacity else generator.integers(capacity)] = embeddings[env]
            self.sizes[env] = min(size + 1, capacity)
