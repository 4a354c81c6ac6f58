"""Letting an agent play: the loop under evaluation, enjoy and video."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.collection.playing import play_greedily
from rl_zoo.algos.policies import adapt
from rl_zoo.algos.table import uses_masks
from rl_zoo.config.return_ranges import UNBOUNDED, Range
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.process.forks import spare_cores
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.batches.parallel import AGENT, GAME
from rl_zoo.envs.builder import has_sets
from rl_zoo.envs.families.table import is_simulator
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.episode_metrics import METRICS
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.runs.scores import ONE_EPISODE

# The index and the info of each env, or at least of those whose episode has just ended.
EpisodeEnds = Iterable[tuple[int, dict[str, Any]]]
# The time between two lines of a long evaluation.
PROGRESS_SECONDS = 15.0


class PlayedStep(NamedTuple):
    observations: Any  # What the agent saw before it acted.
    starts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    infos: list[dict[str, Any]]


def is_deterministic(config: RunConfig, asked: bool | None) -> bool:
    """Whether to take the likeliest action. Unless the user has asked, the env's family decides."""
    return family_of(config.env).plays_deterministically if asked is None else asked


def may_play_in_fork(config: RunConfig, env: VecEnv) -> bool:
    """Whether a core is spare, and the env is a simulator that is wholly in this process."""
    base = base_of(env)
    is_known = (
        isinstance(base, LocalVecEnv) and is_simulator(type(base.envs[0].unwrapped)) and base.render_mode != "human"
    )
    return is_known and spare_cores() > 0 and not config.hyperparams.get("addons")


def start_playing(
    model: BaseAlgorithm, env: VecEnv, config: RunConfig, deterministic: bool | None = None
) -> Iterator[PlayedStep]:
    """Reset `env` at once, and return an endless iterator of steps."""
    is_greedy, masks = is_deterministic(config, deterministic), uses_masks(config)

    def steps(observations: Any) -> Iterator[PlayedStep]:
        state, starts = None, np.ones(env.num_envs, bool)
        while True:
            extra = {"action_masks": np.stack(env.env_method("action_masks"))} if masks else {}
            if model.use_sde and not is_greedy and starts.any():
                adapt(model.policy).reset_noise(env.num_envs)
            actions, state = model.predict(observations, state, starts, is_greedy, **extra)
            next_observations, rewards, dones, infos = env.step(actions)
            yield PlayedStep(observations, starts, actions, rewards, infos)
            observations, starts = next_observations, dones

    return steps(env.reset())


@dataclass
class Evaluation:
    """Whole episodes, with the env's own rewards."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    # One per episode: NaN where the env did not say.
    successes: list[float] = field(default_factory=list)
    # How many episodes were cut at the step limit.
    capped: int = 0
    # The user's own, each with a value for every episode.
    metrics: dict[str, list[float]] = field(default_factory=dict)
    # Whether the env played the same episode each time, whatever the seed.
    is_one_episode: bool = False
    # The least and the most that the env can pay.
    return_range: Range = UNBOUNDED

    def add(self, info: dict[str, Any]) -> None:
        self.returns.append(float(info["episode"]["r"]))
        self.lengths.append(int(info["episode"]["l"]))
        self.successes.append(float(info["is_success"]) if info.get("is_success") is not None else np.nan)
        self.capped += bool(info.get("capped"))
        for name, value in info["episode"].get(METRICS, {}).items():
            self.metrics.setdefault(name, []).append(value)

    def extend(self, other: "Evaluation") -> None:
        self.returns, self.lengths = self.returns + other.returns, self.lengths + other.lengths
        self.successes, self.capped = self.successes + other.successes, self.capped + other.capped
        self.metrics = {name: self.metrics.get(name, []) + values for name, values in other.metrics.items()}

    def by_quantity(self) -> dict[str, list[float]]:
        """The return, the length, the success if the env reports it, and each metric."""
        successes = {} if self.success_rate is None else {"success": np.nan_to_num(self.successes).tolist()}
        return {"return": list(self.returns), "length": list(self.lengths), **successes, **self.metrics}

    def mean(self, quantity: str) -> float:
        """NaN if no episode has a value."""
        values = [value for value in self.by_quantity().get(quantity, ()) if not np.isnan(value)]
        return float(np.mean(values)) if values else np.nan

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_return(self) -> float:
        return float(np.std(self.returns))

    @property
    def success_rate(self) -> float | None:
        """An env that reports success in some episodes is taken to have failed in the others."""
        return None if np.isnan(self.successes).all() else float(np.nan_to_num(self.successes).mean())

    def to_dict(self) -> dict[str, Any]:
        summary = {
            "mean_return": self.mean_return,
            "std_return": self.std_return,
            "episodes": self.episodes,
            "distinct_episodes": 1 if self.is_one_episode else None,
            "mean_length": float(np.mean(self.lengths)),
            "success_rate": self.success_rate,
            "capped_episodes": self.capped or None,
            "metrics": {name: mean for name in self.metrics if not np.isnan(mean := self.mean(name))} or None,
        }
        return {key: value for key, value in summary.items() if value is not None}

    def __str__(self) -> str:
        text = (
            f"return {self.mean_return:.2f} +/- {self.std_return:.2f} over {self.episodes} "
            f"episode{'s' * (self.episodes != 1)}"
        )
        if self.is_one_episode:
            text = f"return {self.mean_return:.2f} over {ONE_EPISODE}"
        if self.success_rate is not None:
            text += f", success {self.success_rate:.0%}"
        text += "".join(f", {name} {self.mean(name):.4g}" for name in self.metrics)
        return text + (f" ({self.capped} cut at the cap of --max-episode-steps)" if self.capped else "")


class Progress:
    """Says now and then how far a long evaluation has come.

    :param result: the episodes so far, as they are added
    :param poll: the caller's own, which is called as often
    """

    def __init__(
        self, config: RunConfig, result: Evaluation, episodes: int, poll: Callable[[], object], player: str
    ) -> None:
        self.config, self.result, self.episodes, self.player, self._poll = config, result, episodes, player, poll
        self.started = self.said = time.monotonic()

    def poll(self) -> None:
        self._poll()
        if (now := time.monotonic()) - self.said >= PROGRESS_SECONDS:
            self.said, done = now, self.result.episodes
            left = f", about {(now - self.started) * (self.episodes / done - 1):,.0f} s left" if done else ""
            self.config.say(f"Scoring {self.player}: {done:,} of {self.episodes:,} episodes{left}")


def score_episodes(
    ends: Iterable[EpisodeEnds],
    n_envs: int,
    episodes: int,
    poll: Callable[[], object] = lambda: None,
    is_enough: Callable[[Evaluation], bool] | None = None,
    into: Evaluation | None = None,
) -> Evaluation:
    """Play `episodes`, dealt to the envs in turn, as taking the first to finish would favour short ones.

    Where an env has many agents, an episode is a whole game of them all.

    :param is_enough: may end the play sooner, given the episodes so far
    :param into: a result to add them to
    """
    result, ended, waiting = into or Evaluation(), Counter[int](), dict[int, dict[str, Any]]()
    added = 0
    for infos in ends:
        for slot, own in infos:
            info = own.get(GAME, {}) if AGENT in own else own
            if "episode" in info:
                agents = info["agents"] if GAME in own else 1
                waiting[slot // agents + ended[slot // agents] * (n_envs // agents)] = info
                ended[slot // agents] += 1
        while added in waiting:
            result.add(waiting.pop(added))
            added += 1
            if added == episodes or (is_enough and is_enough(result)):
                return result
        poll()
    return result


@contextlib.contextmanager
def exploration_kept(model: BaseAlgorithm) -> Iterator[None]:
    """Play without moving training's generators. DQN draws its exploring actions from the action space's."""
    generator = model.action_space.np_random.bit_generator
    state = generator.state
    with random_state_kept():
        yield
    generator.state = state


@contextlib.contextmanager
def sized_for(model: BaseAlgorithm, env: VecEnv) -> Iterator[None]:
    """A policy reads sets of any size, but SB3 checks each observation against the space that it was built for."""
    own = {"observation_space": model.observation_space, "action_space": model.action_space}
    holders = (model, model.policy) if has_sets(env) and env.observation_space != model.observation_space else ()
    try:
        for holder in holders:
            vars(holder).update({name: getattr(env, name) for name in own})
        yield
    finally:
        for holder in holders:
            vars(holder).update(own)


def episode_ends(
    model: BaseAlgorithm, env: VecEnv, config: RunConfig, deterministic: bool | None = None
) -> Iterator[EpisodeEnds]:
    """Endless play, by the kernels if they can play this model."""
    is_greedy = is_deterministic(config, deterministic)
    is_plain = is_greedy and not uses_masks(config) and not config.hyperparams.get("addons")
    ends: Iterator[EpisodeEnds] | None = play_greedily(model, env) if is_plain else None
    return ends or (enumerate(step.infos) for step in start_playing(model, env, config, deterministic))
