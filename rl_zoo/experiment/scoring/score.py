"""The one way to score: `play` for one player in one env, and `score` for an agent and its baselines in each set."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import uses_masks
from rl_zoo.config.return_ranges import UNBOUNDED, Range, known_return_range
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scenarios import scenarios_of
from rl_zoo.config.scoring import AGENT, RANDOM
from rl_zoo.core.console import note
from rl_zoo.core.process.forks import Fork, spare_cores
from rl_zoo.envs.random_play import ignores_seed
from rl_zoo.envs.registry import family_of, find_spec
from rl_zoo.experiment.evaluation import (
    EpisodeEnds,
    Evaluation,
    Progress,
    is_deterministic,
    may_play_in_fork,
    score_episodes,
)
from rl_zoo.experiment.scoring.plan import Plan
from rl_zoo.experiment.scoring.players import BaselinePlayer, ModelPlayer, checker_silenced
from rl_zoo.runs.scores import Scores

# Is called between steps, and may raise to stop the play.
Poll = Callable[[], object]
Player = ModelPlayer | BaselinePlayer
_EPISODES_PER_FORK = 5
# The settings that change what a baseline meets.
_TASK_KEYS = ("env_kwargs", "env_wrapper", "vec_env_wrapper", "addons")


def _time_limit(config: RunConfig) -> float:
    limit = config.hyperparams.get("env_kwargs", {}).get("max_episode_steps") or find_spec(config.env).max_episode_steps
    return limit if limit and limit > 0 else math.inf


def _return_range(config: RunConfig, env: VecEnv) -> Range:
    """From our table, or from the `reward_range` that the env declares for one step."""
    if (known := known_return_range(config)) != UNBOUNDED or not env.has_attr("reward_range"):
        return known
    steps = _time_limit(config)
    try:
        low, high = map(float, env.get_attr("reward_range", 0)[0])
    except (TypeError, ValueError):
        return UNBOUNDED
    return low * steps if low < 0 else 0.0, high * steps if high > 0 else 0.0


def _can_be_split(player: Player, config: RunConfig, plan: Plan, env: VecEnv) -> bool:
    """Whether each episode depends on its seed alone, and all of them will be played."""
    is_seeded = isinstance(player, ModelPlayer) and is_deterministic(config, plan.deterministic) and plan.seeds_episodes
    if not (
        is_seeded and env.num_envs == 1 and plan.episodes >= 2 * _EPISODES_PER_FORK and may_play_in_fork(config, env)
    ):
        return False
    return plan.episodes * _time_limit(config) <= plan.max_steps


def _play_part(player: Player, config: RunConfig, plan: Plan, episodes: range, has_next: bool) -> list[Evaluation]:
    """Each of these episodes and, if there is one, the next."""
    with (
        checker_silenced(),
        player.playing(config, dataclasses.replace(plan, seed=(plan.seed + episodes[0]) % 2**32)) as (_, ends),
    ):
        return [score_episodes(ends, 1, 1) for _ in range(len(episodes) + has_next)]


def _play_on_spare_cores(
    player: Player, config: RunConfig, plan: Plan, ends: Iterator[EpisodeEnds], result: Evaluation, poll: Poll
) -> None:
    """Add the plan's episodes to `result`, up to any from which they differ from those of a single process.

    Each part also plays the first episode of the next. If that differs, the env remembers its earlier episodes.
    """
    count = min(spare_cores() + 1, plan.episodes // _EPISODES_PER_FORK)
    own, *parts = (range(k * plan.episodes // count, (k + 1) * plan.episodes // count) for k in range(count))
    with contextlib.ExitStack() as cleanup:
        works = (partial(_play_part, player, config, plan, part, part is not parts[-1]) for part in parts)
        forks = [cleanup.enter_context(contextlib.closing(Fork(work))) for work in works]
        score_episodes(ends, 1, len(own), poll, into=result)
        played = [score_episodes(ends, 1, 1, poll)]
        for fork in forks:
            first, *rest = fork.result(poll)
            if repr(first) != repr(played[-1]):
                del played[1:]
                break
            played += rest
        for episode in played:
            result.extend(episode)


def play(player: Player, config: RunConfig, plan: Plan, poll: Poll = lambda: None) -> Evaluation:
    """:param config: that of the env to play in"""
    scenarios = scenarios_of(config)
    if scenarios and plan.is_count_given and plan.episodes != len(scenarios) and isinstance(player, ModelPlayer):
        note(f"Playing each of the {len(scenarios):,} listed scenarios once, in place of {plan.episodes:,} episodes.")
    parts = [
        (scenario, dataclasses.replace(plan, episodes=1, seed=(plan.seed + index) % 2**32, n_envs=1))
        for index, scenario in enumerate(scenarios)
    ]
    result, ranges = Evaluation(), []
    who = player.name if isinstance(player, BaselinePlayer) else AGENT
    progress = Progress(config, result, len(scenarios) or plan.episodes, poll, who)

    def is_enough(so_far: Evaluation) -> bool:
        return so_far.episodes >= plan.min_episodes and sum(so_far.lengths) >= plan.max_steps

    enough = is_enough if math.isfinite(plan.max_steps) else None
    for env_config, part in parts or [(config, plan)]:
        checker = checker_silenced() if result.episodes else contextlib.nullcontext()
        with checker, player.playing(env_config, part) as (env, ends):
            earlier = result.episodes
            if _can_be_split(player, env_config, part, env):
                _play_on_spare_cores(player, env_config, part, ends, result, progress.poll)
            if left := part.episodes - (result.episodes - earlier):
                score_episodes(ends, env.num_envs, left, progress.poll, enough, into=result)
            ranges.append(_return_range(env_config, env))
    result.return_range = min(low for low, _ in ranges), max(high for _, high in ranges)
    return result


def _is_one_episode(player: ModelPlayer, config: RunConfig, plan: Plan, result: Evaluation) -> bool:
    """Equal results alone prove nothing, as an agent may have solved every episode."""
    is_constant = all(len(set(map(repr, values))) == 1 for values in result.by_quantity().values())
    if result.episodes < 2 or not is_constant or scenarios_of(config) or family_of(config.env).is_shared:
        return False
    with BaselinePlayer(RANDOM, player.addons).playing(config, Plan(1, plan.seed)) as (env, _):
        return ignores_seed(env, uses_masks(config))


def _baseline_key(player: ModelPlayer, config: RunConfig, plan: Plan, rival: str) -> str:
    task = [config.env, *map(config.hyperparams.get, _TASK_KEYS), uses_masks(config), config.max_episode_steps]
    # An add-on may act on what was saved with its agent.
    sources = [addon.context.source for addon in player.addons]
    return repr([*task, sources, config.metrics, config.baselines.get(rival), plan.episodes, plan.seed, plan.n_envs])


class Scored(NamedTuple):
    # The agent's, by set.
    results: dict[str, Evaluation]
    scores: Scores


def score(
    player: ModelPlayer,
    envs: Mapping[str, RunConfig],
    plan: Plan,
    rivals: Sequence[str] = (),
    poll: Poll = lambda: None,
    played: dict[str, Evaluation] | None = None,
) -> Scored:
    """Play the agent and its baselines on the same episodes.

    :param envs: the config of each set's env, with the one by which models are chosen first
    :param played: the baselines' results so far, which runs on one env share; this adds to them
    """
    results, sets, played = {}, {}, {} if played is None else played
    for name, config in envs.items():
        result = results[name] = play(player, config, plan, poll)
        result.is_one_episode = _is_one_episode(player, config, plan, result)
        if not scenarios_of(config):
            plan = dataclasses.replace(plan, episodes=result.episodes, max_steps=math.inf)
        sets[name] = {AGENT: result.by_quantity()}
        for rival in rivals:
            if (key := _baseline_key(player, config, plan, rival)) not in played:
                played[key] = play(BaselinePlayer(rival, player.addons), config, plan, poll)
            sets[name][rival] = played[key].by_quantity()
    test_set = next(iter(envs.values())).held_out_set
    scores = Scores(
        player.name,
        plan.seed,
        sets,
        test_set if test_set in envs else None,
        plan.episodes,
        plan.n_envs,
        plan.deterministic,
        one_episode=[name for name, result in results.items() if result.is_one_episode],
        return_ranges={name: result.return_range for name, result in results.items()},
    )
    return Scored(results, scores)
