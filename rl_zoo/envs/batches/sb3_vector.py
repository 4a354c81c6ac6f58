"""An SB3 VecEnv as a batch."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from rl_zoo.envs.batches.base import (
    EnvBatch,
    Info,
    Outcome,
    Start,
    Stepped,
    as_starts,
    split_numbers,
    split_observations,
    unpacked,
)
from rl_zoo.envs.vector.mistakes import EnvFault


class Sb3Batch(EnvBatch):
    """The episodes that its own Monitors report are kept, as those may lie under a wrapper that changes rewards."""

    def inspect(self) -> None:
        self.size = self.env.num_envs
        self.observation_space, self.action_space = self.env.observation_space, self.env.action_space
        self.batched_space = batch_space(self.observation_space, self.size)
        # SB3's EpisodicLifeEnv, which ends an episode at each lost life.
        self.has_lives = self.has_attr("was_real_done")

    def _reset_infos(self) -> list[Info]:
        return deepcopy(getattr(self.env.unwrapped, "reset_infos", None) or [{} for _ in range(self.size)])

    def reset(self, seed: int | None, options: Info | None) -> dict[int, Start]:
        if seed is not None:
            self.env.seed(seed)
        if options:
            self.env.set_options(options)
        if self.has_lives:
            self.env.env_method("set_wrapper_attr", "was_real_done", True)
        observations = split_observations(self.batched_space, self.env.reset(), self.size)
        return as_starts(range(self.size), observations, self._reset_infos())

    def step(self, actions: list[Any]) -> Stepped:
        result = self.env.step(np.array(actions, object if self.action_space.shape is None else None))
        observations, rewards, dones, infos = unpacked(result, "observations, rewards, dones, infos")
        observations = split_observations(self.batched_space, observations, self.size)
        rewards = split_numbers(rewards, float, self.size, "rewards")
        dones = split_numbers(dones, bool, self.size, "dones")
        if not isinstance(infos, list | tuple) or len(infos) != self.size:
            raise EnvFault("infos that are no list", f"It must give a dict for each of its {self.size} envs.")
        outcomes = {}
        for slot, (done, info) in enumerate(zip(dones, map(deepcopy, infos), strict=True)):
            last, truncated = info.pop("terminal_observation", None), done and bool(info.get("TimeLimit.truncated"))
            if truncated and last is None:
                advice = "Learning goes on from that observation, so put it in the info as SB3's own vector envs do."
                raise EnvFault("a time limit with no 'terminal_observation'", advice, slot)
            observation = last if done and last is not None else observations[slot]
            ends_game = "episode" in info or not (done and self.has_lives) or self._is_game_over(info)
            outcomes[slot] = Outcome(observation, rewards[slot], done and not truncated, truncated, info, ends_game)
        ended = np.flatnonzero(dones).tolist()
        return outcomes, as_starts(ended, observations, self._reset_infos()) if ended else {}

    @staticmethod
    def _is_game_over(info: Info) -> bool:
        return not info.get("lives") or bool(info.get("TimeLimit.truncated"))

    def images(self) -> list[Any]:
        return list(self.env.get_images())

    def has_attr(self, name: str) -> bool:
        try:
            return bool(self.env.has_attr(name))
        except (NotImplementedError, AttributeError):  # A VecEnv that has no sub-envs often leaves get_attr out.
            return False

    def is_in_sub_envs(self, name: str) -> bool:
        return self.has_attr(name)

    def get_attr(self, name: str, slots: list[int]) -> list[Any]:
        return list(self.env.get_attr(name, slots))

    def set_attr(self, name: str, value: Any, slots: list[int]) -> None:
        self.env.set_attr(name, value, slots)

    def call(self, name: str, slots: list[int], /, *args: Any, **kwargs: Any) -> list[Any]:
        return list(self.env.env_method(name, *args, indices=slots, **kwargs))

    def masks(self) -> list[Any]:
        return self.call("action_masks", list(range(self.size)))
