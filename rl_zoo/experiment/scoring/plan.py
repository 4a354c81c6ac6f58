"""Which episodes a score is made of."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import MAX_COUNT, integer, optional
from rl_zoo.core.errors import errors_at
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import UNNAMED, Scores

# The first seed of the episodes on which every run ends, and of those on which a search compares its trials.
FINAL_SEED, SEARCH_SEED = 2_000_000_000, 1_900_000_000
# The episodes of a model that has no score yet: for a quick look, and at most for a score that is kept.
FEW_EPISODES, MAX_EPISODES = 10, 100


@dataclass(frozen=True)
class Plan:
    """Episode k begins with `reset(seed=seed + k)`. An env that lists scenarios plays each of those once instead."""

    episodes: int
    seed: int = FINAL_SEED
    n_envs: int = 1
    # Whether to take the likeliest action. None leaves it to the env's family.
    deterministic: bool | None = None
    # If false, only the first episode of each env is seeded.
    seeds_episodes: bool = True
    # The play ends early once it has taken this many steps, in at least this many episodes.
    max_steps: float = math.inf
    min_episodes: int = 1
    # Whether the user gave the number of episodes, and so must hear where it does not apply.
    is_count_given: bool = False

    @classmethod
    def of_run(
        cls,
        run: RunDir,
        episodes: int | None = None,
        seed: int | None = None,
        n_envs: int | None = None,
        deterministic: bool | None = None,
        *,
        otherwise: int = FEW_EPISODES,
    ) -> "Plan":
        """That of the run's own score, but for what is given.

        :param otherwise: the number of episodes if the run has no score
        """
        counts = {"episodes": (episodes, 1, MAX_COUNT), "seed": (seed, 0, 2**32 - 1), "n_envs": (n_envs, 1, 2**16)}
        given: dict[str, Any] = {"deterministic": deterministic, "is_count_given": episodes is not None}
        for name, (value, low, high) in counts.items():
            with errors_at(name):
                given[name] = optional(integer(low, high))(np.asarray(value).tolist())
        own = Scores.read_if_sound(run)
        plan = cls(own.episodes, own.seed, own.n_envs, own.deterministic) if own else cls(otherwise)
        return dataclasses.replace(plan, **{name: value for name, value in given.items() if value is not None})


def set_names(config: RunConfig) -> list[str]:
    """With the one by which models are chosen first."""
    return list(dict.fromkeys([config.validation_set or UNNAMED, *config.eval_sets]))
