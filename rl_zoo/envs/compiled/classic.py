"""Gymnasium's classic control tasks as compiled envs.

Each takes its arguments, constants, spaces and pictures from Gymnasium's class, and rounds where that does.
"""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium.envs.classic_control import (
    AcrobotEnv,
    CartPoleEnv,
    Continuous_MountainCarEnv,
    MountainCarEnv,
    PendulumEnv,
)

from rl_zoo.envs.compiled.env import CompiledEnv

Array = np.ndarray
Generator = np.random.Generator
Outcome = tuple[float, bool, bool]


def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


class ClassicEnv(CompiledEnv):
    # The attributes of Gymnasium's class that its methods take for granted.
    assumes: ClassVar[dict[str, Any]] = {}

    def observe(self, state: Array, observation: Array) -> None:
        for k in range(len(state)):
            observation[k] = state[k]


class CartPole(ClassicEnv, CartPoleEnv):
    """Barto, Sutton and Anderson (1983), with no friction, by Euler's method."""

    state_size = 4
    assumes: ClassVar[dict[str, Any]] = {"kinematics_integrator": "euler"}

    def start(self, state: Array, rng: Generator) -> None:
        for k in range(4):
            state[k] = rng.uniform(-0.05, 0.05)

    def transition(self, state: Array, action: int, rng: Generator) -> Outcome:
        sine, cosine, push = math.sin(state[2]), math.cos(state[2]), self.force_mag * (2 * action - 1)
        free = (push + self.polemass_length * (state[3] * state[3]) * sine) / self.total_mass
        inertia = self.length * (4 / 3 - self.masspole * (cosine * cosine) / self.total_mass)
        angular = (self.gravity * sine - cosine * free) / inertia
        state[0] += self.tau * state[1]
        state[1] += self.tau * (free - self.polemass_length * angular * cosine / self.total_mass)
        state[2] += self.tau * state[3]
        state[3] += self.tau * angular
        has_failed = abs(state[0]) > self.x_threshold or abs(state[2]) > self.theta_threshold_radians
        return (-1.0 if has_failed else 0.0) if self._sutton_barto_reward else 1.0, has_failed, False


class Pendulum(ClassicEnv, PendulumEnv):
    """A uniform rod that turns about its end. The angle is 0 where it stands upright."""

    state_size = 2

    def start(self, state: Array, rng: Generator) -> None:
        state[0] = rng.uniform(-math.pi, math.pi)
        state[1] = rng.uniform(-1.0, 1.0)

    def transition(self, state: Array, action: Array, rng: Generator) -> Outcome:
        angle, speed, torque = state[0], state[1], np.float32(_clip(action[0], -self.max_torque, self.max_torque))
        tilt = (angle + math.pi) % (2 * math.pi) - math.pi
        cost = tilt * tilt + 0.1 * (speed * speed) + np.float32(0.001) * (torque * torque)
        acceleration = 3 * self.g / (2 * self.l) * math.sin(angle) + np.float32(3 / (self.m * self.l * self.l)) * torque
        state[1] = _clip(speed + acceleration * self.dt, -self.max_speed, self.max_speed)
        state[0] += state[1] * self.dt
        return -cost, False, False

    def observe(self, state: Array, observation: Array) -> None:
        observation[0], observation[1], observation[2] = math.cos(state[0]), math.sin(state[0]), state[1]


Joints = tuple[float, float, float, float]


def _acrobot_rates(self: Any, joints: Joints, torque: float) -> Joints:
    """The derivatives of both angles and both speeds, from Sutton and Barto (1998), section 11.3."""
    angle1, angle2, speed1, speed2 = joints
    mass1, mass2, length = self.LINK_MASS_1, self.LINK_MASS_2, self.LINK_LENGTH_1
    centre1, centre2, moment = self.LINK_COM_POS_1, self.LINK_COM_POS_2, self.LINK_MOI
    along, across = mass2 * length * centre2 * math.cos(angle2), mass2 * length * centre2 * math.sin(angle2)
    outer = mass2 * centre2 * centre2 + moment
    whole, shared = mass1 * centre1 * centre1 + moment + mass2 * length * length + 2 * along + outer, outer + along
    load2 = mass2 * centre2 * 9.8 * math.sin(angle1 + angle2)
    load1 = (
        (mass1 * centre1 + mass2 * length) * 9.8 * math.sin(angle1) + load2 - across * speed2 * (speed2 + 2 * speed1)
    )
    net_torque = torque + shared / whole * load1 - across * speed1 * speed1 - load2
    acceleration2 = net_torque / (outer - shared * shared / whole)
    return speed1, speed2, -(shared * acceleration2 + load1) / whole, acceleration2


def _moved(joints: Joints, rates: Joints, dt: float) -> Joints:
    return joints[0] + dt * rates[0], joints[1] + dt * rates[1], joints[2] + dt * rates[2], joints[3] + dt * rates[3]


class Acrobot(ClassicEnv, AcrobotEnv):
    """Two links, with a motor at the joint between them, by one step of the classical Runge-Kutta method."""

    state_size = 4
    assumes: ClassVar[dict[str, Any]] = {"book_or_nips": "book", "torque_noise_max": 0, "AVAIL_TORQUE": [-1, 0, 1]}

    def start(self, state: Array, rng: Generator) -> None:
        for k in range(4):
            state[k] = np.float32(rng.uniform(-0.1, 0.1))

    def transition(self, state: Array, action: int, rng: Generator) -> Outcome:
        first = ahead = (state[0], state[1], state[2], state[3])
        for weight, share in ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0)):
            rates = _acrobot_rates(self, ahead, action - 1.0)
            ahead = _moved(first, rates, share * self.dt)
            for k in range(4):
                state[k] += weight * self.dt * rates[k]
        for k in range(2):
            state[k] -= 2 * math.pi * np.rint(state[k] / (2 * math.pi))
        state[2] = _clip(state[2], -self.MAX_VEL_1, self.MAX_VEL_1)
        state[3] = _clip(state[3], -self.MAX_VEL_2, self.MAX_VEL_2)
        is_up = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1
        return 0.0 if is_up else -1.0, is_up, False

    def observe(self, state: Array, observation: Array) -> None:
        for k in range(2):
            observation[2 * k], observation[2 * k + 1] = math.cos(state[k]), math.sin(state[k])
            observation[4 + k] = state[2 + k]


def _drive(state: Array, speed: float, max_speed: float, left: float, right: float) -> None:
    """Move a car, which stops dead at the left wall."""
    speed = _clip(speed, -max_speed, max_speed)
    state[0] = _clip(state[0] + speed, left, right)
    state[1] = 0 if state[0] == left and speed < 0 else speed


class MountainCar(ClassicEnv, MountainCarEnv):
    """Moore (1990): a car too weak to climb out of its valley without swinging."""

    state_size = 2

    def start(self, state: Array, rng: Generator) -> None:
        state[0] = rng.uniform(-0.6, -0.4)

    def transition(self, state: Array, action: int, rng: Generator) -> Outcome:
        acceleration = (action - 1) * self.force - self.gravity * math.cos(3 * state[0])
        _drive(state, state[1] + acceleration, self.max_speed, self.min_position, self.max_position)
        return -1.0, state[0] >= self.goal_position and state[1] >= self.goal_velocity, False


def _single(value: float) -> float:
    return np.float64(np.float32(value))


class MountainCarContinuous(ClassicEnv, Continuous_MountainCarEnv):
    """The same with a throttle, whose use has a cost. From its first step on, it computes in float32."""

    state_size = 2

    def start(self, state: Array, rng: Generator) -> None:
        state[0] = rng.uniform(-0.6, -0.4)

    def transition(self, state: Array, action: Array, rng: Generator) -> Outcome:
        push = np.float32(_clip(action[0], self.min_action, self.max_action)) * np.float32(self.power)
        angle = _single(3 * state[0]) if state[0] == _single(state[0]) else 3 * state[0]
        speed = _single(state[1] + (push - np.float32(0.0025 * math.cos(angle))))
        _drive(state, speed, _single(self.max_speed), _single(self.min_position), _single(self.max_position))
        state[0] = _single(state[0])
        has_arrived = state[0] >= _single(self.goal_position) and state[1] >= _single(self.goal_velocity)
        return 100.0 * has_arrived - 0.1 * np.float64(action[0]) ** 2, has_arrived, False


# By the class of Gymnasium's that each stands for.
TWINS = {twin.__bases__[-1]: twin for twin in (CartPole, Pendulum, Acrobot, MountainCar, MountainCarContinuous)}


def twin_of(env: Any) -> Any:
    return TWINS.get(type(env))
