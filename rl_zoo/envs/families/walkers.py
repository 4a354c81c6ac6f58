"""PyBullet's walkers, whose robots give the same observations and apply the same torques with fewer calls.

Three quarters of a walker's step is Python that asks the simulator about one joint or link at a time.
"""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pybullet
from pybullet_envs_gymnasium.robot_bases import BodyPart, Joint, Pose_Helper
from pybullet_envs_gymnasium.robot_locomotors import WalkerBase

from rl_zoo.core.libraries import is_unpatched

# The releases of pybullet_envs_gymnasium whose steps the tests have compared with ours.
TESTED_VERSIONS = ("0.6.",)
_VERSION = version("pybullet_envs_gymnasium")


def _apply_action(robot: Any, action: np.ndarray) -> None:
    assert np.isfinite(action).all()
    joints = robot.ordered_joints
    torques = [robot.power * joint.power_coef * min(max(float(action[k]), -1), 1) for k, joint in enumerate(joints)]
    body, numbers = joints[0].bodies[joints[0].bodyIndex], [joint.jointIndex for joint in joints]
    pybullet.setJointMotorControlArray(
        body, numbers, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=robot._p._client
    )


def _calc_state(robot: Any) -> np.ndarray:
    """The observation, rounded as the robot's own is. It leaves the same attributes for the reward to read."""
    client, joints, torso = robot._p._client, robot.ordered_joints, robot.robot_body
    body, places = (
        torso.bodies[torso.bodyIndex],
        [(x.bodies[x.bodyIndex], x.bodyPartIndex) for x in robot.parts.values()],
    )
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
    robot.joint_speeds, robot.joints_at_limit = singles[1::2], np.count_nonzero(abs(singles[::2]) > 0.99)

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
    return np.array([*values, *readings, *robot.feet_contact.tolist()], np.float32).clip(-5, 5)


def _unless_patched(own: Callable[..., Any], ours: Callable[..., Any], robot: Any, *arguments: Any) -> Any:
    """A method that is later replaced on the robot's class counts too."""
    now = getattr(type(robot), own.__name__)
    return (ours if now is own else now)(robot, *arguments)


def speed_up(robot: object) -> None:
    """Give a robot our methods, if it is a walker whose own are the library's."""
    is_stock = all(map(is_unpatched, (robot, *map(object.__new__, (Joint, BodyPart, Pose_Helper)))))
    for name, ours in (("apply_action", _apply_action), ("calc_state", _calc_state)):
        own = getattr(WalkerBase, name)
        if is_stock and _VERSION.startswith(TESTED_VERSIONS) and getattr(type(robot), name, None) is own:
            setattr(robot, name, partial(_unless_patched, own, ours, robot))
