"""Self-play: the agent's opponents are frozen copies of itself, and a copy is made whenever it beats them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sb3_contrib import ARS, RecurrentPPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.addons.base import Addon, Refusal, setting
from rl_zoo.algos.policies import QAdapter, adapt
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import integer, number
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.families.two_player import FIXED, Opponent
from rl_zoo.envs.registry import family_of

# Small, as games are many and a rating should not swing with each.
ELO_STEP = 4
# How often a copy of a DQN moves at random. Otherwise all its games would be the same few.
EXPLORATION = 0.05
_CACHE_BYTES = 2**20
_STATE = ("elo", "ratings", "promotions", "scores", "win_rate")


def elo_after(rating: float, opponent: float, score: float) -> float:
    """:param score: 1 for a win, 0.5 for a draw and 0 for a loss"""
    return rating + ELO_STEP * (score - 1 / (1 + 10 ** ((opponent - rating) / 400)))


class PastSelf(Opponent):
    """A frozen policy, which never makes an illegal move. It remembers positions, as small games repeat them."""

    def __init__(self, like: Any, weights: dict[str, torch.Tensor]) -> None:
        with random_state_kept():
            self.policy = type(like)(**like._get_constructor_parameters())
        del self.policy.optimizer
        self.policy.load_state_dict(weights)
        self.policy.set_training_mode(False)
        self.seen: dict[bytes, np.ndarray] = {}

    @torch.no_grad()
    def chances(self, observation: np.ndarray, mask: np.ndarray) -> np.ndarray:
        adapter, batch = adapt(self.policy), torch.from_numpy(observation[None])
        if isinstance(adapter, QAdapter):
            weights = EXPLORATION * mask / mask.sum()
            weights[np.where(mask, adapter.action_values(batch)[0].numpy(), -np.inf).argmax()] += 1 - EXPLORATION
        else:
            logits = np.where(mask, adapter.logits(batch)[0].numpy(), -np.inf)
            weights = np.exp(logits - logits.max())
        return weights / weights.sum()

    def move(self, observation: np.ndarray, mask: np.ndarray, generator: np.random.Generator) -> int:
        key = observation.tobytes() + mask.tobytes()
        shares = self.seen.get(key)
        if shares is None:
            shares = np.cumsum(self.chances(observation, mask), dtype=float)
            if len(self.seen) * len(key) < _CACHE_BYTES:
                self.seen[key] = shares
        return int(shares.searchsorted(generator.random() * shares[-1], "right"))


class _Scorer(BaseCallback, ListedState, rebuilt="addon"):
    def __init__(self, addon: "SelfPlay") -> None:
        super().__init__()
        self.addon = addon

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "outcome" in info:
                self.addon.add_game(info["opponent"], (info["outcome"] + 1) / 2)
        return True


@dataclass(eq=False)
class SelfPlay(Addon):
    """Plays against frozen copies of the agent. A copy samples its legal moves; that of a DQN explores 5% of the time.

    :param pool_size: the copies that are kept; the oldest leaves
    :param promote_at: the win rate, with draws as half, at which a copy joins the pool
    :param games: those of each check of the win rate. Once there is a pool, only games against it count.
    :param fixed: the share of games against the fixed opponent
    :param latest: of the other games, the share against the newest copy
    """

    pool_size: int = setting(10, integer(1, 1000))
    promote_at: float = setting(0.55, number(0, 1))
    games: int = setting(500, integer(1))
    fixed: float = setting(0.2, number(0, 1))
    latest: float = setting(0.5, number(0, 1))

    def __post_init__(self) -> None:
        self.pool: dict[str, PastSelf] = {}
        self.elo, self.ratings, self.promotions = 0.0, {FIXED: 0.0}, 0
        # Of the games that count towards the next promotion.
        self.scores: list[float] = []
        self.win_rate: float | None = None

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if not family_of(config.env).is_two_player:
            raise Refusal(f"{config.env_name} is not a two-player game. Use one such as --env tictactoe_v3.")
        if issubclass(algorithm, RecurrentPPO | ARS):
            raise Refusal(f"it can't make an opponent of {config.algo}. Use maskable_ppo, or dqn.")
        if self.fixed == 1:
            raise Refusal("with fixed: 1, no game is against a past self. Lower it.")
        changers = [key for key in ("env_wrapper", "vec_env_wrapper", "frame_stack") if config.hyperparams.get(key)]
        changers += ["normalize"] * config.normalizes_observations
        if changers:
            raise Refusal(f"past selves see the bare game, which {changers[0]} would change for the agent. Remove it.")

    def callbacks(self) -> list[BaseCallback]:
        return [_Scorer(self)]

    def add_game(self, opponent: str, score: float) -> None:
        self.elo = elo_after(self.elo, self.ratings[opponent], score)
        if opponent != FIXED or not self.pool:
            self.scores.append(score)

    def chances(self) -> dict[str, float]:
        if not self.pool:
            return {FIXED: 1.0}
        chances = dict.fromkeys(self.pool, (1 - self.fixed) * (1 - self.latest) / len(self.pool))
        chances[list(self.pool)[-1]] += (1 - self.fixed) * self.latest
        return {FIXED: self.fixed, **chances}

    def _send_pool(self) -> None:
        self.context.model.env.env_method("set_opponents", self.pool, self.chances())

    def _promote(self) -> None:
        policy = self.context.model.policy
        self.promotions += 1
        name = str(self.promotions)
        self.pool[name], self.ratings[name] = PastSelf(policy, policy.state_dict()), self.elo
        for oldest in list(self.pool)[: -self.pool_size]:
            del self.pool[oldest], self.ratings[oldest]
        self._send_pool()

    def drive(self) -> None:
        if len(self.scores) >= self.games:
            self.win_rate, self.scores = float(np.mean(self.scores)), []
            if self.win_rate >= self.promote_at:
                self._promote()
        for name in ("elo", "promotions", "win_rate"):
            if getattr(self, name) is not None:
                self.context.model.logger.record(f"self_play/{name}", getattr(self, name))

    def state_dict(self) -> dict[str, Any]:
        pool = {name: past.policy.state_dict() for name, past in self.pool.items()}
        return {"pool": pool, **{name: getattr(self, name) for name in _STATE}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _STATE})
        self.pool = {name: PastSelf(self.context.model.policy, weights) for name, weights in state["pool"].items()}
        self._send_pool()
