"""Reading an on-policy rollout as transitions, and adding rewards to it afterwards."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor

from rl_zoo.addons.curiosity.encoders import Parts, ordered_parts, rows
from rl_zoo.core.state.listed import ListedState
from rl_zoo.replay.idle import real_rows


class Transitions(NamedTuple):
    """A row each. Those of a rollout come step by step, with all the envs in each step."""

    observations: Parts
    # Continuous ones are scaled to [-1, 1], as in a replay buffer.
    actions: Tensor
    # After an episode's last step, its last observation.
    next_observations: Parts

    def rows(self, index: Any) -> "Transitions":
        return Transitions(rows(self.observations, index), self.actions[index], rows(self.next_observations, index))


def add_rewards(buffer: RolloutBuffer, extra: np.ndarray) -> None:
    """Add (steps, envs) rewards to a finished rollout. GAE is linear in them, so their share adds to the advantages."""
    share = extra.astype(np.float32)
    decay = buffer.gamma * buffer.gae_lambda * (1 - buffer.episode_starts)
    for step in reversed(range(len(share) - 1)):
        share[step] += decay[step + 1] * share[step + 1]
    buffer.rewards += extra
    buffer.advantages += share
    buffer.returns += share


def _executed_actions(model: Any) -> np.ndarray:
    actions, space = model.rollout_buffer.actions, model.action_space
    if not isinstance(space, spaces.Box) or model.policy.squash_output:
        return actions
    low, high = space.low.ravel(), space.high.ravel()
    return 2 * (actions.clip(low, high) - low) / (high - low) - 1


class RolloutReader(BaseCallback, ListedState, rebuilt="reward on_rewards step endings"):
    """Adds what `reward(transitions, episode_starts)` returns to each rollout, so that networks see large batches.

    :param on_rewards: gets each step's rewards before the buffer does, and may change them in place
    """

    def __init__(
        self, reward: Callable[[Transitions, np.ndarray], np.ndarray], on_rewards: Callable[[np.ndarray], None]
    ) -> None:
        super().__init__()
        self.reward = reward
        self.on_rewards = on_rewards
        # The step, env and observation at which each episode ended. The buffer holds the next one's first instead.
        self.endings: list[tuple[int, int, Any]] = []

    def _on_rollout_start(self) -> None:
        self.step = 0
        self.endings = []

    def _on_step(self) -> bool:
        self.on_rewards(self.locals["rewards"])
        for index in self.locals["dones"].nonzero()[0]:
            self.endings.append((self.step, index, self.locals["infos"][index]["terminal_observation"]))
        self.step += 1
        return True

    def _on_rollout_end(self) -> None:
        model: Any = self.model
        buffer = model.rollout_buffer
        before = ordered_parts(buffer.observations)
        after = [
            np.concatenate([part[1:], last.reshape(part[:1].shape)], dtype=part.dtype)
            for part, last in zip(before, ordered_parts(model._last_obs), strict=True)
        ]
        for step, index, observation in self.endings:
            for part, last in zip(after, ordered_parts(observation), strict=True):
                part[step, index] = last

        def flat(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=model.device).flatten(0, 1)

        transitions = Transitions([*map(flat, before)], flat(_executed_actions(model)), [*map(flat, after)])
        real = real_rows(buffer)
        # Taking rows copies them, which a rollout of images would feel.
        transitions = transitions if real.all() else transitions.rows(real.ravel())
        found = self.reward(transitions, buffer.episode_starts > 0)
        bonuses = np.zeros(real.shape, found.dtype)
        bonuses[real] = found.ravel()
        add_rewards(buffer, bonuses)
