"""Running normalisation of advantages, for rollouts too short to be normalised by their own statistics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from rl_zoo.addons.base import Addon, Refusal, setting
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import number
from rl_zoo.core.state.listed import ListedState
from rl_zoo.replay.idle import real_rows


class _Normalizer(BaseCallback, ListedState, state="momentum clip sums"):
    def __init__(self, momentum: float, clip: float) -> None:
        super().__init__()
        self.momentum, self.clip = momentum, clip
        # Decayed sums of 1, of each rollout's mean and of its mean square. The first makes early averages unbiased.
        self.sums = np.zeros(3)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        model: Any = self.model
        # The value function's targets were taken from the advantages already, and stay as they are.
        advantages = model.rollout_buffer.advantages
        exact = advantages.astype(np.float64)
        real = exact[real_rows(model.rollout_buffer)]
        self.sums = self.momentum * self.sums + (1, real.mean(), np.square(real).mean())
        mean, square = self.sums[1:] / self.sums[0]
        deviation = math.sqrt(max(square - mean**2, 0))
        advantages[:] = ((exact - mean) / (deviation + 1e-8)).clip(-self.clip, self.clip)
        self.logger.record("train/advantage_std", deviation)


@dataclass(eq=False)
class NormalizeAdvantages(Addon, ListedState, state="momentum clip", rebuilt="context"):
    """Standardises advantages by running statistics, after any bonus. The value targets do not change.

    :param momentum: the weight that earlier rollouts keep at each new one
    :param clip: the largest size of an advantage, in standard deviations
    """

    # Bonuses change the advantages, and must come first.
    goes_last = True

    momentum: float = setting(0.99, number(0, 1))
    clip: float = setting(5.0, number(0, above=True, infinite=True))

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if not issubclass(algorithm, OnPolicyAlgorithm):
            raise Refusal(f"{config.algo} has no advantages. Use a2c.")

    def start(self) -> None:
        if self.context.model.normalize_advantage:
            raise Refusal(
                "the algorithm's own normalisation of each batch would undo it. Set normalize_advantage: false."
            )

    def callbacks(self) -> list[BaseCallback]:
        return [_Normalizer(self.momentum, self.clip)]
