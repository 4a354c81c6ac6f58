"""What rl_zoo's vector envs have in common.

They add no wrapper, so the user's code finds SB3's own stack.
"""

import contextlib
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.core.errors import NotFinite, ZooError, brief
from rl_zoo.core.spaces import map_parts
from rl_zoo.envs.baselines import RuleSpec
from rl_zoo.envs.vector.masks import MaskCheck
from rl_zoo.envs.vector.mistakes import EnvFault
from rl_zoo.envs.vector.rescaling import Rescaling, rescaling_of
from rl_zoo.envs.vector.standard_spaces import standard_action_space


@dataclass(frozen=True)
class VecOptions:
    # How messages name the env.
    label: str = "The env"
    # In evaluation, the step at which an episode is cut.
    cap: int | None = None
    # Whether the algorithm needs action masks, and whether its replay buffer needs the next one in each info.
    masks: bool = False
    next_masks: bool = False
    # The order of a Dict observation's keys in training.
    key_order: tuple[str, ...] = ()
    # Whether the agent's continuous actions run from -1 to 1.
    rescale_actions: bool = False
    # Whether actions in a Box of integers are choices. Only an agent of env format 1 takes them for continuous.
    discrete_integers: bool = True
    # Whether observations in float16 are handed on in float32. Their variance would overflow from a std of 256 on.
    widens_float16: bool = False
    # How each of the user's metrics is reduced over an episode.
    metrics: Mapping[str, str] = field(default_factory=dict)
    # If not 0, every episode is seeded: with this much more than the last one in the same env.
    seed_step: int = 0
    # A baseline that acts in the agent's place.
    rule: RuleSpec | None = None
    # The config's keys of these names.
    max_items: int | Mapping[str, int] | None = None
    action_items: str | None = None
    ordinary_actions: int | None = None


def _first_bad_row(values: Any) -> int | None:
    if isinstance(values, dict):
        return next((row for part in values.values() if (row := _first_bad_row(part)) is not None), None)
    # One dot product is the quickest test; overflow only sends us to the slow one.
    if values.dtype.kind != "f" or math.isfinite(np.vdot(values, values)):
        return None
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    return None if finite.all() else int(finite.argmin())


class WatchedVecEnv(VecEnv):
    """Refuses NaN and infinity, times the steps, and calls `on_episode(env index, info, steps so far)`."""

    options: VecOptions
    total_steps = 0
    step_seconds = 0.0
    on_episode: Callable[[int, dict[str, Any], int], None] | None = None

    @abstractmethod
    def _reset_envs(self) -> VecEnvObs: ...

    @abstractmethod
    def _step_envs(self) -> VecEnvStepReturn: ...

    @abstractmethod
    def describe_env(self) -> dict[str, Any]:
        """Facts about the first env, as it declares itself."""

    @abstractmethod
    def save_envs(self) -> list[dict[str, Any]]:
        """One state for each set of envs that share their global generators."""

    @abstractmethod
    def load_envs(self, states: list[dict[str, Any]], again: bool) -> list[str]:
        """Returns the reasons why the result is not exact.

        :param again: whether these states have been loaded and checked before
        """

    def rescaling(self) -> Rescaling | None:
        """Between the agent's actions and the env's, if they differ in scale."""
        if not self.options.rescale_actions:
            return None
        return rescaling_of(standard_action_space(self.describe_env()["action_space"], discrete_integers=False))

    def check_mask(self, mask: object, index: int, *, is_last: bool = False) -> None:
        """Raise EnvFault if the agent needs masks, and can't act by this one."""
        if self.options.masks and not isinstance(self.action_space, spaces.Box):
            self._mask_check(mask, index, is_last=is_last)

    @cached_property
    def _mask_check(self) -> MaskCheck:
        return MaskCheck(self.action_space)

    def _message(self, fault: EnvFault) -> str:
        return (
            f"{self.options.label} (env {fault.index}) gave {fault.what} at step {self.total_steps:,}. {fault.advice}"
        )

    def check_finite(self, values: Any, what: str, first_index: int = 0) -> None:
        if (row := _first_bad_row(values)) is not None:
            advice = "Look for a division by zero or an unstable simulation in the env or its wrappers."
            raise NotFinite(self._message(EnvFault(f"{what} that is NaN or infinite", advice, first_index + row)))

    @contextlib.contextmanager
    def faults_explained(self) -> Iterator[None]:
        try:
            yield
        except EnvFault as fault:
            raise ZooError(self._message(fault)) from None

    def reset(self) -> VecEnvObs:
        with self.faults_explained():
            observations = self._reset_envs()
        self.check_finite(observations, "an observation")
        return observations

    def report_episode(self, index: int, info: dict[str, Any]) -> None:
        """The one in a step's info, if it has one."""
        if "episode" not in info:
            return
        if not isinstance(info["episode"], Mapping) or not {"r", "l"} <= info["episode"].keys():
            advice = "SB3 keeps each episode's return under that key. Use another."
            raise EnvFault(f"info['episode'] = {brief(info['episode'])}", advice, index)
        if self.on_episode is not None:
            self.on_episode(index, info, self.total_steps)

    def step_wait(self) -> VecEnvStepReturn:
        self.total_steps += self.num_envs
        try:
            started = time.monotonic()
            observations, rewards, dones, infos = self._step_envs()
            self.step_seconds += time.monotonic() - started
            self.check_finite(observations, "an observation")
            self.check_finite(rewards, "a reward")
            for index, info in enumerate(infos):
                if "terminal_observation" in info:
                    last = map_parts(lambda part: np.array([part]), info["terminal_observation"])
                    self.check_finite(last, "an observation", index)
                self.report_episode(index, info)
        except EnvFault as fault:
            raise ZooError(self._message(fault)) from None
        return observations, rewards, dones, infos
