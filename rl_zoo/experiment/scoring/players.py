"""Scoring an agent and its baselines on the same episodes."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.utils import set_random_seed

from rl_zoo.addons import Addon
from rl_zoo.algos.table import algorithm_of, uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scoring import AGENT, RANDOM
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.baselines import rule_of
from rl_zoo.envs.random_play import random_steps
from rl_zoo.envs.registry import find_spec
from rl_zoo.experiment.building.envs import make_env
from rl_zoo.experiment.evaluation import EpisodeEnds, Evaluation, score_episodes
from rl_zoo.runs.scores import UNNAMED, Episodes

# The first seed of the episodes on which every run ends, and of those on which a search compares its trials.
FINAL_SEED, SEARCH_SEED = 2_000_000_000, 1_900_000_000
MAX_EPISODES = 100
# Random play alone is only a floor, so it gets no more episodes than fill this many steps.
RANDOM_STEPS = 5000
# The steps of a final score, as a share of the budget. With a replay buffer, a training step costs far more than these.
STEP_SHARE, REPLAY_STEP_SHARE = 0.1, 1.0

# Gets the episodes so far, and says whether they will do.
IsEnough = Callable[[Evaluation], bool]


def set_names(config: RunConfig) -> list[str]:
    """With the one by which models are chosen first."""
    return list(dict.fromkeys([config.validation_set or UNNAMED, *config.eval_sets]))


@dataclass(frozen=True)
class Baselines:
    """Plays random actions and the user's rules, each in a new env."""

    addons: Sequence[Addon]
    seed: int
    n_envs: int = 1
    poll: Callable[[], object] = lambda: None

    @contextlib.contextmanager
    def steps(self, config: RunConfig, name: str) -> Iterator[tuple[Iterator[EpisodeEnds], int]]:
        """:param config: that of an evaluation env"""
        bare = config.with_hyperparams(normalize=False, frame_stack=None)
        options: dict[str, Any] = {"seeds_episodes": True, "rule": None if name == RANDOM else rule_of(config, name)}
        with random_state_kept():
            set_random_seed(self.seed)
            with contextlib.closing(make_env(bare, "evaluate", self.n_envs, self.seed, self.addons, **options)) as env:
                env.reset()
                steps = random_steps(env, uses_masks(config), self.seed)
                yield (enumerate(infos) for *_, infos in steps), env.num_envs

    def play(self, config: RunConfig, name: str, episodes: int, is_enough: IsEnough | None = None) -> Evaluation:
        with self.steps(config, name) as (steps, n_envs):
            return score_episodes(steps, n_envs, episodes, self.poll, is_enough)

    def play_briefly(self, config: RunConfig, episodes: int) -> Evaluation:
        """Random play, for as few of `episodes` as show its level."""
        steps = min(RANDOM_STEPS, _step_allowance(config))
        least = config.eval_episodes
        return self.play(config, RANDOM, episodes, lambda got: got.episodes >= least and sum(got.lengths) >= steps)


def _step_allowance(config: RunConfig) -> float:
    return config.n_timesteps * (REPLAY_STEP_SHARE if algorithm_of(config).replays else STEP_SHARE)


def affordable_episodes(config: RunConfig, random_play: Evaluation) -> int:
    """How many episodes a final score gets. It depends on no agent, so all the runs of a config get the same."""
    length = max(float(np.mean(random_play.lengths)), find_spec(config.env).max_episode_steps or 0)
    return max(min(math.floor(_step_allowance(config) / length), MAX_EPISODES), config.eval_episodes)


def play_sets(
    config: RunConfig,
    baselines: Baselines,
    play_agent: Callable[[RunConfig, int, IsEnough | None], Evaluation],
    seconds: float,
) -> dict[str, dict[str, Episodes]]:
    """The final episodes of a run, in each set and for each player.

    :param play_agent: takes the config of an env, the number of episodes, and a test that may end them sooner
    :param seconds: about how long it may all take, unless the config fixes the number of episodes
    """
    names = set_names(config)[: 1 if config.is_candidate else None]
    rivals = [] if config.is_candidate else [*config.baselines, RANDOM]
    episodes, brief_play = config.final_episodes or 0, None
    if not episodes:
        brief_play = baselines.play_briefly(config.for_evaluation(), max(MAX_EPISODES, config.eval_episodes))
        episodes = affordable_episodes(config.for_evaluation(), brief_play)
    deadline = time.monotonic() + seconds / (len(names) * (len(rivals) + 1))

    def is_late(so_far: Evaluation) -> bool:
        return so_far.episodes >= config.eval_episodes and time.monotonic() > deadline

    sets = {}
    for name in names:
        env, is_first = config.for_evaluation(name), name == names[0]
        results = {AGENT: play_agent(env, episodes, is_late if is_first and brief_play else None)}
        if results[AGENT].episodes < episodes:
            episodes = results[AGENT].episodes
            config.say(f"The env is slow, so the final score has {episodes} episodes. --final-episodes sets that.")
        for rival in rivals:
            if config.baselines:
                results[rival] = baselines.play(env, rival, episodes)
            else:
                results[rival] = brief_play if is_first and brief_play else baselines.play_briefly(env, episodes)
        sets[name] = {player: result.by_quantity(episodes) for player, result in results.items()}
    return sets


def rehearse(config: RunConfig, addons: Sequence[Addon]) -> None:
    """Take a step in each set with each baseline, so that a mistake shows before training and not after it."""
    if config.is_candidate or not (config.baselines or config.eval_sets):
        return
    for name in set_names(config):
        for rival in config.baselines or [RANDOM]:
            with Baselines(addons, FINAL_SEED).steps(config.for_evaluation(name), rival) as (steps, _):
                next(steps)
