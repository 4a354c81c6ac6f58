"""`scores.json`: how one model and its baselines did on the same episodes, in each set of scenarios."""

import dataclasses
import json
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from rl_zoo.config.scoring import AGENT
from rl_zoo.core import files
from rl_zoo.core.errors import ZooError
from rl_zoo.runs.run_dir import RunDir, check_format

SCORES_FORMAT = 1
# The name of the evaluation env, where no set takes its place.
UNNAMED = ""
# For the return, the length, the success and each metric: its value in each episode.
Episodes = dict[str, list[float]]


@dataclass(frozen=True)
class Scores:
    """Episode k of every player began with `reset(seed=seed + k)`. A player may have played only the first few."""

    model: str
    seed: int
    # By set, and then by player. The first set is the one by which models are chosen.
    sets: dict[str, dict[str, Episodes]]
    test_set: str | None = None

    @property
    def validation_set(self) -> str:
        return next(iter(self.sets))

    @property
    def main_set(self) -> str:
        """The one whose score stands for the run."""
        return self.validation_set if self.test_set is None else self.test_set

    @property
    def validation_return(self) -> float:
        """The agent's mean return in the set by which models are chosen."""
        return float(self.values(self.validation_set, "return").mean())

    def values(self, eval_set: str, quantity: str, player: str = AGENT) -> np.ndarray:
        """Empty if it was not measured."""
        return np.array(self.sets.get(eval_set, {}).get(player, {}).get(quantity, ()), float)

    def levels(self, quantity: str) -> dict[str, float]:
        """The mean of each baseline, in the set of the run's own evaluations."""
        names = [name for name in self.sets[self.validation_set] if name != AGENT]
        rows = {name: self.values(self.validation_set, quantity, name) for name in names}
        return {name: float(np.nanmean(row)) for name, row in rows.items() if np.isfinite(row).any()}

    def write(self, run: RunDir) -> None:
        data = dataclasses.asdict(self)
        for episodes in (episodes for players in data["sets"].values() for episodes in players.values()):
            # JSON has no NaN.
            episodes.update({name: [None if math.isnan(x) else x for x in row] for name, row in episodes.items()})
        files.write_text(run.scores, json.dumps({"format": SCORES_FORMAT, **data}))

    @classmethod
    def read(cls, run: RunDir) -> Self | None:
        if not run.scores.is_file():
            return None
        try:
            data = json.loads(run.scores.read_bytes())
            check_format(run.scores, data.pop("format"), SCORES_FORMAT)
            return cls(**data)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ZooError(f"{run.scores} is damaged. Write it again: rl-zoo evaluate {run.path} --save") from None
