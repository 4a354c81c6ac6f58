"""Which part of each run a report or a plot takes, and under which label."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import ZooError
from rl_zoo.report.run_logs import Series
from rl_zoo.runs.run_dir import RunDir


@dataclass(frozen=True)
class Selection:
    """:param labels: by folder, a name for the runs in it"""

    labels: Mapping[Path, str] = field(default_factory=dict)
    min_steps: int | None = None
    max_steps: int | None = None

    def label(self, run: RunDir) -> str:
        """That of the nearest folder around the run."""
        path = run.path.absolute()
        return next((self.labels[folder] for folder in (path, *path.parents) if folder in self.labels), "")

    def config(self, run: RunDir) -> RunConfig:
        config = run.config()
        return dataclasses.replace(config, label=f"{self.label(run)} {config.label}".strip())

    def cut(self, curves: dict[str, Series]) -> dict[str, Series]:
        """One run's curves, up to the last step wanted. Raises a ZooError if the run is to be left out."""
        last = max((series.steps[-1] for series in curves.values()), default=0)
        if self.min_steps and last < self.min_steps:
            raise ZooError(f"its logs end at step {last:,.0f}, before --min-timesteps")
        if not self.max_steps or not curves:
            return curves
        parts = {name: series[series.steps <= self.max_steps] for name, series in curves.items()}
        if not any(parts.values()):
            raise ZooError("it logged nothing before --max-timesteps")
        return {name: part for name, part in parts.items() if part}
