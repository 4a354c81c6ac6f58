"""Letting an agent play: the loop under evaluation, enjoy and video."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.collection.choice import play_greedily
from rl_zoo.algos.policies import adapt
from rl_zoo.algos.table import uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.batches.parallel import AGENT, GAME
from rl_zoo.envs.batches.vec_env import STANDS_IN_FOR
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.episode_metrics import METRICS

# The index and the info of each env, or at least of those whose episode has just ended.
EpisodeEnds = Iterable[tuple[int, dict[str, Any]]]


class PlayedStep(NamedTuple):
    observations: Any  # What the agent saw before it acted.
    starts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    infos: list[dict[str, Any]]


def is_deterministic(config: RunConfig, asked: bool | None) -> bool:
    """Whether to take the likeliest action. Unless the user has asked, the env's family decides."""
    return family_of(config.env).plays_deterministically if asked is None else asked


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

    def add(self, info: dict[str, Any]) -> None:
        self.returns.append(float(info["episode"]["r"]))
        self.lengths.append(int(info["episode"]["l"]))
        self.successes.append(float(info["is_success"]) if info.get("is_success") is not None else np.nan)
        self.capped += bool(info.get("capped"))
        for name, value in info["episode"].get(METRICS, {}).items():
            self.metrics.setdefault(name, []).append(value)

    def by_quantity(self, episodes: int | None = None) -> dict[str, list[float]]:
        """The return, the length, the success if the env reports it, and each metric, in the first `episodes`."""
        successes = {} if self.success_rate is None else {"success": np.nan_to_num(self.successes).tolist()}
        columns: dict[str, Any] = {"return": self.returns, "length": self.lengths, **successes, **self.metrics}
        return {name: values[:episodes] for name, values in columns.items()}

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
        if self.success_rate is not None:
            text += f", success {self.success_rate:.0%}"
        text += "".join(f", {name} {self.mean(name):.4g}" for name in self.metrics)
        return text + (f" ({self.capped} cut at the cap of --max-episode-steps)" if self.capped else "")


def score_episodes(
    ends: Iterable[EpisodeEnds],
    n_envs: int,
    episodes: int,
    poll: Callable[[], object] = lambda: None,
    is_enough: Callable[[Evaluation], bool] | None = None,
) -> Evaluation:
    """Play `episodes`, dealt to the envs in turn, as taking the first to finish would favour short ones.

    Where an env has many agents, an episode is a whole game of them all.

    :param is_enough: may end the play sooner, given the episodes so far
    """
    result, ended, waiting = Evaluation(), Counter[int](), dict[int, dict[str, Any]]()
    for infos in ends:
        for slot, own in infos:
            info = own.get(GAME, {}) if AGENT in own or STANDS_IN_FOR in own else own
            if "episode" in info:
                agents = info["agents"] if GAME in own else 1
                waiting[slot // agents + ended[slot // agents] * (n_envs // agents)] = info
                ended[slot // agents] += 1
        while result.episodes in waiting:
            result.add(waiting.pop(result.episodes))
            if result.episodes == episodes or (is_enough and is_enough(result)):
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


def play_episodes(
    model: BaseAlgorithm, env: VecEnv, config: RunConfig, episodes: int, seed: int | None = None, **options: Any
) -> Evaluation:
    """Score a model that is in training, by the kernels if they can play it.

    :param seed: that of the actions, where they are sampled
    :param options: those of `score_episodes`
    """
    with exploration_kept(model):
        if seed is not None:
            set_random_seed(seed)
            model.action_space.np_random.bit_generator.state = np.random.PCG64(seed).state
        is_plain = is_deterministic(config, None) and not uses_masks(config) and not config.hyperparams.get("addons")
        ends: Iterator[EpisodeEnds] | None
        ends = play_greedily(model, env) if is_plain and isinstance(model, Compiled) else None
        ends = ends or (list(enumerate(step.infos)) for step in start_playing(model, env, config))
        return score_episodes(ends, env.num_envs, episodes, **options)


def evaluate(
    steps: Iterator[PlayedStep], episodes: int, is_enough: Callable[[Evaluation], bool] | None = None
) -> Evaluation:
    first = next(steps)
    ends = (enumerate(step.infos) for step in chain([first], steps))
    return score_episodes(ends, len(first.infos), episodes, is_enough=is_enough)
