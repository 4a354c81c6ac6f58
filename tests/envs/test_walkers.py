"""Our quicker steps of PyBullet's walkers, against their own."""

import gymnasium as gym
import numpy as np
import pytest

from rl_zoo.envs.families.simulators import Bullet

pytest.importorskip("pybullet_envs_gymnasium")
ATTRIBUTES = ("body_xyz", "body_real_xyz", "body_rpy", "joint_speeds", "joints_at_limit", "walk_target_theta")


def trajectory(name, is_ours, before=lambda env: None, after=lambda env: None, dtype=np.float32):
    env = gym.make(f"{name}BulletEnv-v0").unwrapped
    before(env)
    if is_ours:
        Bullet().optimize(env)
    after(env)
    seen = [env.reset(seed=0)[0].tobytes()]
    for action in np.random.default_rng(0).normal(0, 0.8, (300, *env.action_space.shape)).astype(dtype):
        observation, *rest = env.step(action)
        shown = [np.asarray(getattr(env.robot, name)).tolist() for name in ATTRIBUTES]
        seen += [observation.tobytes(), rest, shown, env.rewards, env.reward, rest[1] and env.reset()[0].tobytes()]
    env.close()
    return seen, "step" in vars(env)


@pytest.mark.parametrize("name", ["Hopper", "Walker2D", "HalfCheetah", "Ant", "Humanoid"])
def test_the_same_steps(name):
    dtype = np.float64 if name == "Ant" else np.float32
    (ours, is_used), (theirs, _) = (trajectory(name, is_ours, dtype=dtype) for is_ours in (True, False))
    assert is_used and ours == theirs


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("what", ["attribute", "instance", "class"])
def test_a_users_change_counts(when, what, monkeypatch):
    def change(env):
        robot, own = env.robot, type(env.robot).calc_state
        if what == "attribute":
            env.electricity_cost, robot.power = -0.5, 0.2
        else:
            target, arguments = (robot, [robot]) if what == "instance" else (type(robot), [])
            monkeypatch.setattr(target, "calc_state", lambda *given: 0.5 * own(*arguments, *given))

    plain, ours = trajectory("Hopper", False)[0], trajectory("Hopper", True, **{when: change})[0]
    monkeypatch.undo()
    assert ours == trajectory("Hopper", False, **{when: change})[0] != plain
