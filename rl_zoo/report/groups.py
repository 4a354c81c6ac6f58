"""Reading many runs into groups that differ only in their seed, with warnings about runs that can't be compared."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rl_zoo.config.limits import Limit
from rl_zoo.config.return_ranges import UNBOUNDED, Range, known_return_range, quantity_range
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import Settings, flatten
from rl_zoo.core.errors import ZooError
from rl_zoo.core.renames import with_public_paths
from rl_zoo.report.run_logs import TRAINING_WINDOW, Selection, Series, evaluations, training_episodes
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores


def source_warnings(runs: Iterable[RunDir]) -> list[str]:
    """A warning for each file that changed between the runs on one env, or during one of them."""
    versions: dict[tuple[str, str], dict[str, list[RunDir]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        with contextlib.suppress(ZooError):
            for name, digest in sources.recorded(run).items():
                versions[run.env_name, name][digest].append(run)
    warnings = []
    for (env, name), found in versions.items():
        if len(found) > 1 or sources.THEN in next(iter(found)):
            places = [
                f"{digest} in {same[0].path}" + f" and {len(same) - 1} more" * (len(same) > 1)
                for digest, same in found.items()
            ]
            warnings.append(f"{name} changed among the runs on {env}: its digest is {'; '.join(places)}.")
    return warnings


def diagnoses(runs: Iterable[RunDir]) -> list[str]:
    """For each method, what the logs of its runs showed. A finding that several share is given once."""
    found = defaultdict(list)
    for run in runs:
        with contextlib.suppress(ZooError):
            for line in run.record().get("diagnosis", ()):
                config = run.config()
                method = " ".join(filter(None, (config.algo, config.label, "on", config.env_name)))
                found[method, tuple(line.split()[:3])].append((config.seed, line))
    return [
        f"{method}, seed {min(same)[0]}{f' and {len(same) - 1} more' * (len(same) > 1)}: {min(same)[1]}"
        for (method, _), same in found.items()
    ]


def evaluation_warnings(configs: Iterable[RunConfig]) -> list[str]:
    """A warning for each env whose runs are evaluated with different arguments of the env."""
    by_env = defaultdict(list)
    for config in configs:
        by_env[config.env_name].append(config.for_evaluation().hyperparams["env_kwargs"])
    warnings = []
    for env, (first, *others) in by_env.items():
        keys = sorted({key for other in others for key in {*first, *other} if first.get(key) != other.get(key)})
        if keys:
            warnings.append(
                f"The scores on {env} do not come from one env, as they differ in its {', '.join(keys)}. "
                f"To score all on the same env, add --eval-env-kwargs {' '.join(f'{key}:VALUE' for key in keys)}"
            )
    return warnings


# Only so much of each curve is kept, which bounds the memory for a run of any length.
_POINTS = 200
# In settings as JSON, the folder of a Python file or of a game file.
_FOLDER = re.compile(r"""[^"']*[/\\](?=[^"'/\\]+\.py:)|(?<="env": ")[^"]*[/\\](?=[^"/\\]+\.ya?ml")""")


@dataclass(frozen=True)
class RunSummary:
    run: RunDir
    seed: int
    curves: dict[str, Series]
    scores: Scores | None = None


@dataclass
class Group:
    """The runs of one method on one env."""

    env: str
    method: str
    settings: Settings
    runs: list[RunSummary] = field(default_factory=list)
    # What an episode can pay, in training and in evaluation.
    return_ranges: dict[str, Range] = field(default_factory=dict)

    @cached_property
    def limits(self) -> list[Limit]:
        return self.runs[0].run.config().limits if any(key.startswith("constraints.") for key in self.settings) else []

    def has(self, metric: str) -> bool:
        return all(metric in run.curves for run in self.runs)

    @property
    def scores(self) -> list[Scores]:
        """Those of its runs on common episodes. Empty unless they all have them, for one kind of model."""
        found = [run.scores for run in self.runs if run.scores]
        kinds = {(part.seed, part.model, part.test_set, *part.sets) for part in found}
        return found if len(found) == len(self.runs) and len(kinds) == 1 else []

    def range_of(self, metric: str) -> Range:
        """The values that a curve, such as `eval/return`, can take."""
        source, _, quantity = metric.partition("/")
        if source == "eval" and self.scores:
            return self.scores[0].range_of(self.scores[0].validation_set, quantity)
        return quantity_range(quantity, self.return_ranges.get(source, UNBOUNDED))

    def final(self, metric: str) -> np.ndarray:
        return np.array([run.curves[metric].values[-1] for run in self.runs])


def _summarize(run: RunDir, seed: int, selection: Selection) -> RunSummary:
    episodes, curves = training_episodes(run), {}
    for name, series in selection.cut({**episodes, **evaluations(run, episodes)}).items():
        series = series.smoothed(TRAINING_WINDOW) if name in episodes else series
        curves[name] = series[np.unique(np.linspace(0, len(series) - 1, _POINTS).round().astype(int))]
    if not curves:
        raise ZooError("it logged no episode and no evaluation.")
    is_cut = selection.max_steps and selection.max_steps < max(
        run.record().get("steps", 0), *(run.final_steps() or [0])
    )
    return RunSummary(run, seed, curves, None if is_cut else Scores.read(run))


def _settings(config: RunConfig) -> Settings:
    """With what is merely switched off left out, so that `normalize: false` equals no such key."""
    blank = RunConfig().experiment()
    blank |= {"normalize": False, "env_kwargs": {}, "policy_kwargs": {}, "n_envs": 1, "frame_stack": None, "addons": []}
    blank["rescale_actions"] = False
    settings = with_public_paths(config.experiment())
    given = {key: value for key, value in settings.items() if key not in blank or value != blank[key]}
    return flatten({**given, "algo": config.algo, "env": config.env})


def _disambiguate(namesakes: list[Group]) -> None:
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


def _group_keys(configs: dict[RunDir, RunConfig], ignore_changes: bool) -> dict[RunDir, tuple[str, Settings]]:
    """Each run's group, and the digests of the files that set it apart from runs with the same settings."""
    alike = defaultdict(list)
    for run, config in configs.items():
        alike[_FOLDER.sub("", json.dumps(_settings(config), sort_keys=True))].append(run)
    keys = {}
    for anywhere, runs in alike.items():
        recorded = {run: sources.recorded(run) for run in runs}
        changed = [] if ignore_changes else sources.differing(*recorded.values())
        # Where digests tell the files apart, the folder that they lay in does not matter.
        by_digest = all(recorded.values()) and not ignore_changes
        for run in runs:
            digests = {name: recorded[run].get(name, "unknown") for name in changed}
            settings = anywhere if by_digest else _settings(configs[run])
            keys[run] = json.dumps([settings, digests], sort_keys=True), digests
    return keys


def read_groups(
    runs: Iterable[RunDir], selection: Selection | None = None, ignore_changes: bool = False, has_logs: bool = True
) -> tuple[list[Group], list[str]]:
    """The groups by env and method, and notes on the runs that are unlike or left out.

    :param ignore_changes: whether to pool runs whose code or data differs
    :param has_logs: whether to read what the runs logged
    """
    groups: dict[str, Group] = {}
    seen: dict[tuple[str, int], RunDir] = {}
    configs, left_out, selection = {}, {}, selection or Selection()
    for run in runs:
        try:
            config, status = selection.config(run), run.status()
            if status != "finished":
                raise ZooError(f"it is {status}." if status != "failed" else "it failed.")
            configs[run] = config
        except ZooError as error:
            left_out[run] = error
    keys = _group_keys(configs, ignore_changes)
    for run, config in configs.items():
        key, digests = keys[run]
        try:
            if config.seed >= 0 and (key, config.seed) in seen:
                raise ZooError(f"it repeats the settings and the seed of {seen[key, config.seed].path}.")
            summary = _summarize(run, config.seed, selection) if has_logs else RunSummary(run, config.seed, {})
        except ZooError as error:
            left_out[run] = error
            continue
        seen[key, config.seed] = run
        method = f"{config.algo} {config.label}".strip()
        ranges = {"train": known_return_range(config), "eval": known_return_range(config.for_evaluation())}
        group = Group(config.env_name, method, {**_settings(config), **digests}, [], ranges)
        groups.setdefault(key, group).runs.append(summary)
    notes = source_warnings(seen.values())
    if not ignore_changes and any(digests for _, digests in keys.values()):
        notes.append("Runs on other code or data are groups of their own. To pool them, add --ignore-changes.")
    notes += evaluation_warnings(configs[run] for run in seen.values())
    notes += [f"{run.path} is left out: {error}" for run, error in left_out.items()]
    namesakes = defaultdict(list)
    for group in groups.values():
        namesakes[group.env, group.method].append(group)
    for same in namesakes.values():
        _disambiguate(same)
    return sorted(groups.values(), key=lambda group: (group.env, group.method)), notes
