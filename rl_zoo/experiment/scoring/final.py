"""How a run ends: its score on common episodes, beside its baselines and what is expected, and a diagnosis."""

import itertools
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scoring import AGENT, Objective
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.building.envs import temporary_env
from rl_zoo.experiment.evaluation import Evaluation, exploration_kept, play_episodes, start_playing
from rl_zoo.experiment.live_run import LiveRun
from rl_zoo.experiment.scoring.diagnosis import Actions, diagnose
from rl_zoo.experiment.scoring.expected import expected_range
from rl_zoo.experiment.scoring.players import FINAL_SEED, SEARCH_SEED, Baselines, IsEnough, play_sets
from rl_zoo.report.standings import answer, quantities_of, set_title
from rl_zoo.report.tables import number_text
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores

# Unless the config fixes its episodes, a final score may take this share of the training time, or these seconds.
TIME_SHARE, MIN_SECONDS = 0.1, 20.0
_WATCHED_STEPS = 500


def wants_scores(config: RunConfig) -> bool:
    """A game has one instance, which can't be seeded."""
    is_asked = config.eval_freq >= 0 or config.final_episodes or config.baselines or config.eval_sets
    return bool(is_asked) and config.final_episodes != 0 and not family_of(config.env).is_shared


def allowed_seconds(training_seconds: float) -> float:
    return max(TIME_SHARE * training_seconds, MIN_SECONDS)


def score_live_run(live: LiveRun) -> Scores | None:
    """Score the model as it is now, and write the result."""
    config, n_envs = live.config, live.config.n_eval_envs
    if not wants_scores(config):
        return None
    seed = SEARCH_SEED if config.is_candidate else FINAL_SEED

    def play_agent(played: RunConfig, episodes: int, is_enough: IsEnough | None) -> Evaluation:
        with temporary_env(played, live.env, n_envs, seed, live.addons, seeds_episodes=True) as env:
            options: dict[str, Any] = {"seed": seed, "poll": live.stopper.poll, "is_enough": is_enough}
            return play_episodes(live.model, env, played, episodes, **options)

    with live.control.stopwatch.timing("evaluation"):
        baselines = Baselines(live.addons, seed, n_envs, live.stopper.poll)
        sets = play_sets(config, baselines, play_agent, allowed_seconds(live.stopper.elapsed()))
    scores = Scores(live.run.final_model.name, seed, sets, None if config.is_candidate else config.held_out_set)
    scores.write(live.run)
    return scores


def _watch_actions(live: LiveRun) -> Actions | None:
    config, space = live.config.for_evaluation(), live.env.action_space
    if not isinstance(space, spaces.Box):
        return None
    with temporary_env(config, live.env, 1, FINAL_SEED, live.addons) as env, exploration_kept(live.model):
        steps = itertools.islice(start_playing(live.model, env, config), min(_WATCHED_STEPS, config.n_timesteps // 20))
        taken = [step.actions for step in steps]
    return Actions(space, np.concatenate(taken)) if len(taken) > 20 else None


def diagnose_live_run(live: LiveRun, scores: Scores | None) -> list[str]:
    if live.config.is_candidate:
        return []
    try:
        with live.control.stopwatch.timing("evaluation"):
            actions = _watch_actions(live) if scores else None
        return diagnose(live.config, live.run, scores, actions)
    except ZooError as error:
        # The run itself is sound.
        note(f"The logs are not diagnosed: {error}")
        return []


def _say_scores(config: RunConfig, scores: Scores, steps: int) -> None:
    for name in scores.sets:
        means = [f"{key} {number_text(np.nanmean(scores.values(name, key)))}" for key in quantities_of(scores)]
        title = f"{set_title(name, scores)}: " if name else ""
        config.say(f"  Score:     {title}{', '.join(means)} over {len(scores.values(name, 'return'))} common episodes")
    if expected := expected_range(config, steps):
        config.say(f"  Expected:  {expected}")
    for sentence, _ in answer(f"the {AGENT}", [scores], Objective("return")):
        config.say(f"  Baseline:  {f'in {scores.main_set}, ' if scores.main_set else ''}{sentence}")


def say_results(config: RunConfig, run: RunDir, scores: Scores | None) -> None:
    record = run.record()
    if scores:
        _say_scores(config, scores, record["steps"])
    for line in record.get("diagnosis", ()):
        config.say(f"  Diagnosis: {line}")
