"""Letting an agent play: the loop under evaluation, enjoy and video."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.policies import adapt
from rl_zoo.algos.table import uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.envs.batches.parallel import AGENT, GAME
from rl_zoo.envs.batches.vec_env import STANDS_IN_FOR
from rl_zoo.envs.registry import family_of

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

    def add(self, info: dict[str, Any]) -> None:
        self.returns.append(float(info["episode"]["r"]))
        self.lengths.append(int(info["episode"]["l"]))
        self.successes.append(float(info["is_success"]) if info.get("is_success") is not None else np.nan)
        self.capped += bool(info.get("capped"))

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
        }
        return {key: value for key, value in summary.items() if value is not None}

    def __str__(self) -> str:
        text = (
            f"return {self.mean_return:.2f} +/- {self.std_return:.2f} over {self.episodes} "
            f"episode{'s' * (self.episodes != 1)}"
        )
        if self.success_rate is not None:
            text += f", success {self.success_rate:.0%}"
        return text + (f" ({self.capped} cut at the cap of --max-episode-steps)" if self.capped else "")


def score_episodes(
    ends: Iterable[EpisodeEnds], n_envs: int, episodes: int, poll: Callable[[], object] = lambda: None
) -> Evaluation:
    """Play exactly `episodes`. Each env has a fixed share, as taking the first to finish would favour short ones.

    Where an env has many agents, an episode is a whole game of them all.
    """
    result, ended = Evaluation(), Counter[int]()
    for infos in ends:
        for slot, own in infos:
            info = own.get(GAME, {}) if AGENT in own or STANDS_IN_FOR in own else own
            agents = info["agents"] if GAME in own else 1
            if "episode" in info and ended[index := slot // agents] < (episodes + index) // (n_envs // agents):
                ended[index] += 1
                result.add(info)
        if result.episodes == episodes:
            break
        poll()
    return result


def evaluate(steps: Iterator[PlayedStep], episodes: int) -> Evaluation:
    first = next(steps)
    return score_episodes((enumerate(step.infos) for step in chain([first], steps)), len(first.infos), episodes)
