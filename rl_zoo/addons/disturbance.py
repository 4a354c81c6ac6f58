"""What an adversary can do to an env: change its actions or its observations, or push its robot."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.addons.base import Refusal
from rl_zoo.core.errors import ConfigError, did_you_mean
from rl_zoo.core.spaces import UNBOUNDED, Parts, choices_of, parts_of
from rl_zoo.core.state.listed import ListedState


def _boxes(space: Space[Any]) -> Parts:
    return {key: part for key, part in parts_of(space).items() if isinstance(part, spaces.Box)}


def choices_for(space: Space[Any]) -> Space[Any]:
    """What the adversary chooses from: a shift for each continuous value, or else a value to put in its place."""
    if choices_of(space):
        raise Refusal("it can't perturb actions that mix discrete and continuous parts. Use target: observation.")
    if not isinstance(space, spaces.Box | spaces.Dict):
        return copy.deepcopy(space)
    size = sum(math.prod(box.shape) for box in _boxes(space).values())
    if size == 0:
        raise Refusal("these Dict observations have no Box to perturb. Use target: action.")
    return spaces.Box(-1, 1, (size,), np.float32)


def perturb(
    space: Space[Any], values: Any, choices: np.ndarray, strength: float, generator: np.random.Generator
) -> Any:
    """Shift a batch by up to `strength` of half its range or, if it is discrete, replace that share of it."""
    if isinstance(space, spaces.Dict):
        boxes = _boxes(space)
        shares = np.split(choices, np.cumsum([math.prod(part.shape) for part in boxes.values()])[:-1], axis=1)
        pairs = zip(boxes.items(), shares, strict=True)
        return {**values, **{key: perturb(box, values[key], share, strength, generator) for (key, box), share in pairs}}
    if not isinstance(space, spaces.Box):
        result, replaced = np.array(values), generator.random(len(values)) < strength
        result[replaced] = choices[replaced]
        return result
    reach = (space.high.astype(float) - space.low) / 2
    shifted = values + strength * np.where(reach < UNBOUNDED, reach, 1) * choices.reshape(values.shape)
    shifted = np.clip(shifted, space.low, space.high)
    return (shifted if values.dtype.kind == "f" else shifted.round()).astype(values.dtype)


class Disturbed(
    VecEnvWrapper,
    ListedState,
    state="target strength body generator weight true_observations true_rewards true_ends choices",
    rebuilt="choose",
):
    """At each step, the adversary sees the true observation and chooses how that step is disturbed."""

    def __init__(
        self, venv: VecEnv, target: str, strength: float, body: str | None, choose: Callable[[Any], Any], seed: int
    ) -> None:
        super().__init__(venv)
        self.target, self.strength, self.body, self.choose = target, strength, body, choose
        self.generator = np.random.default_rng(seed)
        self.weight: float | None = None

    def choice_space(self) -> Space[Any]:
        if self.target == "force":
            return spaces.Box(-1, 1, (3,), np.float32)
        return choices_for(self.action_space if self.target == "action" else self.observation_space)

    def reset(self) -> VecEnvObs:
        self.true_observations = self.venv.reset()
        if self.target == "force" and self.weight is None:
            ((parts, self.weight),) = self.venv.env_method("describe_robot", indices=0)
            self.body = self.body or parts[0]
            if self.body not in parts:
                raise ConfigError(
                    f"addons: adversary: the robot has no movable body '{self.body}'.{did_you_mean(self.body, parts)} "
                    f"It has: {', '.join(parts)}."
                )
        return self.true_observations

    def step_async(self, actions: np.ndarray) -> None:
        self.choices = self.choose(self.true_observations)
        if self.target == "action":
            actions = perturb(self.action_space, actions, self.choices, self.strength, self.generator)
        elif self.target == "force":
            assert self.body is not None and self.weight is not None
            for index, force in enumerate((self.strength * self.weight * self.choices).tolist()):
                self.venv.env_method("push_robot", part=self.body, force=force, indices=index)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        # The wrappers above may change the rewards and the infos in place.
        self.true_observations, self.true_rewards = observations, rewards.copy()
        self.true_ends = [copy.copy(info.get("terminal_observation")) for info in infos]
        if self.target == "observation":
            observations = perturb(self.observation_space, observations, self.choices, self.strength, self.generator)
        return observations, rewards, dones, infos
