"""Population-based training as one run, whose agent is the best member. The members' own runs are in `members/`.

Each step of a round can be taken twice with the same result, so a killed run goes on exactly.
"""

import contextlib
import dataclasses
import math
import shutil
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.yaml_io import Document
from rl_zoo.core.console import command, note
from rl_zoo.core.errors import ConfigError, NotFinite, ZooError
from rl_zoo.experiment.agent import Agent, evaluation_config, player_of
from rl_zoo.experiment.callbacks.evaluator import write_evaluations
from rl_zoo.experiment.evaluation import Evaluation
from rl_zoo.experiment.extending import buffer_folders, copy_final_model, say_how_to_train_on
from rl_zoo.experiment.manager import ExperimentManager
from rl_zoo.experiment.record import open_run
from rl_zoo.experiment.resolution.population import Population, derived_seed
from rl_zoo.experiment.scoring.final import say_results, score_final_model
from rl_zoo.experiment.scoring.plan import Plan
from rl_zoo.experiment.scoring.score import play
from rl_zoo.jobs.job import Job
from rl_zoo.jobs.pool import Pool, open_pool
from rl_zoo.jobs.runs import JOB_LOG
from rl_zoo.population.lineage import Lineage, Round, settings_at
from rl_zoo.population.member import inherit, train_member
from rl_zoo.population.mutation import Point, choose_parents, mutation_space, perturb, sample
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.search.space import current_value, with_settings


def _score_or_divergence(config: RunConfig, run: RunDir, until: int) -> float | None:
    """Bad settings may ruin a member's weights, which is no reason to stop the others."""
    try:
        return train_member(config, run, until)
    except NotFinite as error:
        note(str(error))
        return None


class Evolution:
    """The manager of a PBT run. It never calls `on_evaluation`, as no single learner is evaluated."""

    def __init__(
        self,
        config: RunConfig,
        run: RunDir | None = None,
        callbacks: Sequence[object] = (),
        on_evaluation: object = None,
        n_jobs: int | None = None,
        scheduler: str | None = None,
    ) -> None:
        if callbacks:
            raise ConfigError("Callback objects can't be shared by a population. Name their classes under `callback`.")
        self.requested, self.given_run, self.n_jobs, self.scheduler = config, run, n_jobs, scheduler
        self.config = config.with_seed()
        self.population = Population(**config.hyperparams["population"])
        self.budget = math.ceil(config.n_timesteps / self.population.size)
        interval = math.ceil(self.budget / self.population.rounds)
        pinned_by_flags = [key for key, place in config.places.items() if place == "-params"]
        self.lineage = (run and Lineage.read(run)) or Lineage(interval, pinned_by_flags)
        entries = self.population.space
        document = Document(config.places.get("population", "population"), entries) if entries else None
        self.space = mutation_space(config, document, self.lineage.pins)

    def _member_config(self, index: int, point: Point) -> RunConfig:
        config = with_settings(self.config, {**settings_at(self.space, point), "n_timesteps": self.budget})
        return dataclasses.replace(
            config,
            hyperparams={key: value for key, value in config.hyperparams.items() if key != "population"},
            seed=derived_seed(config.seed, index),
            # Results must not depend on how many members train at once.
            num_threads=max(config.num_threads, 1),
            eval_freq=0,
            stop_reward=None,
            is_candidate=True,
            verbose=0,
            progress=False,
        )

    def _member(self, index: int) -> RunDir:
        return RunDir(self.run.path.absolute() / "members" / str(index))

    def _own_point(self) -> Point:
        return {part.key: part.param(current_value(self.config, part.key)) for part in self.space}

    def dry_run(self) -> tuple[RunConfig, str]:
        """Build one member and write nothing. Returns the completed config, with no seed drawn, and its engine."""
        given = self._member_config(0, self._own_point())
        completed, engine = ExperimentManager(given).dry_run()
        # What a run settles only when it starts, such as its use of masks, must hold in the later rounds too.
        settled = {key: value for key, value in completed.hyperparams.items() if key not in given.hyperparams}
        self.config = dataclasses.replace(self.config.with_hyperparams(**settled), key_orders=completed.key_orders)
        return dataclasses.replace(self.config, seed=self.requested.seed), engine

    def train(self) -> RunDir:
        with open_run(self.requested, self.given_run) as self.record, contextlib.ExitStack() as cleanup:
            engine, pool = self.dry_run()[1], None
            if self.scheduler is not None or (self.n_jobs or 1) > 1:
                pool = cleanup.enter_context(open_pool(self.n_jobs, self.scheduler, Path(self.config.log_folder)))
            self._start(engine)
            with self.record.stops_recorded():
                self._train_rounds(pool)
        return self.run

    @property
    def run(self) -> RunDir:
        return self.record.run

    def _start(self, engine: str) -> None:
        config, record = self.config, self.record
        # Another command may have trained while this one waited for the lock.
        self.lineage = (self.given_run and Lineage.read(self.given_run)) or self.lineage
        setup = {"engine": engine, "threads": max(config.num_threads, 1)}
        run = record.start(config, setup, is_continued=bool(self.lineage.rounds))
        self.lineage.write(run)
        if record.was_started:
            note(f"Resuming {run.path} in round {len(self.lineage.scored) + 1}.")
        for change in record.changes:
            note(f"This resume is not exact: {change}.")
        self.config.say(
            f"Evolving {self.population.size} members of {config.algo} on {config.env_name}, for {self.budget:,} steps "
            f"each, with an evaluation every {self.lineage.interval:,} (seed {config.seed}, engine {engine}). "
            f"They vary: {', '.join(part.key for part in self.space)}."
        )
        self.config.say(f"Run folder: {run.path}")

    def _train_rounds(self, pool: Pool | None) -> None:
        try:
            while not self._is_over():
                if not self.lineage.rounds or self.lineage.rounds[-1].scores:
                    self._begin_round()
                self._play_round(pool)
            self._finish()
        except (Exception, KeyboardInterrupt) as error:
            # In place of a member's advice, which would resume that member alone.
            error.__notes__ = [f"The run can go on: {command('evolve', '--resume', self.run.path)}"]
            raise

    def _is_solved(self) -> bool:
        goal = self.config.stop_reward
        return goal is not None and Evaluation(**self.lineage.rounds[-1].evaluation).mean_return >= goal

    def _is_over(self) -> bool:
        rounds = self.lineage.rounds
        return bool(rounds and rounds[-1].scores) and (rounds[-1].until >= self.budget or self._is_solved())

    def _begin_round(self) -> None:
        """Weak members copy strong ones. The choices follow from the seed and the scores alone."""
        rounds, size = self.lineage.rounds, self.population.size
        generator = np.random.default_rng(derived_seed(self.config.seed, len(rounds), 0))
        if not rounds:
            parents = list(range(size))
            points = [self._own_point()]
            points += [{part.key: sample(part, generator) for part in self.space} for _ in range(size - 1)]
        else:
            parents = choose_parents(rounds[-1].scores, generator)
            points = [rounds[-1].points[parent] for parent in parents]
            for child, parent in enumerate(parents):
                if child != parent:
                    points[child] = {part.key: perturb(part, points[child][part.key], generator) for part in self.space}
                    inherit(self._member(parent), self._member(child))
        until = min((rounds[-1].until if rounds else 0) + self.lineage.interval, self.budget)
        rounds.append(Round(parents, points, until))
        self.lineage.write(self.run)

    def _train_members(self, current: Round, pool: Pool | None) -> list[float | None]:
        jobs = {}
        for index, point in enumerate(current.points):
            member = self._member(index)
            work = partial(_score_or_divergence, self._member_config(index, point), member, current.until)
            jobs[index] = Job(work, member.path / JOB_LOG)
        if pool is None:
            return [job.perform_here() for job in jobs.values()]
        outcomes = dict(pool.run(partial(next, iter(jobs.items()), None), lambda _: None))
        for index, outcome in outcomes.items():
            if outcome.error is not None:
                raise ZooError(f"Member {index} failed: {outcome.error}")
        return [outcomes[index].value for index in jobs]

    def _play_round(self, pool: Pool | None) -> None:
        run, lineage, started = self.run, self.lineage, time.monotonic()
        earlier, current = lineage.scored, lineage.rounds[-1]
        scores = self._train_members(current, pool)
        if all(score is None for score in scores):
            raise NotFinite(f"Every member became NaN or infinite. See {self._member(0).path / JOB_LOG}")
        self._record_edits()
        current.scores = scores
        current.best = scores.index(max(score for score in scores if score is not None))
        best = self._member(current.best)
        result = self._evaluate(best)
        current.evaluation = dataclasses.asdict(result)
        current.steps = sum(self._member(index).record().get("steps", 0) for index in range(len(scores)))
        current.seconds = (earlier[-1].seconds if earlier else 0) + time.monotonic() - started

        copy_final_model(best, run, run.final_model)
        if all(result.mean_return > Evaluation(**entry.evaluation).mean_return for entry in earlier):
            copy_final_model(best, run, run.best_model)
        history = [(entry.steps, entry.seconds, Evaluation(**entry.evaluation)) for entry in lineage.rounds]
        write_evaluations(run.evaluations, history)
        lineage.write_table(run, self.space)
        shared = {key: best.record()[key] for key in ("spaces", "train_return")}
        run.update(steps=current.steps, seconds=round(current.seconds, 3), evaluation=result.to_dict(), **shared)
        lineage.write(run)
        listed = ", ".join("failed" if score is None else f"{score:.1f}" for score in scores)
        self.config.say(
            f"Step {current.steps:,}: member {current.best} is the best of {listed}; on new episodes, {result}"
        )

    def _record_edits(self) -> None:
        """A member in a process of its own reads the user's files anew in each round."""
        self.record.sources.drop_outputs()
        for index in range(self.population.size):
            known, used = sources.recorded(self.run), sources.latest(sources.recorded(self._member(index)))
            if edited := sources.edited_since(known, used):
                note(f"{sources.describe(edited)} during the run, so its rounds did not all train on the same.")
                self.run.update(sources=sources.continued(known, used))

    def _evaluate(self, member: RunDir) -> Evaluation:
        """The highest of several scores is partly luck, so the run's own score comes from new episodes."""
        config, seed = self.config, derived_seed(self.config.seed, len(self.lineage.rounds), 1)
        agent = Agent(member.path, "final", device=config.device)
        # Seeded once, as in format 1, so that a population stopped then ends as it would have.
        plan = Plan(config.eval_episodes, seed, config.n_eval_envs, seeds_episodes=False)
        return play(player_of(agent), evaluation_config(agent), plan)

    def _finish(self) -> None:
        config, run, last = self.config, self.run, self.lineage.rounds[-1]
        subject = f"{self.population.size} members of {config.algo}"
        self.lineage.draw(run, f"{subject} on {config.env_name}")
        reason = f"an evaluation reached {config.stop_reward:g} (--stop-reward)" if self._is_solved() else None
        scores = score_final_model(player_of(Agent(run.path, "final", device=config.device)), config, run)
        for folder in buffer_folders(run) if config.is_candidate else ():
            shutil.rmtree(folder)
        self.record.finish(reason, subject)
        self.config.say(
            f"Finished {last.steps:,} steps in {last.seconds:.1f} s{f', as {reason}' if reason else ''}. "
            f"Saved member {last.best} as {run.final_model}, and its descent in {run.path / 'lineage.csv'}"
        )
        say_results(config, run, scores)
        self.record.say_next_steps(can_fine_tune=False)
        say_how_to_train_on(run, config, "evolve")
