"""Compiled envs of the kind that users write, and their mistakes."""

import random
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from rl_zoo import CompiledEnv

DRAG = 0.9


def slowed(speed):
    return DRAG * speed


class Boat(CompiledEnv):
    """It has a table, a helper, a matrix for an observation, and noise."""

    state_size = 3

    def __init__(self, gain=1.0, limit=12):
        self.gain, self.limit, self.currents = gain, limit, np.arange(12.0).reshape(3, 4)[:, ::2]
        self.observation_space = spaces.Box(-np.inf, np.inf, (2, 2), np.float64)
        self.action_space = spaces.Box(np.float32([-1, 0]), np.float32([3, 1]))

    def start(self, state, rng):
        state[0] = rng.normal()

    def transition(self, state, action, rng):
        state[1] = slowed(state[1]) + action[0] * action[1] + self.currents[rng.integers(0, 3), 1] / 20
        state[0] += state[1] / 10
        state[2] += 1
        return -self.gain * abs(state[0]), state[0] > 2.5, state[2] >= self.limit

    def observe(self, state, observation):
        observation[0] = state[:2]
        observation[1, 0], observation[1, 1] = state[2], self.gain


class Gears(Boat):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.MultiDiscrete([3, 2])


class Talkative(Boat):
    """Its own Python runs at each step."""

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward + 100, terminated, truncated, {"is_success": terminated}


class ReadsAList(Boat):
    prices: ClassVar = [1.0, 2.0]

    def start(self, state, rng):
        state[0] = self.prices[1]


class CallsAMethod(Boat):
    def start(self, state, rng):
        self.close()


class UsesItsOwnState(Boat):
    def start(self, state, rng):
        self.state[0] = 1


class SetsAnAttribute(Boat):
    def start(self, state, rng):
        self.gain = 2.0


class WritesToATable(Boat):
    def start(self, state, rng):
        self.currents[0, 0] = 2.0


class UsesNumpysGenerator(Boat):
    def start(self, state, rng):
        state[0] = np.random.rand()


class UsesPythonsGenerator(Boat):
    def start(self, state, rng):
        state[0] = random.random()


class ReturnsItsObservation(Boat):
    def observe(self, state, observation):
        return state[:2]


class ForgetsAnEntry(Boat):
    def observe(self, state, observation):
        observation[0] = state[:2]


class ReturnsTwoValues(Boat):
    def transition(self, state, action, rng):
        return 1.0, False


class TakesNoGenerator(Boat):
    def transition(self, state, action):
        return 1.0, False, False


class UsesAFile(Boat):
    def start(self, state, rng):
        state[0] = len(open("prices.csv").read())  # noqa: SIM115


class HasNoSize(Boat):
    state_size = None


class OverrunsItsTable(Boat):
    def transition(self, state, action, rng):
        state[2] += 1
        return self.currents[int(state[2]) // 3, 0], False, False


class DividesByZero(Boat):
    def transition(self, state, action, rng):
        state[2] += 1
        return 1 / (state[2] - 9), False, False


class BlowsUp(Boat):
    def transition(self, state, action, rng):
        state[2] += 1
        return np.log(9 - state[2]), False, False
