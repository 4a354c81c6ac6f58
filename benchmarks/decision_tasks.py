"""The envs, wrappers and rules of `limits.py`, `teachers.py` and `sets.py`."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class SpeedLimit(gym.Wrapper):
    """A step costs 1 if the robot is too fast, as in Safety-Gymnasium's velocity tasks."""

    def __init__(self, env: gym.Env, speed: float) -> None:
        super().__init__(env)
        self.speed = speed

    def step(self, action: np.ndarray) -> tuple:
        *step, info = self.env.step(action)
        return *step, {"cost": float(info["x_velocity"] > self.speed)}


class Effort(gym.Wrapper):
    """A step costs the square of its action."""

    def step(self, action: np.ndarray) -> tuple:
        *step, info = self.env.step(action)
        return *step, {**info, "cost": float(np.square(action).sum())}


class Penalty(gym.Wrapper):
    """A fixed price for a cost. The run's score is still the env's own return."""

    def __init__(self, env: gym.Env, key: str, weight: float) -> None:
        super().__init__(env)
        self.key, self.weight = key, weight

    def step(self, action: np.ndarray) -> tuple:
        observation, reward, *ends, info = self.env.step(action)
        return observation, reward - self.weight * info[self.key], *ends, info


class Circle(gym.Env):
    """A point is paid for circling fast, and costs 1 outside a narrower strip (Achiam et al. 2017)."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (4,)), spaces.Box(-1, 1, (2,))

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state, self.steps = np.array([*self.np_random.uniform(-0.3, 0.3, 2), 0, 0]), 0
        return np.float32(self.state), {}

    def step(self, action: np.ndarray) -> tuple:
        self.state[2:] = 0.9 * self.state[2:] + 0.1 * action
        self.state[:2] += 0.2 * self.state[2:]
        (x, y, u, v), self.steps = self.state.tolist(), self.steps + 1
        reward = (x * v - y * u) / (1 + abs((x * x + y * y) ** 0.5 - 1)) / max((x * x + y * y) ** 0.5, 1)
        return np.float32(self.state), reward, False, self.steps == 200, {"cost": float(abs(x) > 0.5)}


class Padded(gym.ObservationWrapper):
    """The queue of examples/dispatch.py as one vector, with a mask, for an ordinary network."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = spaces.Box(0, 10, (7 * env.action_space.n,))

    def observation(self, observation: dict) -> np.ndarray:
        jobs, table = observation["jobs"], np.zeros((self.action_space.n, 7), np.float32)
        columns = [
            np.ones(len(jobs["weight"])),
            jobs["duration"],
            jobs["weight"],
            jobs["setup"],
            np.eye(3)[jobs["family"]],
        ]
        table[: len(jobs["weight"])] = np.column_stack(columns)
        return table.ravel()

    def action_masks(self) -> np.ndarray:
        return np.arange(self.action_space.n) < len(self.unwrapped.jobs["weight"])


def swing(observation: np.ndarray) -> list[float]:
    """For Pendulum: pump weakly, and catch it near the top."""
    cos, sin, speed = observation
    return [
        np.clip(-8 * sin - 1.5 * speed, -2, 2) if cos > 0.9 else 0.6 * np.sign(speed) * (speed**2 / 2 + 15 * cos < 15)
    ]


def lean(observation: np.ndarray) -> int:
    """For CartPole: follow the pole, and never mind the cart."""
    return int(observation[3] > 0)


def hover(observation: np.ndarray) -> int:
    """For LunarLander: keep level and sink slowly, wherever the pad is."""
    _, height, drift, climb, angle, spin, *legs = observation
    turn = np.clip(0.5 * drift, -0.3, 0.3) - angle - 0.5 * spin
    if any(legs) or climb > -0.25 - 0.3 * height:
        return 0 if any(legs) or abs(turn) < 0.1 else 1 if turn > 0 else 3
    return 2 if abs(turn) < 0.3 else 1 if turn > 0 else 3


def pump(observation: np.ndarray) -> int:
    """For Acrobot: push with the outer joint's motion, but only when that is fast or near its rest."""
    return 1 if 1.5 < abs(observation[5]) < 4 else 2 * int(observation[5] > 0)


def hover_gently(observation: np.ndarray) -> list[float]:
    """The same for LunarLanderContinuous, with each engine either off or at full power."""
    action = hover(observation)
    return [1.0 if action == 2 else -1.0, {1: -1.0, 3: 1.0}.get(action, 0.0)]


def rock(observation: np.ndarray) -> int:
    """For MountainCar: push with the motion, but coast while it is slow on the way back."""
    return 1 if -0.012 < observation[1] < 0 else 2 * int(observation[1] >= 0)
