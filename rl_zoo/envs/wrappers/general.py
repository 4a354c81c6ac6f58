"""Env wrappers for `env_wrapper`. Names and arguments follow RL Baselines3 Zoo, so that its files work."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_zoo.core.state.listed import ListedState

Env = gym.Env[Any, Any]
Wrapper = gym.Wrapper[Any, Any, Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
Reset = tuple[Any, dict[str, Any]]

VELOCITY_INDICES = {
    "CartPole-v1": [1, 3],
    "LunarLander-v3": [2, 3, 5],
    "LunarLanderContinuous-v3": [2, 3, 5],
    "MountainCar-v0": [1],
    "MountainCarContinuous-v0": [1],
    "Pendulum-v1": [2],
}


def box_space(space: gym.Space[Any], what: str) -> spaces.Box:
    if not isinstance(space, spaces.Box):
        raise ValueError(f"it needs Box {what}, not {space}")
    return space


class MaskVelocityWrapper(gym.ObservationWrapper[Any, Any, Any], ListedState, state="hidden"):
    """Zeroes the velocities in an observation, so that the agent needs a memory."""

    def __init__(self, env: Env, env_id: str | None = None) -> None:
        super().__init__(env)
        env_id = env_id or (env.unwrapped.spec.id if env.unwrapped.spec else None)
        if env_id not in VELOCITY_INDICES:
            raise ValueError(f"it knows the velocities of {', '.join(VELOCITY_INDICES)}, not of {env_id}")
        self.hidden = VELOCITY_INDICES[env_id]

    def observation(self, observation: np.ndarray) -> np.ndarray:
        masked = observation.copy()
        masked[self.hidden] = 0
        return masked


class YAMLCompatResizeObservation(gym.wrappers.ResizeObservation[Any, Any], ListedState, rebuilt="func"):
    """Gymnasium's ResizeObservation, with `shape` as a list."""

    def __init__(self, env: Env, shape: Sequence[int]) -> None:
        height, width = shape
        super().__init__(env, (height, width))


class FrameSkip(Wrapper, ListedState, state="skip"):
    """Repeats each action `skip` times, and adds up the rewards."""

    def __init__(self, env: Env, skip: int = 4) -> None:
        super().__init__(env)
        if skip < 1:
            raise ValueError(f"skip must be at least 1, not {skip}")
        self.skip = skip

    def step(self, action: Any) -> Step:
        steps = [self.env.step(action)]
        while len(steps) < self.skip and not any(steps[-1][2:4]):
            steps.append(self.env.step(action))
        observation, _, terminated, truncated, info = steps[-1]
        return observation, sum(float(step[1]) for step in steps), terminated, truncated, info


class DelayedRewardWrapper(Wrapper, ListedState, state="delay held"):
    """Holds rewards back, and pays them every `delay` steps and at the end of the episode."""

    def __init__(self, env: Env, delay: int = 10) -> None:
        super().__init__(env)
        self.delay = delay
        self.held: list[float] = []

    def reset(self, **kwargs: Any) -> Reset:
        self.held = []
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.held.append(float(reward))
        paid = 0.0
        if len(self.held) >= self.delay or terminated or truncated:
            paid, self.held = sum(self.held), []
        return observation, paid, terminated, truncated, info


class ContinuousActions(gym.ActionWrapper[Any, Any, Any], ListedState, rebuilt="declared"):
    """The agent chooses floats, within `low` and `high` as well as the env's own bounds. Integers are then rounded."""

    def __init__(
        self, env: Env, low: float | Sequence[float] = -np.inf, high: float | Sequence[float] = np.inf
    ) -> None:
        super().__init__(env)
        self.declared = space = box_space(env.action_space, "actions")
        dtype = space.dtype.type if space.dtype.kind == "f" else np.float32
        lows, highs = np.maximum(space.low, np.float64(low)), np.minimum(space.high, np.float64(high))  # type: ignore[arg-type]
        self.action_space = spaces.Box(np.asarray(lows, dtype), np.asarray(highs, dtype), space.shape, dtype)

    def action(self, action: np.ndarray) -> np.ndarray:
        space = self.declared
        value = action if space.dtype.kind == "f" else np.rint(np.asarray(action, float))
        return np.asarray(np.clip(value, space.low, space.high), space.dtype)


class ActionNoiseWrapper(gym.ActionWrapper[Any, Any, Any], ListedState, state="noise_std", rebuilt="bounds"):
    """Adds Gaussian noise, which the agent does not see, to each action."""

    def __init__(self, env: Env, noise_std: float = 0.1) -> None:
        super().__init__(env)
        self.bounds = box_space(env.action_space, "actions")
        self.noise_std = noise_std

    def action(self, action: np.ndarray) -> np.ndarray:
        noisy = np.random.normal(action, self.noise_std).astype(self.bounds.dtype)
        return np.asarray(noisy.clip(self.bounds.low, self.bounds.high))


class ActionSmoothingWrapper(gym.ActionWrapper[Any, Any, Any], ListedState, state="smoothing_coef average"):
    """Executes a moving average of the actions. `smoothing_coef` is the weight of the past."""

    def __init__(self, env: Env, smoothing_coef: float = 0.0) -> None:
        super().__init__(env)
        self.smoothing_coef = smoothing_coef
        self.average: Any = 0.0

    def reset(self, **kwargs: Any) -> Reset:
        self.average = 0.0
        return self.env.reset(**kwargs)

    def action(self, action: np.ndarray) -> Any:
        self.average = self.smoothing_coef * self.average + (1 - self.smoothing_coef) * action
        return self.average


class TruncatedOnSuccessWrapper(Wrapper, ListedState, state="reward_offset n_successes streak"):
    """Ends an episode after `n_successes` successful steps in a row, and adds `reward_offset` to every reward."""

    def __init__(self, env: Env, reward_offset: float = 0.0, n_successes: int = 1) -> None:
        super().__init__(env)
        self.reward_offset = reward_offset
        self.n_successes = n_successes
        self.streak = 0

    def reset(self, **kwargs: Any) -> Reset:
        self.streak = 0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.streak = self.streak + 1 if info.get("is_success") else 0
        truncated = truncated or self.streak >= self.n_successes
        return observation, float(reward) + self.reward_offset, terminated, truncated, info

    def compute_reward(self, *goals_and_info: Any) -> Any:
        """HER relabels with this, so it must carry the offset too."""
        return self.env.get_wrapper_attr("compute_reward")(*goals_and_info) + self.reward_offset


class HistoryWrapper(Wrapper, ListedState, state="histories", rebuilt="dtype"):
    """Observes the last `horizon` observations and then the last `horizon` actions, oldest first.

    :param as_floats: False keeps the type of the observations, even if that is an integer and cuts the actions
    """

    def __init__(self, env: Env, horizon: int = 2, as_floats: bool = True) -> None:
        super().__init__(env)
        parts = (box_space(self._inner(env.observation_space), "observations"), box_space(env.action_space, "actions"))
        self.histories = [np.zeros((horizon, *part.shape), part.dtype) for part in parts]
        low, high = (
            np.concatenate([np.tile(getattr(part, end), horizon) for part in parts]) for end in ("low", "high")
        )
        self.dtype = (np.promote_types(parts[0].dtype, np.float32) if as_floats else parts[0].dtype).type
        space = spaces.Box(low.astype(self.dtype), high.astype(self.dtype), dtype=self.dtype)
        self.observation_space = self._outer(env.observation_space, space)

    def _inner(self, observation: Any) -> Any:
        return observation

    def _outer(self, observation: Any, history: Any) -> Any:
        return history

    def _observe(self, observation: Any, action: Any) -> Any:
        for history, newest in zip(self.histories, (self._inner(observation), action), strict=True):
            history[:-1] = history[1:]
            history[-1] = newest
        parts = [history.ravel() for history in self.histories]
        flat = np.concatenate(parts, dtype=self.dtype, casting="unsafe")
        return self._outer(observation, flat)

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        for history in self.histories:
            history.fill(0)
        return self._observe(observation, 0), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._observe(observation, action), reward, terminated, truncated, info


class HistoryWrapperObsDict(HistoryWrapper):
    """HistoryWrapper for the `observation` entry of a goal env."""

    def _inner(self, observation: Any) -> Any:
        return observation["observation"]

    def _outer(self, observation: Any, history: Any) -> Any:
        entries = {**observation, "observation": history}
        return spaces.Dict(entries) if isinstance(observation, spaces.Dict) else entries
