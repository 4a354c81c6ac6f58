"""A search from start to end: trials, then the finalists on fresh seeds, then the results."""

import contextlib
import dataclasses
import hashlib
import io
import json
import math
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from optuna import pruners
from optuna.trial import FrozenTrial, TrialState, create_trial

from rl_zoo.config import objects, user_modules
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, ZooError, errors_at
from rl_zoo.envs.registry import stdout_to_stderr
from rl_zoo.experiment.agent import make_addons
from rl_zoo.experiment.launch import manager_for
from rl_zoo.experiment.loading.trust import admit_trial
from rl_zoo.experiment.record import disk_errors_explained
from rl_zoo.experiment.resolution.earlier import Stored, describe_kept, earlier_versions, is_of_first_release
from rl_zoo.experiment.resolution.resolve import Request, resolve, silent
from rl_zoo.experiment.resolution.scoring import check_objective
from rl_zoo.experiment.scoring.final import count_episodes
from rl_zoo.jobs.base import Pool, Task
from rl_zoo.jobs.job import Job
from rl_zoo.jobs.pool import open_pool
from rl_zoo.jobs.runs import JOB_LOG, Progress
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.search import results
from rl_zoo.search.options import SearchOptions
from rl_zoo.search.space import current_value, pinned_keys, read_space, with_settings
from rl_zoo.search.storage import EMBEDDED, dashboard_command, definitions_of_studies, open_storage, study_folder
from rl_zoo.search.study import Study, by_search_score, excess_of
from rl_zoo.search.task import task_keys, with_task_kept
from rl_zoo.search.trial import Trial, pooled, score_run

# Far from the trials' seeds, and from those of their envs.
FRESH_SEED_OFFSET = 100_000
# So many failures with no success mean that the setup is at fault, not the settings.
MAX_FAILURES_AT_START = 8


def _count_evaluations(config: RunConfig, request: Request, options: SearchOptions) -> int:
    if config.eval_freq < 0:
        raise ConfigError("A search scores its trials by evaluation. Remove the negative --eval-freq.")
    if "eval_freq" not in request.options and "eval_freq" not in config.places:
        return options.n_evaluations or max(config.n_timesteps // 100_000, 4)
    if options.n_evaluations is not None and "eval_freq" in request.options:
        raise ConfigError("--n-evaluations and --eval-freq both say how often a trial is evaluated. Keep one.")
    return options.n_evaluations or max(config.n_timesteps // (config.eval_freq or config.n_timesteps), 1)


def _count_episodes(config: RunConfig) -> int:
    """The common episodes on which each trial ends. A game has none, as it can't be seeded."""
    with stdout_to_stderr():
        return count_episodes(config, make_addons(dataclasses.replace(config.for_evaluation(), seed=0), None))


def _incomparable(keys: list[str], cause: str) -> list[str]:
    warning = (
        f"Each trial is scored with its own {', '.join(keys)}, as {cause}. An easier task would win by that alone."
    )
    return [warning] if keys else []


class Search:
    def __init__(
        self, request: Request, requested: RunConfig, options: SearchOptions, begun: Stored | None = None
    ) -> None:
        """Check everything, and write nothing.

        :param requested: what the request resolves to
        :param begun: the definition of a study of another release that this may turn out to be
        """
        self.options, self.pins = options, pinned_keys(request.overrides)
        with errors_at("--objective"):
            check_objective(requested, options.goal)
        self.n_evaluations = _count_evaluations(requested, request, options)
        with stdout_to_stderr():
            self.config, _ = manager_for(requested).dry_run()
        # The first release's default space did not have `normalize`.
        normalize = begun is None or not is_of_first_release(begun)
        self.space = read_space(self.config, options.search_space, self.pins, normalize=normalize)
        self.train_only, bound = task_keys(self.config, self.space)
        self.warnings = _incomparable(bound, "its agent can't play in the env as configured")
        for warning in self.warnings:
            note(warning)
        # Without the seed: people give each machine that works on a study its own.
        identity, space = dataclasses.replace(requested, seed=-1).identity(), list(map(str, self.space))
        about = [
            identity,
            space,
            options.objective,
            options.seeds_per_trial,
            self.n_evaluations,
            requested.eval_episodes,
        ]
        unbudgeted = dataclasses.replace(request, overrides=[part for part in request.overrides if part[2] != "-n"])
        self.definition = {
            "search": hashlib.sha256(json.dumps(about).encode()).hexdigest()[:8],
            "config": self.config.to_dict(),
            "space": space,
            "train_only": self.train_only,
            "objective": options.objective,
            "final_episodes": _count_episodes(self.config),
            "seed": requested.seed,
            "full_budget": resolve(unbudgeted.without_defaults(), silent).n_timesteps,
        }
        seed = f"-seed{requested.seed}" if requested.seed >= 0 else ""
        self.name = options.study_name or f"{requested.algo}-{requested.env_name}-{self.definition['search']}{seed}"
        self.folder = study_folder(self.config.log_folder, self.name)

    def run(self) -> None:
        options, address = self.options, self.options.storage or str(self.folder / EMBEDDED)
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(disk_errors_explained(self.config.log_folder))
            pool = cleanup.enter_context(open_pool(options.n_jobs, options.scheduler, Path(self.config.log_folder)))
            storage = cleanup.enter_context(open_storage(address, create=True))
            self.study = Study(storage, address, self.name, self.folder, self.definition, self.space)
            cleanup.callback(self.study.suspend)
            objects.write([self.config, self.space], self.folder)
            self._check_sources(sources.current(self.config))
            lines = [part.describe() for part in self.space]
            self.config.say("\n  ".join([f"Study {self.name}, in {self.folder}. Searching:", *lines]))
            self.config.say(f"To browse it: {dashboard_command(address)}")
            if "train_only" not in self.study.definition:
                self.warnings += _incomparable(self.train_only, "the study began that way (use another --study-name)")
            elif self.train_only:
                self.config.say(f"Trials train with their {', '.join(self.train_only)}, and are scored without.")
            if self.config.seed not in (-1, seed := self.study.definition["seed"]):
                note(f"This study keeps the seed that it began with, {seed}, so that its trials can be compared.")
            try:
                self._run_trials(pool)
                self._run_finalists(pool)
            finally:
                results.write_tables(self.study, self.config)
            results.conclude(self.study, self.config, options)
            # Again, beside the winner that they put in doubt.
            for warning in self.warnings:
                note(warning)

    def _check_sources(self, used: sources.Sources, *, remember: bool = False) -> None:
        """Only a run's own record is worth remembering, since it leaves out the files that the env writes."""
        if not (changed := self.study.changed_sources(used, remember=remember)):
            return
        cause = f"{sources.describe(changed)} since the study {self.name} began, so its trials can't be compared."
        if not self.options.ignore_changes:
            raise ConfigError(f"{cause} Undo that, or start anew with another --study-name, or add --ignore-changes.")
        if cause not in self.warnings:
            self.warnings.append(cause)
            note(cause)

    def _discard_outdated(self, runs: Iterable[RunDir]) -> None:
        """Runs that began after an edit, which has since been undone, start again."""
        for run in () if self.options.ignore_changes else runs:
            if run.is_ours and self.study.changed_sources(sources.recorded(run)):
                shutil.rmtree(run.path)

    def _trial_config(self, trial: FrozenTrial) -> RunConfig:
        settings, signature = trial.user_attrs["settings"], trial.user_attrs.get("signature")
        request, named = Request({"trust": self.config.trust}), [self.config, [part.choices for part in self.space]]
        admit_trial(self.folder, self.study.definition["config"], settings, signature, request, named)
        env_format = self.study.definition["config"].get("env_format", 1)
        config = dataclasses.replace(with_settings(self.config, settings), env_format=env_format)
        # A multiple of the number of envs, or rounding would add an evaluation just before the closing one.
        frequency = math.ceil(config.n_timesteps / self.n_evaluations / config.n_envs) * config.n_envs
        # A study that began with no common episodes goes on with none, so that its trials can be compared.
        scoring = {"is_candidate": True, "final_episodes": self.study.definition.get("final_episodes", 0)}
        return dataclasses.replace(config, eval_freq=frequency, label=f"trial {trial.number}", verbose=0, **scoring)

    def _trial_runs(self, number: int) -> dict[int, RunDir]:
        folder = Path(self.options.optimization_log_path or self.folder / "trials").expanduser().absolute()
        names = [f"trial_{number}" + f"_seed_{index}" * bool(index) for index in range(self.options.seeds_per_trial)]
        first_seed = self.study.definition["seed"]
        return {(first_seed + index) % 2**32: RunDir(folder / name) for index, name in enumerate(names)}

    def _pruner(self) -> pruners.BasePruner:
        if self.options.pruner == "median":
            return pruners.MedianPruner(self.options.n_startup_trials, n_warmup_steps=self.n_evaluations // 3 + 1)
        is_halving = self.options.pruner == "halving"
        return pruners.SuccessiveHalvingPruner(min_resource=1) if is_halving else pruners.NopPruner()

    def _counted(self) -> tuple[list[FrozenTrial], int]:
        """The trials that count towards the limit, and the limit."""
        total = self.options.max_total_trials
        return (self.study.own_trials(), self.options.n_trials) if total is None else (self.study.trials(), total)

    def _new_trial(self) -> FrozenTrial | None:
        counted, limit = self._counted()
        if len(counted) >= limit:
            return None
        if not self.study.trials():
            for run in filter(RunDir.exists, self._trial_runs(0).values()):
                raise ZooError(f"{run.path.parent} holds the trials of another search. Use another folder.")
            params = {part.name: part.param(current_value(self.config, part.key)) for part in self.space}
            return self.study.begin({name: param for name, param in params.items() if param is not None}, {})
        point = self.study.propose(self.options.sampler, self.options.n_startup_trials)
        if point is None:
            return None
        settings = {part.key: part.value(point[part.name]) for part in self.space}
        searched = tuple(f"{key}." for key in settings)
        inner_pins = {pin: value for pin, value in self.pins.items() if pin.startswith(searched)}
        train_only = self.study.definition.get("train_only", [])
        return self.study.begin(point, with_task_kept(self.config, {**settings, **inner_pins}, train_only))

    def _next_task(self) -> Task | None:
        with self.study.lock():
            trial = self.study.take_over() or self._new_trial()
        if trial is None:
            return None
        config, runs = self._trial_config(trial), self._trial_runs(trial.number)
        self._discard_outdated(runs.values())
        history = [
            create_trial(
                state=t.state, value=t.value, intermediate_values=t.intermediate_values, system_attrs=t.system_attrs
            )
            for t in self.study.trials()
            # A score that was won by breaking a limit is no mark to beat.
            if t.state in (TrialState.COMPLETE, TrialState.PRUNED) and not excess_of(t)
        ]
        # The current config always runs to its end, as the mark to beat.
        work = Trial(config, runs, self.options.goal, self._pruner(), history if trial.number else [])
        return trial.number, Job(work, next(iter(runs.values())).path / JOB_LOG)

    def _run_trials(self, pool: Pool) -> None:
        counted, limit = self._counted()
        done = sum(trial.state.is_finished() for trial in counted)
        with Progress(max(limit, len(counted)), done, self.config, f"Search {self.name}").shown() as progress:

            def tick(numbers: list[int]) -> None:
                progress.tick(next(iter(self._trial_runs(number).values())) for number in numbers)

            for number, outcome in pool.run(self._next_task, tick):
                for run in self._trial_runs(number).values() if outcome.error is None else ():
                    self._check_sources(sources.recorded(run), remember=True)
                trial = self.study.end(number, outcome)
                progress.ended(results.describe_trial(trial, self.options.goal.name), outcome.error is not None)
                results.write_trials(self.study, self.config)
                if outcome.error is None and self.options.optimization_log_path is None:
                    for run in self._trial_runs(number).values():
                        shutil.rmtree(run.path, ignore_errors=True)
                ended = [trial.state for trial in self.study.trials() if trial.state.is_finished()]
                if len(ended) >= MAX_FAILURES_AT_START and set(ended) == {TrialState.FAIL}:
                    break
        if not by_search_score(self.study.optuna):
            errors = [trial.user_attrs["error"] for trial in self.study.trials() if "error" in trial.user_attrs]
            raise ZooError("No trial has completed." + "".join(f" The last failure: {text}" for text in errors[-1:]))
        if len(self._counted()[0]) < limit:
            self.config.say("Every combination in the space has been tried.")

    def _run_finalists(self, pool: Pool) -> None:
        """The best few trials, and the current config, on seeds that played no part in choosing them."""
        options, ranked = self.options, by_search_score(self.study.optuna)
        finalists = [t for rank, t in enumerate(ranked) if rank < options.n_finalists or t.number == 0]
        scores: dict[str, list[Any]] = {}
        tasks: list[Task] = []
        for trial in finalists if options.n_finalists else ():
            scores[str(trial.number)] = [None] * options.finalist_seeds
            for index in range(options.finalist_seeds):
                seed = (self.study.definition["seed"] + FRESH_SEED_OFFSET + index) % 2**32
                run = RunDir(self.folder.absolute() / "finalists" / f"trial_{trial.number}_seed_{seed}")
                config = dataclasses.replace(self._trial_config(trial), seed=seed)
                work = partial(score_run, config, run, options.goal)
                tasks.append(((trial.number, index, run), Job(work, run.path / JOB_LOG)))
        self._discard_outdated(name[2] for name, _ in tasks)
        remaining = iter(tasks)
        with Progress(len(tasks), 0, self.config, f"Finalists of {self.name}").shown() as progress:
            ending = pool.run(lambda: next(remaining, None), lambda names: progress.tick(name[2] for name in names))
            for (number, index, run), outcome in ending:
                self._check_sources(sources.recorded(run) if outcome.error is None else {})
                scores[str(number)][index] = outcome.value
                result = f"failed: {outcome.error}" if outcome.error else f"{options.goal.name} {outcome.value[0]:.4g}"
                progress.ended(f"Trial {number} on fresh seed {index + 1}: {result}", outcome.error is not None)
        # Settings that fail on some seed can't win.
        rows = {key: list(zip(*row, strict=True)) for key, row in scores.items() if None not in row}
        configs = {str(trial.number): self._trial_config(trial) for trial in finalists if str(trial.number) in rows}
        excess = {key: pooled(means, configs[key])[1] for key, (_, means) in rows.items()}
        self.study.optuna.set_user_attr("finalists_excess", excess)
        self.study.optuna.set_user_attr("finalists", {key: list(values) for key, (values, _) in rows.items()})


def plan_search(request: Request, options: SearchOptions) -> Search:
    """The search that the same command began under earlier shipped settings, or else one under the present ones."""
    user_modules.refresh()
    notes: list[str] = []
    today = resolve(request, notes.append)
    studies = definitions_of_studies(today.log_folder, options.storage, today.env)

    def found(request: Request, config: RunConfig, begun: Stored | None) -> Search | None:
        with contextlib.suppress(ZooError), contextlib.redirect_stderr(io.StringIO()):
            search = Search(request, config, options, begun)
            return search if studies.get(search.name, {}).get("search") == search.definition["search"] else None
        return None

    for name, begun in studies.items():
        settings = begun["config"]["hyperparams"]
        # The first release had other default spaces, also where its settings were today's.
        same = [(request, today)] if is_of_first_release(begun) else []
        for earlier, config in (*earlier_versions(request, today, [begun]), *same):
            is_alike = options.study_name in (None, name) and config.section().items() <= settings.items()
            if is_alike and (search := found(earlier, config, begun)) and not found(request, today, None):
                note(describe_kept(f"The study {search.name}", config, today))
                return search
    for message in notes:
        note(message)
    return Search(request, today, options)
