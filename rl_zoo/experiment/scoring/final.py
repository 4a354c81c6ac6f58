"""How a run ends: its score on common episodes, beside its baselines and what is expected, and a diagnosis."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from rl_zoo.addons import Addon
from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.limits import total_excess
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scenarios import scenarios_of
from rl_zoo.config.scoring import AGENT, RANDOM, Objective
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.envs.families.table import GYMNASIUM
from rl_zoo.envs.registry import family_of, find_spec
from rl_zoo.experiment.building.envs import temporary_env
from rl_zoo.experiment.evaluation import exploration_kept, sized_for, start_playing
from rl_zoo.experiment.live_run import LiveRun
from rl_zoo.experiment.scoring.diagnosis import Actions, diagnose
from rl_zoo.experiment.scoring.expected import expected_range
from rl_zoo.experiment.scoring.plan import FINAL_SEED, MAX_EPISODES, SEARCH_SEED, Plan, set_names
from rl_zoo.experiment.scoring.players import BaselinePlayer, ModelPlayer
from rl_zoo.experiment.scoring.score import Poll, play, score
from rl_zoo.report import limits
from rl_zoo.report.run_logs import evaluations
from rl_zoo.report.standings import answer, quantities_of, set_title
from rl_zoo.report.tables import number_text
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores

# The steps of a final score, as a share of the budget. They are counted and never timed, so that the score does not
# depend on the machine. With a replay buffer, a training step costs far more than a step of an env that we know.
STEP_SHARE, REPLAY_STEP_SHARE = 0.1, 1.0
# An agent may play far longer episodes than random play did. It may always take this many steps.
MIN_STEP_LIMIT = 100_000
_WATCHED_STEPS = 500


def wants_scores(config: RunConfig) -> bool:
    """A game has one instance, which can't be seeded."""
    is_asked = config.eval_freq >= 0 or config.final_episodes or config.baselines or config.eval_sets
    return bool(is_asked) and config.final_episodes != 0 and not family_of(config.env).is_shared


def _step_allowance(config: RunConfig) -> float:
    is_cheap = algorithm_of(config).replays and family_of(config.env) is not GYMNASIUM
    return config.n_timesteps * (REPLAY_STEP_SHARE if is_cheap else STEP_SHARE)


def count_episodes(config: RunConfig, addons: Sequence[Addon], poll: Poll = lambda: None) -> int:
    """How many episodes a final score gets. It depends on no agent, so all the runs of a config get the same."""
    if config.final_episodes is not None or not wants_scores(config):
        return config.final_episodes or 0
    envs = [env for name in set_names(config) if not scenarios_of(env := config.for_evaluation(name))]
    if not envs:
        return config.eval_episodes
    length = float(find_spec(envs[0].env).max_episode_steps or 0)
    if not length or "max_episode_steps" in envs[0].hyperparams["env_kwargs"]:
        sample = Plan(MAX_EPISODES, max_steps=min(_step_allowance(config), 1000))
        length = float(np.mean(play(BaselinePlayer(RANDOM, addons), envs[0], sample, poll).lengths))
    return max(min(math.floor(_step_allowance(config) / length), MAX_EPISODES), config.eval_episodes)


def score_final_model(player: ModelPlayer, config: RunConfig, run: RunDir, poll: Poll = lambda: None) -> Scores | None:
    """Write the score of a run. A candidate is scored only where it is chosen, and has no baselines."""
    if not wants_scores(config):
        return None
    seed = SEARCH_SEED if config.is_candidate else FINAL_SEED
    plan = Plan(count_episodes(config, player.addons, poll), seed, config.n_eval_envs)
    if config.final_episodes is None:
        limit = max(_step_allowance(config), MIN_STEP_LIMIT)
        plan = dataclasses.replace(plan, max_steps=limit, min_episodes=config.eval_episodes)
    envs = {name: config.for_evaluation(name) for name in set_names(config)[: 1 if config.is_candidate else None]}
    scores = score(player, envs, plan, [] if config.is_candidate else [*config.baselines, RANDOM], poll).scores
    scores.write(run)
    return scores


def score_live_run(live: LiveRun) -> Scores | None:
    player = ModelPlayer.in_training(live.model, live.env, live.addons, live.run.final_model.name)
    with live.control.stopwatch.timing("evaluation"):
        return score_final_model(player, live.config, live.run, live.stopper.poll)


def _watch_actions(live: LiveRun) -> Actions | None:
    config, space = live.config.for_evaluation(), live.env.action_space
    if not isinstance(space, spaces.Box):
        return None
    with (
        temporary_env(config, live.env, 1, FINAL_SEED, live.addons) as env,
        exploration_kept(live.model),
        sized_for(live.model, env),
    ):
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
        config.say(f"  Score:     {title}{', '.join(means)} over {scores.count_text(name)}")
    if expected := expected_range(config, steps):
        config.say(f"  Expected:  {expected}")
    for sentence, _ in answer(f"the {AGENT}", [scores], Objective("return")):
        config.say(f"  Baseline:  {f'in {scores.main_set}, ' if scores.main_set else ''}{sentence}")
    for sentence, _ in limits.sentences([scores], config.limits):
        config.say(f"  Limit:     {sentence}")


def _say_if_never_kept(config: RunConfig, run: RunDir, scores: Scores | None) -> None:
    if not config.limits or (scores and not limits.excess_of([scores], config.limits)):
        return
    curves = evaluations(run)
    means = {x.name: curve.values for x in config.limits if (curve := curves.get(f"eval/{x.name}")) is not None}
    rows = [dict(zip(means, row, strict=True)) for row in zip(*means.values(), strict=True)]
    if any(not total_excess(config.limits, lambda name, row=row: row.get(name, math.nan)) for row in rows):  # type: ignore[misc]
        config.say(f"  Limit:     {run.best_model.name} kept the limits in its evaluation.")
    elif rows:
        config.say(
            "  Limit:     no evaluation kept the limits. They may be out of reach: loosen them, or train longer."
        )


def say_results(config: RunConfig, run: RunDir, scores: Scores | None) -> None:
    record = run.record()
    if scores:
        _say_scores(config, scores, record["steps"])
    _say_if_never_kept(config, run, scores)
    for line in record.get("diagnosis", ()):
        config.say(f"  Diagnosis: {line}")
