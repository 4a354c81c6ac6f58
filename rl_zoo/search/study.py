"""A study's trials: choosing the next one, taking over those that a stop left, and recording results."""

import contextlib
import copy
import dataclasses
import json
import secrets
import statistics
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import optuna
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from rl_zoo.config.scoring import Objective
from rl_zoo.config.settings import Settings
from rl_zoo.core import files
from rl_zoo.core.console import own_command
from rl_zoo.core.errors import ConfigError
from rl_zoo.experiment.loading.trust import sign_trial
from rl_zoo.jobs.job import Outcome
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import STUDY_RECORD, check_format
from rl_zoo.search.space import Space
from rl_zoo.search.storage import DEFINITION, STUDY_FORMAT, definition_of, lock_study

# A Gaussian process does best while trials are few, and its cost grows with their cube.
_MAX_GAUSSIAN_PROCESS_TRIALS = 250
_TRIES_FOR_A_NEW_POINT = 300


def make_sampler(name: str, seed: int, n_startup: int, space: Space, n_trials: int) -> BaseSampler:
    if name == "random":
        return RandomSampler(seed)
    if name == "auto" and n_trials < _MAX_GAUSSIAN_PROCESS_TRIALS and not any(part.choices for part in space):
        return GPSampler(seed=seed, n_startup_trials=n_startup)
    return TPESampler(seed=seed, n_startup_trials=n_startup, multivariate=True)


def _with_limits_counted(trials: list[FrozenTrial], study: optuna.Study) -> list[FrozenTrial]:
    """For a sampler. A trial that breaks a limit scores below all the others, and the lower the more it does."""
    values = [sign_of(study) * trial.value for trial in trials if trial.value is not None]
    trials = [copy.copy(trial) for trial in trials]
    for trial in [trial for trial in trials if excess_of(trial)]:
        trial.value = sign_of(study) * (min(values) - ((max(values) - min(values)) or 1) * min(excess_of(trial), 1))
    return trials


class Study:
    """Several commands may work on one study.

    A trial belongs to the folder that holds its runs, and the command that works on it holds a lock there.
    """

    def __init__(
        self, storage: BaseStorage, address: str, name: str, folder: Path, definition: dict[str, Any], space: Space
    ) -> None:
        self.storage, self.address, self.folder = storage, address, folder
        direction = Objective.parse(definition["objective"]).direction
        self.optuna = optuna.create_study(storage=storage, study_name=name, direction=direction, load_if_exists=True)
        self.id = storage.get_study_id_from_name(name)
        self.held: dict[int, filelock.BaseFileLock] = {}
        folder.mkdir(parents=True, exist_ok=True)
        self.folder_lock = filelock.FileLock(folder / ".lock")
        with self.lock():
            self.definition = self._agree_on(definition)
            self.owner = self._folder_id(name)
        # An earlier release may have read a range as one of whole numbers, and Optuna can't mix the two kinds.
        begun = {key: kind for trial in self.trials() for key, kind in trial.distributions.items()}
        self.space = [dataclasses.replace(part, distribution=begun.get(part.name, part.distribution)) for part in space]

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Commands take turns to choose a trial, since two that saw the same trials would choose the same one."""
        with self.folder_lock, lock_study(self.storage, self.address, self.id):
            yield

    def _agree_on(self, asked: dict[str, Any]) -> dict[str, Any]:
        saved = definition_of(self.optuna)
        if saved is None and not self.trials():
            seed = asked["seed"] if asked["seed"] >= 0 else secrets.randbelow(2**31)
            saved = {**asked, "format": STUDY_FORMAT, "seed": seed, "command": own_command()}
            self.optuna.set_user_attr(DEFINITION, saved)
        if saved is None or saved["search"] != asked["search"]:
            origin = "another program" if saved is None else f"other settings or another space: {saved['command']}"
            raise ConfigError(f"Give another --study-name. '{self.optuna.study_name}' was started with {origin}")
        return saved

    def changed_sources(self, used: sources.Sources, *, remember: bool = False) -> list[str]:
        """The files that differ from those of the study's trials so far."""
        with self.lock():
            known = self.optuna.user_attrs.get("sources", {})
            changed = sources.differing(known, used)
            if remember and not changed and used.keys() - known.keys():
                self.optuna.set_user_attr("sources", {**used, **known})
        return changed

    def _folder_id(self, name: str) -> str:
        path = self.folder / STUDY_RECORD
        if not path.exists():
            config = self.definition["config"]
            about = {"name": name, "algo": config["algo"], "env": config["env"], "id": uuid.uuid4().hex}
            files.write_json(path, {"format": STUDY_FORMAT, **about})
        record = json.loads(path.read_bytes())
        check_format(path, record["format"], STUDY_FORMAT)
        path.touch()
        return str(record["id"])

    def trials(self) -> list[FrozenTrial]:
        return self.storage.get_all_trials(self.id, deepcopy=False)

    def own_trials(self) -> list[FrozenTrial]:
        return [trial for trial in self.trials() if trial.user_attrs.get("owner") == self.owner]

    def _key(self, number: int) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(self.id, number)

    def _hold(self, number: int) -> bool:
        lock = filelock.FileLock(self.folder / f".trial-{number}.lock")
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=0)
            self.held[number] = lock
        return lock.is_locked

    def take_over(self) -> FrozenTrial | None:
        """A trial that was stopped before its end."""
        for trial in self.own_trials():
            if not trial.state.is_finished() and trial.number not in self.held and self._hold(trial.number):
                self.storage.set_trial_state_values(self._key(trial.number), TrialState.RUNNING)
                return trial
        return None

    def propose(self, sampler: str, n_startup: int) -> dict[str, Any] | None:
        """A point that no trial has, or None if there seems to be none left."""
        distributions = {part.name: part.distribution for part in self.space}
        trials = self.trials()
        # The first trial may lie outside the space, where a sampler can't place it.
        known = [trial for trial in trials if trial.params.keys() == distributions.keys()]
        taken = [trial.params for trial in known]
        # A seed for each trial: one for the whole search would repeat its first points after every restart.
        seed = int(np.random.SeedSequence([self.definition["seed"], len(trials)]).generate_state(1)[0])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            view = optuna.create_study(
                direction=self.optuna.direction, sampler=make_sampler(sampler, seed, n_startup, self.space, len(known))
            )
            view.add_trials(_with_limits_counted([t for t in known if t.state != TrialState.WAITING], self.optuna))
            for attempt in range(_TRIES_FOR_A_NEW_POINT):
                if (params := view.ask(distributions).params) not in taken:
                    return params
                view.sampler = RandomSampler((seed + attempt + 1) % 2**32)
        return None

    def begin(self, params: dict[str, Any], settings: Settings) -> FrozenTrial:
        """Add a running trial, in one write, so that a kill can't leave half of one."""
        signature = sign_trial(self.definition["config"], settings)
        template = create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={part.name: part.distribution for part in self.space if part.name in params},
            user_attrs={"settings": settings, "owner": self.owner, "signature": signature},
        )
        trial = self.storage.get_trial(self.storage.create_new_trial(self.id, template))
        self._hold(trial.number)
        return trial

    def end(self, number: int, outcome: Outcome) -> FrozenTrial:
        key, result = self._key(number), outcome.value
        if outcome.error is not None:
            self.storage.set_trial_user_attr(key, "error", outcome.error)
            self.storage.set_trial_state_values(key, TrialState.FAIL)
        else:
            for step, value in enumerate(result.curve, 1):
                self.storage.set_trial_intermediate_value(key, step, value)
            for name, value in result.pruner_notes.items():
                self.storage.set_trial_system_attr(key, name, value)
            self.storage.set_trial_user_attr(key, "scores", result.scores)
            self.storage.set_trial_user_attr(key, "seconds", round(result.seconds, 3))
            self.storage.set_trial_user_attr(key, "metrics", result.metrics)
            self.storage.set_trial_user_attr(key, "excess", result.excess)
            state = TrialState.COMPLETE if result.scores else TrialState.PRUNED
            self.storage.set_trial_state_values(key, state, [statistics.fmean(result.scores or result.curve[-1:])])
        with self.folder_lock:
            lock = self.held.pop(number)
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)
        return self.storage.get_trial(key)

    def suspend(self) -> None:
        """Mark the trials in hand as waiting for the next command."""
        for number in list(self.held):
            self.storage.set_trial_state_values(self._key(number), TrialState.WAITING)
            self.held.pop(number).release()


def fresh_scores(study: optuna.Study) -> dict[int, list[float]]:
    """The finalists' scores on seeds that no trial used, by trial number."""
    return {int(number): scores for number, scores in study.user_attrs.get("finalists", {}).items()}


def sign_of(study: optuna.Study) -> int:
    return -1 if study.direction == optuna.study.StudyDirection.MINIMIZE else 1


def excess_of(trial: FrozenTrial, study: optuna.Study | None = None) -> float:
    """How far it is from keeping the limits. Given its study, a finalist is judged on its fresh seeds."""
    fresh = study.user_attrs.get("finalists_excess", {}) if study else {}
    return float(fresh.get(str(trial.number), trial.user_attrs.get("excess", 0)))


def by_search_score(study: optuna.Study) -> list[FrozenTrial]:
    trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    return sorted(trials, key=lambda trial: (excess_of(trial), -sign_of(study) * trial.values[0]))


def ranking(study: optuna.Study) -> list[FrozenTrial]:
    """The complete trials, best first: by their limits, then finalists by their fresh seeds, then by score."""
    fresh, trials = fresh_scores(study), by_search_score(study)
    finalists = [trial for trial in trials if trial.number in fresh]
    finalists.sort(key=lambda trial: -sign_of(study) * statistics.fmean(fresh[trial.number]))
    ranked = finalists + [trial for trial in trials if trial.number not in fresh]
    return sorted(ranked, key=lambda trial: excess_of(trial, study))
