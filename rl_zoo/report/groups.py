"""Reading many runs into groups that differ only in their seed."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from rl_zoo.core.config import RunConfig
from rl_zoo.core.errors import ZooError
from rl_zoo.core.run_dir import RunDir
from rl_zoo.core.settings import Settings, flatten
from rl_zoo.report.run_logs import Series, evaluations, training_episodes
from rl_zoo.report.selection import Selection

METRICS = ("eval/return", "train/return", "eval/success", "train/success", "eval/length", "train/length")
TRAINING_WINDOW = 100
# Only so much of each curve is kept, which bounds the memory for a run of any length.
_POINTS = 200


@dataclass(frozen=True)
class RunSummary:
    run: RunDir
    seed: int
    curves: dict[str, Series]


@dataclass
class Group:
    """The runs of one method on one env."""

    env: str
    method: str
    settings: Settings
    runs: list[RunSummary] = field(default_factory=list)

    def has(self, metric: str) -> bool:
        return all(metric in run.curves for run in self.runs)

    def final(self, metric: str) -> np.ndarray:
        return np.array([run.curves[metric].values[-1] for run in self.runs])


def _summarize(run: RunDir, seed: int, selection: Selection) -> RunSummary:
    episodes, curves = training_episodes(run), {}
    for name, series in selection.cut({**episodes, **evaluations(run, episodes)}).items():
        if name in METRICS:
            series = series.smoothed(TRAINING_WINDOW) if name in episodes else series
            rows = np.unique(np.linspace(0, len(series) - 1, _POINTS).round().astype(int))
            curves[name] = Series(series.steps[rows], series.seconds[rows], series.values[rows])
    if not curves:
        raise ZooError("it logged no episode and no evaluation")
    return RunSummary(run, seed, curves)


def _settings(config: RunConfig) -> Settings:
    """With what is merely switched off left out, so that `normalize: false` equals no such key."""
    blank = RunConfig().experiment()
    blank |= {"normalize": False, "env_kwargs": {}, "policy_kwargs": {}, "n_envs": 1, "frame_stack": None, "addons": []}
    given = {key: value for key, value in config.experiment().items() if key not in blank or value != blank[key]}
    return flatten({**given, "algo": config.algo, "env": config.env})


def _tell_apart(namesakes: list[Group]) -> None:
    """Add to each name the settings that differ. A clear majority keeps the plain name."""
    first, *others = sorted(namesakes, key=lambda group: -len(group.runs))
    is_majority = all(len(first.runs) >= 2 * len(group.runs) for group in others)
    keys = sorted({key for group in namesakes for key in group.settings})
    for group in others if is_majority else namesakes:
        rivals = [first] if is_majority else namesakes
        differing = [key for key in keys if any(rival.settings.get(key) != group.settings.get(key) for rival in rivals)]
        named = [key for key in differing if is_majority or key in group.settings]
        pairs = [f"{key}={group.settings.get(key, 'default')}" for key in named]
        group.method += f" ({', '.join(pairs)})" if pairs else ""


def read_groups(runs: Iterable[RunDir], selection: Selection | None = None) -> tuple[list[Group], list[str]]:
    """The groups by env and method, and a remark for each run that is left out."""
    groups: dict[str, Group] = {}
    seen: dict[tuple[str, int], RunDir] = {}
    remarks, selection = [], selection or Selection()
    for run in runs:
        try:
            config, status = selection.config(run), run.status()
            settings = _settings(config)
            key = json.dumps(settings, sort_keys=True)
            if status != "finished":
                raise ZooError(f"it is {status}" if status != "failed" else "it failed")
            if config.seed >= 0 and (key, config.seed) in seen:
                raise ZooError(f"it repeats the settings and the seed of {seen[key, config.seed].path}")
            summary = _summarize(run, config.seed, selection)
        except ZooError as error:
            remarks.append(f"{run.path} is left out: {str(error).rstrip('.')}.")
            continue
        seen[key, config.seed] = run
        method = f"{config.algo} {config.label}".strip()
        groups.setdefault(key, Group(config.env_name, method, settings)).runs.append(summary)
    namesakes = defaultdict(list)
    for group in groups.values():
        namesakes[group.env, group.method].append(group)
    for same in namesakes.values():
        _tell_apart(same)
    return sorted(groups.values(), key=lambda group: (group.env, group.method)), remarks
