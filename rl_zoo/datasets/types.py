"""What every dataset offers, wherever it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.config.run_config import RunConfig

# The settings that decide what is recorded.
ENV_KEYS = ("env_kwargs", "env_wrapper", "vec_env_wrapper")
# Those that lie between what is recorded and the policy. A learner starts from the player's, and may choose others.
VIEW_KEYS = ("frame_stack", "normalize", "rescale_actions")


@dataclass(frozen=True)
class Piece:
    """Consecutive steps of one episode. There is one observation more than there are actions."""

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    # Whether the last step reached a terminal state. A time limit is not one.
    terminated: bool
    # The actions allowed at each observation, if the player was told them.
    masks: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rewards)


@dataclass(frozen=True)
class Episode:
    steps: int
    # The env's own return. None if the recording stopped first, or if only a life was lost and the game went on.
    score: float | None


class Dataset(ABC):
    """Episodes as an env and its wrappers gave them: not normalised, stacked or transposed."""

    path: Path
    # The env and its settings.
    config: RunConfig
    # The same as its file holds them, and their signature. To build the env, get the config from `admit_dataset`.
    stored: object
    signature: object = None
    spaces: dict[str, str]
    has_masks: bool = False
    episodes: list[Episode]

    @abstractmethod
    def read(self, episode: int) -> Iterator[Piece]:
        """The pieces of one episode, in order."""

    @property
    def steps(self) -> int:
        return sum(episode.steps for episode in self.episodes)

    @property
    def mean_return(self) -> float | None:
        scores = [episode.score for episode in self.episodes if episode.score is not None]
        return float(np.mean(scores)) if scores else None

    def __str__(self) -> str:
        count, mean = len(self.episodes), self.mean_return
        text = f"{count:,} episode{'s' * (count != 1)} of {self.config.env_name}, {self.steps:,} steps"
        return text if mean is None else f"{text}, mean return {mean:.2f}"
