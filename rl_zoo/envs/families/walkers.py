"""The steps of PyBullet's walkers, bit for bit, with fewer calls.

Three quarters of a walker's step is Python that asks the simulator about one joint or link at a time.
"""

import math
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pybullet
from pybullet_envs_gymnasium.gym_locomotion_envs import WalkerBaseBulletEnv
from pybullet_envs_gymnasium.robot_bases import BodyPart, Joint, Pose_Helper
from pybullet_envs_gymnasium.robot_locomotors import WalkerBase

from rl_zoo.core.libraries import is_unpatched
from rl_zoo.envs.physics import body_of
from rl_zoo.envs.wrappers.general import Step

# The releases of pybullet_envs_gymnasium whose steps the tests have compared with ours.
TESTED_VERSIONS = ("0.6.",)
_VERSION = version("pybullet_envs_gymnasium")
_NEAR_LIMIT = float(np.float32(0.99))


def _apply_action(robot: Any, action: np.ndarray) -> None:
    joints, values = robot.ordered_joints, np.asarray(action).tolist()
    assert all(map(math.isfinite, values))
    torques = [robot.power * joint.power_coef * min(max(values[k], -1), 1) for k, joint in enumerate(joints)]
    body, numbers = body_of(joints[0]), [joint.jointIndex for joint in joints]
    pybullet.setJointMotorControlArray(
        body, numbers, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=robot._p._client
    )


def _calc_state(robot: Any) -> np.ndarray:
    """The observation, rounded as the robot's own is. It leaves the same attributes for the reward to read."""
    client, joints, torso = robot._p._client, robot.ordered_joints, robot.robot_body
    body, places = body_of(torso), [(body_of(part), part.bodyPartIndex) for part in robot.parts.values()]
    links = [link for owner, link in places if owner == body and link >= 0]
    states = pybullet.getLinkStates(body, links, computeLinkVelocity=1, physicsClientId=client)
    poses = {(body, link): state for link, state in zip(links, states, strict=True)}
    for owner, link in places:
        if (owner, link) not in poses:
            base = pybullet.getBasePositionAndOrientation(owner, physicsClientId=client) if link < 0 else None
            poses[owner, link] = base or pybullet.getLinkState(owner, link, physicsClientId=client)
    position, orientation, *rest = poses[body, torso.bodyPartIndex]
    velocity = rest[4] if rest else pybullet.getBaseVelocity(body, physicsClientId=client)[0]

    readings = []
    states = pybullet.getJointStates(body, [joint.jointIndex for joint in joints], physicsClientId=client)
    for joint, (angle, speed, *_) in zip(joints, states, strict=True):
        readings += [2 * (angle - joint.lowerLimit) / (joint.upperLimit - joint.lowerLimit) - 1.0, 0.1 * speed]
    singles = np.array(readings, np.float32)
    robot.joint_speeds, robot.joints_at_limit = singles[1::2], sum(abs(x) > _NEAR_LIMIT for x in singles[::2].tolist())

    positions, robot.body_real_xyz = np.array([poses[place][0] for place in places]), np.array(position)
    x, y = (np.add.reduce(positions[:, axis]) / len(places) for axis in (0, 1))
    robot.body_xyz = x, y, (height := robot.body_real_xyz[2])
    roll, pitch, yaw = robot.body_rpy = pybullet.getEulerFromQuaternion(orientation)
    robot.initial_z = height if robot.initial_z is None else robot.initial_z
    way = np.array([robot.walk_target_y - y, robot.walk_target_x - x])
    robot.walk_target_theta, robot.walk_target_dist = np.arctan2(way[0], way[1]), np.sqrt(way.dot(way))
    bearing, cos, sin = robot.walk_target_theta - yaw, np.cos(-yaw), np.sin(-yaw)
    own_velocity = 0.3 * np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]).dot(velocity)
    values = [height - robot.initial_z, np.sin(bearing), np.cos(bearing), *own_velocity.tolist(), roll, pitch]
    values += [*readings, *robot.feet_contact.tolist()]
    return np.array([-5 if x < -5 else 5 if x > 5 else x for x in values], np.float32)


def _mean(values: np.ndarray) -> float:
    return float(np.add.reduce(values) / len(values))


def _step(env: Any, action: np.ndarray) -> Step:
    robot = env.robot
    if env.scene.multiplayer or np.ndim(action) != 1:
        return WalkerBaseBulletEnv.step(env, action)
    robot.apply_action(action)
    env.scene.global_step()
    state, before = robot.calc_state(), env.potential
    env._alive = float(robot.alive_bonus(state[0] + robot.initial_z, robot.body_rpy[1]))
    is_over, env.potential = env._isDone() or not all(map(math.isfinite, state.tolist())), robot.calc_potential()
    for k, foot in enumerate(robot.feet):
        touches = pybullet.getContactPoints(body_of(foot), -1, foot.bodyPartIndex, -1, physicsClientId=robot._p._client)
        robot.feet_contact[k] = any((touch[2], touch[4]) in env.ground_ids for touch in touches)
    power = env.electricity_cost * _mean(abs(action * robot.joint_speeds))
    power += env.stall_torque_cost * _mean(np.square(action))
    at_limits = float(env.joints_at_limit_cost * robot.joints_at_limit)
    env.rewards = [env._alive, float(env.potential - before), power, at_limits, 0.0]
    env.HUD(state, action, is_over)
    env.reward += (reward := sum(env.rewards))
    return state, reward, bool(is_over), False, {}


def _unless_patched(own: Callable[..., Any], ours: Callable[..., Any], target: Any, *arguments: Any) -> Any:
    """A method that is later replaced on the class counts too."""
    now = getattr(type(target), own.__name__)
    return (ours if now is own else now)(target, *arguments)


def speed_up(env: Any) -> None:
    """Give an env and its robot our methods, if it is a walker whose own are the library's."""
    if not (isinstance(env, WalkerBaseBulletEnv) and _VERSION.startswith(TESTED_VERSIONS)):
        return
    if all(map(is_unpatched, (env, env.robot, *map(object.__new__, (Joint, BodyPart, Pose_Helper))))):
        for target, own, ours in (
            (env, WalkerBaseBulletEnv.step, _step),
            (env.robot, WalkerBase.apply_action, _apply_action),
            (env.robot, WalkerBase.calc_state, _calc_state),
        ):
            setattr(target, own.__name__, partial(_unless_patched, own, ours, target))
