"""Learning under limits: a Lagrangian penalty on the reward, whose weights a controller sets (Stooke et al. 2020).

A weight is in units of the reward's size over the cost's, so no setting depends on the units of either. It is the sinh
of the controller's output, so that even a very large one is reached in time.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn
from torch import Tensor

from rl_zoo.addons.base import Addon, Refusal
from rl_zoo.addons.extension import Batch, Extension
from rl_zoo.config.limits import limits_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.info_keys import IDLE
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.builder import Role
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.episode_metrics import METRICS, EpisodeMetrics

# The error is the distance from the limit as a share of it, within [-1, 1]. Time is the share of the budget.
PROPORTIONAL_GAIN, INTEGRAL_GAIN = 0.3, 4.0
# A policy answers a penalty late, so the error is that of the cost which its trend gives this much later.
LOOKAHEAD = 0.1
# A penalty that is too high stops an agent from learning, so the integral falls faster, by this share of itself.
RELAXATION = 8.0
# The share of the budget over which training episodes are averaged.
WINDOW = 0.02
# A run is scored on its likeliest actions, whose cost is not that of training's. So many checks measure the gap, in
# this share of the budget's steps altogether, and each moves its estimate by this much.
CHECKS, CHECKED_SHARE, GAP_RATE = 50, 0.2, 0.25
# It aims within the limit by so many standard deviations of the checks, as the last policy is one more such draw.
CAUTION = 0.5
_QUANTITIES = {"return": "sum", "length": "sum", "success": "last"}


class _Costs(VecEnvWrapper, ListedState, state="totals", rebuilt="addon metrics"):
    """Works out each step's share of each limited metric, and takes the penalty off an on-policy reward."""

    def __init__(self, env: VecEnv, addon: "Constraints") -> None:
        super().__init__(env)
        known = _QUANTITIES | addon.context.config.metrics
        self.addon, self.totals = addon, [dict[str, tuple[float, int]]() for _ in range(env.num_envs)]
        self.metrics = EpisodeMetrics({limit.name: known[limit.name] for limit in addon.limits}, 0)

    def reset(self) -> VecEnvObs:
        self.totals = [{} for _ in self.totals]
        return self.venv.reset()

    def _of_step(self, index: int, reward: float, info: dict[str, Any]) -> list[float]:
        """Over an episode these add up to the metric, or for a mean, to its steps' distances from the bound."""
        before, costs = self.totals[index].copy(), []
        self.metrics.add(index, {**info, "return": reward, "length": 1, "success": info.get("is_success")})
        for limit in self.addon.limits:
            (old, count), (new, later) = (x.get(limit.name, (0.0, 0)) for x in (before, self.totals[index]))
            is_averaged = self.metrics.reductions[limit.name] == "mean" and later > count
            costs.append(limit.sign * (new - old - limit.bound * is_averaged))
        return costs

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        addon, self.metrics.totals = self.addon, self.totals
        rows = [
            [0.0] * (len(addon.limits) + 1) if IDLE in info else [reward, *self._of_step(index, reward, info)]
            for index, (reward, info) in enumerate(zip(rewards.tolist(), infos, strict=True))
        ]
        addon.squares += np.square(table := np.array(rows)).sum(axis=0)
        if not addon.replays:
            rewards = (rewards - table[:, 1:] @ addon.weights).astype(rewards.dtype)
        for index, (info, row) in enumerate(zip(infos, rows, strict=True)):
            info["limit_costs"] = row[1:]
            if (episode := info.get("episode")) is not None:
                self.totals[index] = {}
                own = {"return": episode["r"], "length": episode["l"], "success": info.get("is_success") or 0}
                addon.adjust((own | episode.get(METRICS, {})).__getitem__, episode["l"])
        return observations, rewards, dones, infos


class _PenalisedReplay(Extension):
    """A replayed step is penalised by the present weights, and not by those of its time."""

    weights: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.columns = {"limit_costs": (count,)}
        self.register_buffer("weights", torch.zeros(count))

    def loss(self, name: str, batch: Batch, inner: Callable[[Batch], Tensor]) -> Tensor:
        return inner(batch._replace(rewards=batch.rewards - (batch.limit_costs * self.weights).sum(1, keepdim=True)))


class Constraints(
    Addon,
    ListedState,
    state="squares weights integral level slower gap variance steps checks",
    rebuilt="context limits replays replay",
):
    allows_chunks = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.limits = limits_of(settings)
        count = len(self.limits)
        # The sums of squares of all the rewards, and of each cost.
        self.squares, self.weights, self.integral = np.zeros(count + 1), np.zeros(count), np.zeros(count)
        # The mean of recent training episodes, how far the checks lie above it, and how much they vary.
        self.level, self.gap, self.variance = np.full(count, np.nan), np.zeros(count), np.zeros(count)
        # It follows the level, and lags it by the window.
        self.slower = self.level.copy()
        self.steps, self.checks, self.replays = 0, 0, False
        self.replay: _PenalisedReplay | None = None

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if not issubclass(algorithm, OnPolicyAlgorithm | OffPolicyAlgorithm):
            raise Refusal(f"{config.algo} learns from the env's own returns, and can't keep a limit. Use ppo or sac.")
        if issubclass(algorithm, OffPolicyAlgorithm) and config.hyperparams.get("n_steps", 1) > 1:
            raise Refusal("a replayed step is penalised by its own cost alone. Set n_steps: 1.")
        if "prefill" in dict(components(config.hyperparams, "addons")):
            raise Refusal("a dataset holds no costs, so its steps would look free. Remove prefill.")

    def wrap_vec(self, env: VecEnv, role: Role) -> VecEnv:
        return _Costs(env, self) if role == "train" else env

    def extension(self) -> Extension | None:
        self.replays = isinstance(self.context.model, OffPolicyAlgorithm)
        self.replay = _PenalisedReplay(len(self.limits)) if self.replays else None
        return self.replay

    def _signed(self, mean_of: Callable[[str], float]) -> np.ndarray:
        return np.array([limit.sign * float(mean_of(limit.name)) for limit in self.limits])

    def adjust(self, value_of: Callable[[str], float], steps: int) -> None:
        """After a training episode of so many steps."""
        values, share = self._signed(value_of), steps / self.context.config.n_timesteps
        self.steps += int(steps)
        moved = self.level + min(share / WINDOW, 1) * (values - self.level)
        self.level = np.where(np.isnan(self.level), values, np.where(np.isnan(values), self.level, moved))
        self.slower = np.where(
            np.isnan(self.slower), self.level, self.slower + min(share / WINDOW, 1) * (self.level - self.slower)
        )
        coming = self.level + (self.level - self.slower) * LOOKAHEAD / max(WINDOW, share)
        bounds, spread = np.array([limit.sign * limit.bound for limit in self.limits]), np.sqrt(self.variance)
        distance = np.nan_to_num(coming + self.gap + np.minimum(CAUTION * spread, np.abs(bounds) / 2) - bounds)
        error = distance / np.maximum.reduce([np.abs(bounds), spread, np.abs(distance), np.full_like(spread, 1e-30)])
        gain = INTEGRAL_GAIN + RELAXATION * self.integral * (error < 0)
        self.integral = np.maximum(self.integral + gain * share * error, 0)
        # With no reward at all, a cost of its usual size counts as 1. One that has never come up has no size yet.
        reward, costs = self.squares[0] or self.steps, self.squares[1:]
        units = np.sqrt(reward / np.where(costs > 0, costs, np.inf))
        self.weights = units * np.sinh(np.clip(self.integral + PROPORTIONAL_GAIN * error, 0, 6))
        if self.replay is not None:
            normalizer = self.context.model.get_vec_normalize_env()
            is_scaled = normalizer is not None and normalizer.norm_reward
            scale = np.sqrt(normalizer.ret_rms.var + normalizer.epsilon) if is_scaled else 1
            self.replay.weights.copy_(torch.as_tensor(self.weights / scale))

    def drive(self) -> None:
        model, config = self.context.model, self.context.config
        for limit, weight in (
            () if self.replays and model.num_timesteps % 100 else zip(self.limits, self.weights, strict=True)
        ):
            model.logger.record(f"constraints/{limit.name}_{limit.side}_weight", float(weight))
        due = model.num_timesteps * CHECKS // config.n_timesteps
        if due <= self.checks or np.isnan(self.level).any() or family_of(config.env).is_shared:
            return
        steps = int((due - self.checks) * config.n_timesteps * CHECKED_SHARE / CHECKS)
        seed = int(np.random.SeedSequence([config.seed, due]).generate_state(1)[0] >> 1)
        surprise = np.nan_to_num(
            self._signed(self.context.evaluate(self.context, steps, seed).mean) - self.level - self.gap
        )
        self.gap, self.checks = self.gap + GAP_RATE * surprise, due
        self.variance = self.variance + GAP_RATE / 2 * (surprise**2 - self.variance)
