"""Gymnasium's MuJoCo tasks as compiled envs.

Each takes its model, arguments and resets from Gymnasium's object, and rounds where that does. Version 4 of a task is a
subclass that supplies what its env lacks.
"""

import math
from typing import Any, ClassVar

import numpy as np

from rl_zoo.envs.compiled.physics import PhysicsSteps, simulate

Array = np.ndarray
Outcome = tuple[Any, ...]


def _effort(action: Array, weight: float) -> float:
    """The weighted sum of squares in float32. numpy adds the first eight as a tree, and the rest in turn."""
    total, first = np.float32(0), 8 if len(action) >= 8 else 0
    for half in range(0, first, 4):
        a, b, c, d = action[half], action[half + 1], action[half + 2], action[half + 3]
        total += (a * a + b * b) + (c * c + d * d)
    for k in range(first, len(action)):
        total += action[k] * action[k]
    return np.float64(np.float32(weight) * total)


def _squares(values: Array, low: float, high: float) -> float:
    total = 0.0
    for value in values.flat:
        total += min(max(value, low), high) ** 2
    return total


def _put(observation: Array, at: int, values: Array, low: float, high: float) -> int:
    """Clip them, and write them from `at` on. Returns where they end."""
    for value in values.flat:
        observation[at] = low if value < low else high if value > high else value
        at += 1
    return at


def _joints(self: Any, data: Any, observation: Array, top_speed: float) -> int:
    hidden = self.n_hidden if self._exclude_current_positions_from_observation else 0
    at = _put(observation, 0, data.qpos[hidden:], -math.inf, math.inf)
    return _put(observation, at, data.qvel, -top_speed, top_speed)


def _is_within(value: float, bounds: Array) -> bool:
    return bounds[0] < value < bounds[1]


def _survival(self: Any, is_healthy: bool) -> tuple[float, bool]:
    """The reward for it, and whether the episode ends."""
    has_fallen = not is_healthy and self._terminate_when_unhealthy
    return self._healthy_reward if is_healthy or (has_fallen and self.pays_for_falling) else 0.0, has_fallen


class Robot(PhysicsSteps):
    # The attributes of Gymnasium's object that its methods take for granted.
    assumes: ClassVar[dict[str, Any]] = {}
    # The first coordinates, which say where on the floor it is.
    n_hidden = 1
    top_speed = math.inf
    pays_for_falling = False

    def observe(self: Any, data: Any, observation: Array) -> None:
        _joints(self, data, observation, self.top_speed)


class HalfCheetah(Robot):
    info_keys: ClassVar[tuple[str, ...]] = ("x_velocity", "x_position", "reward_ctrl")

    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        before = data.qpos[0]
        simulate(data, action)
        speed, effort = (data.qpos[0] - before) / self.dt, _effort(action, self._ctrl_cost_weight)
        return self._forward_reward_weight * speed - effort, False, False, speed, data.qpos[0], -effort


class Swimmer(HalfCheetah):
    n_hidden = 2


def _hop(self: Any, data: Any, action: Array, before: float, is_sound: bool) -> Outcome:
    is_upright = _is_within(data.qpos[1], self._healthy_z_range) and _is_within(data.qpos[2], self._healthy_angle_range)
    speed, effort = (data.qpos[0] - before) / self.dt, _effort(action, self._ctrl_cost_weight)
    bonus, has_fallen = _survival(self, is_upright and is_sound)
    return self._forward_reward_weight * speed + bonus - effort, has_fallen, False, speed, data.qpos[0], -effort


class Walker2d(HalfCheetah):
    top_speed = 10.0

    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        before = data.qpos[0]
        simulate(data, action)
        return _hop(self, data, action, before, True)


class Hopper(Walker2d):
    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        before, is_sound = data.qpos[0], True
        simulate(data, action)
        for values in (data.qpos[2:], data.qvel):
            for value in values:
                is_sound &= _is_within(value, self._healthy_state_range)
        return _hop(self, data, action, before, is_sound)


class Ant(Robot):
    info_keys = ("x_velocity", "y_velocity", "x_position", "y_position", "reward_ctrl")
    n_hidden, counts_contacts = 2, True

    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        x, y = data.xpos[self._main_body, 0], data.xpos[self._main_body, 1]
        simulate(data, action)
        ahead, aside = (data.xpos[self._main_body, 0] - x) / self.dt, (data.xpos[self._main_body, 1] - y) / self.dt
        bonus, has_fallen = _survival(self, self._healthy_z_range[0] <= data.qpos[2] <= self._healthy_z_range[1])
        effort, (low, high) = _effort(action, self._ctrl_cost_weight), self._contact_force_range
        impact = self._contact_cost_weight * _squares(data.cfrc_ext, low, high) if self.counts_contacts else 0.0
        reward = ahead * self._forward_reward_weight + bonus - (effort + impact)
        return reward, has_fallen, False, ahead, aside, data.qpos[0], data.qpos[1], -effort

    def observe(self: Any, data: Any, observation: Array) -> None:
        at, (low, high) = _joints(self, data, observation, math.inf), self._contact_force_range
        if self._include_cfrc_ext_in_observation:
            _put(observation, at, data.cfrc_ext[1:], low, high)


def _mass_centre(data: Any) -> float:
    moment = mass = 0.0
    for k in range(len(data.body_mass)):
        moment, mass = moment + data.body_mass[k] * data.xipos[k, 0], mass + data.body_mass[k]
    return moment / mass


def _impact(data: Any, weight: float, bounds: Array) -> float:
    return min(max(weight * _squares(data.cfrc_ext, -math.inf, math.inf), bounds[0]), bounds[1])


class Humanoid(HalfCheetah):
    n_hidden = 2

    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        before = _mass_centre(data)
        simulate(data, action)
        speed, effort = (
            (_mass_centre(data) - before) / self.dt,
            self._ctrl_cost_weight * _squares(data.ctrl, -math.inf, math.inf),
        )
        bonus, has_fallen = _survival(self, _is_within(data.qpos[2], self._healthy_z_range))
        cost = effort + _impact(data, self._contact_cost_weight, self._contact_cost_range)
        return self._forward_reward_weight * speed + bonus - cost, has_fallen, False, speed, data.qpos[0], -effort

    def observe(self: Any, data: Any, observation: Array) -> None:
        at = _joints(self, data, observation, math.inf)
        for is_included, values in (
            (self._include_cinert_in_observation, data.cinert[1:].ravel()),
            (self._include_cvel_in_observation, data.cvel[1:].ravel()),
            (self._include_qfrc_actuator_in_observation, data.qfrc_actuator[6:]),
            (self._include_cfrc_ext_in_observation, data.cfrc_ext[1:].ravel()),
        ):
            at = _put(observation, at, values, -math.inf, math.inf) if is_included else at


class HumanoidStandup(Humanoid):
    info_keys = ()

    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        simulate(data, action)
        height, effort = (
            data.qpos[2] / (self.dt / self.frame_skip),
            self._ctrl_cost_weight * _squares(data.ctrl, -math.inf, math.inf),
        )
        return height - effort - _impact(data, self._impact_cost_weight, self._impact_cost_range) + 1, False, False


class InvertedPendulum(Robot):
    _exclude_current_positions_from_observation = False

    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        simulate(data, action)
        return 0.0 if abs(data.qpos[1]) > 0.2 else 1.0, abs(data.qpos[1]) > 0.2, False


class InvertedDoublePendulum(Robot):
    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        simulate(data, action)
        x, _, height = data.site_xpos[0]
        distance, speed = 0.01 * x**2 + (height - 2) ** 2, 1e-3 * data.qvel[1] ** 2 + 5e-3 * data.qvel[2] ** 2
        return self._healthy_reward * (height > 1) - distance - speed, height <= 1, False

    def observe(self: Any, data: Any, observation: Array) -> None:
        observation[0] = data.qpos[0]
        for k in (1, 2):
            observation[k], observation[k + 2] = math.sin(data.qpos[k]), math.cos(data.qpos[k])
        _put(observation, _put(observation, 5, data.qvel, -10.0, 10.0), data.qfrc_constraint[:1], -10.0, 10.0)


def _distance(data: Any, body: int, other: int) -> float:
    return math.sqrt(_squares(data.xpos[body] - data.xpos[other], -math.inf, math.inf))


class Reacher(Robot):
    # Gymnasium finds these bodies by name, so their places in the model are checked.
    bodies: ClassVar[dict[str, int]] = {"fingertip": 3, "target": 4}

    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        simulate(data, action)
        return (
            -_distance(data, 3, 4) * self._reward_dist_weight - _effort(action, self._reward_control_weight),
            False,
            False,
        )

    def observe(self: Any, data: Any, observation: Array) -> None:
        at = _put(observation, 4, data.qpos[2:], -math.inf, math.inf)
        for k in range(2):
            observation[k], observation[k + 2] = math.cos(data.qpos[k]), math.sin(data.qpos[k])
            observation[at + k], observation[at + k + 2] = data.qvel[k], data.xpos[3, k] - data.xpos[4, k]


class Pusher(Robot):
    bodies: ClassVar[dict[str, int]] = {"tips_arm": 10, "object": 11, "goal": 12}

    def transition(self: Any, data: Any, action: Array, rng: Any) -> Outcome:
        simulate(data, action)
        cost = _distance(data, 11, 12) * self._reward_dist_weight + _effort(action, self._reward_control_weight)
        return -cost - _distance(data, 11, 10) * self._reward_near_weight, False, False

    def observe(self: Any, data: Any, observation: Array) -> None:
        for at, values in ((0, data.qpos[:7]), (7, data.qvel[:7]), (14, data.xpos[10:13].ravel())):
            _put(observation, at, values, -math.inf, math.inf)


class HopperV4(Hopper):
    # An empty name stands for a value that this version's info lacks.
    info_keys, pays_for_falling = ("x_velocity", "x_position", ""), True


class Walker2dV4(Walker2d):
    info_keys, pays_for_falling = HopperV4.info_keys, True


class AntV4(Ant):
    assumes: ClassVar[dict[str, Any]] = {"_use_contact_forces": False}
    bodies: ClassVar[dict[str, int]] = {"torso": 1}
    info_keys, pays_for_falling = ("x_velocity", "y_velocity", "", "", "reward_ctrl"), True
    counts_contacts, _include_cfrc_ext_in_observation, _main_body, _forward_reward_weight = False, False, 1, 1.0


_BY_MODULE = {
    "ant_v4": AntV4, "ant_v5": Ant, "half_cheetah_v4": HalfCheetah, "half_cheetah_v5": HalfCheetah,
    "hopper_v4": HopperV4, "hopper_v5": Hopper, "humanoid_v5": Humanoid, "humanoidstandup_v5": HumanoidStandup,
    "inverted_double_pendulum_v5": InvertedDoublePendulum, "inverted_pendulum_v5": InvertedPendulum,
    "pusher_v5": Pusher, "reacher_v5": Reacher, "swimmer_v4": Swimmer, "swimmer_v5": Swimmer,
    "walker2d_v4": Walker2dV4, "walker2d_v5": Walker2d,
}  # fmt: skip


def _is_plain(name: str, value: Any) -> bool:
    """Whether an argument is of the usual type. With another, such as numpy's, Gymnasium would round differently."""
    if name.endswith("_range"):
        return isinstance(value, tuple) and len(value) == 2 and all(type(x) in (int, float) for x in value)
    if name.endswith(("_weight", "_reward", "_body")):
        return type(value) in (int, float)
    return type(value) is bool or not name.endswith(("_observation", "_unhealthy"))


def twin_of(env: Any) -> Any:
    twin, model = _BY_MODULE.get(type(env).__module__.rpartition(".")[2]), env.model
    has_bodies = getattr(twin, "bodies", {}).items() <= {model.body(k).name: k for k in range(model.nbody)}.items()
    return twin if has_bodies and all(_is_plain(*pair) for pair in vars(env).items() if pair[0][0] == "_") else None
