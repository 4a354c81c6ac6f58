"""`scores.json`: how one model and its baselines did on the same episodes, in each set of scenarios."""

import contextlib
import dataclasses
import json
import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rl_zoo.config.return_ranges import UNBOUNDED, Range, known_return_range, quantity_range
from rl_zoo.config.scoring import AGENT
from rl_zoo.core import files
from rl_zoo.core.console import command
from rl_zoo.core.errors import ZooError
from rl_zoo.runs.run_dir import RunDir, check_format

SCORES_FORMAT = 2
# The name of the evaluation env, where no set takes its place.
UNNAMED = ""
ONE_EPISODE = "1 episode (the env plays the same one whatever the seed)"
# For the return, the length, the success and each metric: its value in each episode.
Episodes = dict[str, list[float]]


@dataclass(frozen=True)
class Scores:
    """Episode k of every player began with `reset(seed=seed + k)`."""

    model: str
    seed: int
    # By set, and then by player. The first set is the one by which models are chosen.
    sets: dict[str, dict[str, Episodes]]
    test_set: str | None = None
    # How they were played. A set that lists its scenarios has as many episodes as it lists.
    episodes: int = 1
    n_envs: int = 1
    deterministic: bool | None = None
    # The sets whose env played the same episode each time.
    one_episode: list[str] = field(default_factory=list)
    # By set, the least and the most that its env can pay.
    return_ranges: dict[str, Range] = field(default_factory=dict)

    @property
    def validation_set(self) -> str:
        return next(iter(self.sets))

    @property
    def main_set(self) -> str:
        """The one that gives a report its answer."""
        return self.validation_set if self.test_set is None else self.test_set

    @property
    def validation_return(self) -> float:
        """The run's score: the agent's mean return in the set by which models are chosen."""
        return float(self.values(self.validation_set, "return").mean())

    def values(self, eval_set: str, quantity: str, player: str = AGENT) -> np.ndarray:
        """Empty if it was not measured."""
        return np.array(self.sets.get(eval_set, {}).get(player, {}).get(quantity, ()), float)

    def count_text(self, eval_set: str, played: int | None = None) -> str:
        """How many episodes a figure rests on, in words."""
        count = len(self.values(eval_set, "return")) if played is None else played
        return ONE_EPISODE if eval_set in self.one_episode else f"{count:,} common episode{'s' * (count != 1)}"

    def range_of(self, eval_set: str, quantity: str) -> Range:
        return quantity_range(quantity, self.return_ranges.get(eval_set, UNBOUNDED))

    def levels(self, quantity: str) -> dict[str, float]:
        """The mean of each baseline, in the set of the run's own evaluations."""
        names = [name for name in self.sets[self.validation_set] if name != AGENT]
        rows = {name: self.values(self.validation_set, quantity, name) for name in names}
        return {name: float(np.nanmean(row)) for name, row in rows.items() if np.isfinite(row).any()}

    def write(self, run: RunDir) -> None:
        data = dataclasses.asdict(self)
        for episodes in (episodes for players in data["sets"].values() for episodes in players.values()):
            # JSON has no NaN, and no infinity.
            episodes.update({name: [None if math.isnan(x) else x for x in row] for name, row in episodes.items()})
        data["return_ranges"] = {
            name: [end if math.isfinite(end) else None for end in ends] for name, ends in self.return_ranges.items()
        }
        files.write_text(run.scores, json.dumps({"format": SCORES_FORMAT, **data}))

    @classmethod
    def read(cls, run: RunDir) -> Self | None:
        if not run.scores.is_file():
            return None
        try:
            data = json.loads(run.scores.read_bytes())
            check_format(run.scores, version := data.pop("format"), SCORES_FORMAT)
            data["return_ranges"] = {
                name: (-math.inf if low is None else low, math.inf if high is None else high)
                for name, (low, high) in data.get("return_ranges", {}).items()
            }
            scores = cls(**data)
            return scores._upgraded(run) if version == 1 else scores
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
            raise ZooError(
                f"{run.scores} is damaged. Write it again: {command('evaluate', run.path, '--save')}"
            ) from None

    @classmethod
    def read_if_sound(cls, run: RunDir) -> Self | None:
        """For a caller that is about to play the episodes anyway."""
        with contextlib.suppress(ZooError):
            return cls.read(run) if run.exists() else None
        return None

    def _upgraded(self, run: RunDir) -> Self:
        """Format 1 left to the run's config how it was played, and its random play may have fewer episodes."""
        config = run.config()
        return dataclasses.replace(
            self,
            episodes=len(self.values(self.validation_set, "return")),
            n_envs=config.n_eval_envs,
            return_ranges={name: known_return_range(config.for_evaluation(name)) for name in self.sets},
        )
