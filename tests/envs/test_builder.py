import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, VecTransposeImage

from rl_zoo import wrappers
from rl_zoo.envs.builder import build_env
from rl_zoo.experiment.resolution.resolve import Request, resolve
from tests.toys import Bandit, Camera, Walk


def config_of(env, options=None, **settings):
    return resolve(Request({"env": env, **(options or {})}).with_settings(settings, "test"))


def assert_same_steps(ours, theirs, steps):
    np.testing.assert_equal(ours.reset(), theirs.reset())
    theirs.action_space.seed(0)
    ends = 0
    for _ in range(steps):
        actions = np.array([theirs.action_space.sample() for _ in range(2)])
        results = ours.step(actions), theirs.step(actions)
        for info in (*results[0][3], *results[1][3]):
            info.get("episode", {}).pop("t", None)
        np.testing.assert_equal(*results)
        ends += results[0][2].sum()
    assert ends
    ours.close()


@pytest.mark.parametrize("vec_env", ["dummy", "subproc"])
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "LunarLander-v3"])
def test_outputs_equal_those_of_sb3s_chain(env, vec_env):
    config = config_of(env, {"vec_env": vec_env}, normalize=True, frame_stack=3, gamma=0.9)
    theirs = VecFrameStack(VecNormalize(make_vec_env(env, 2, seed=5), gamma=0.9), 3)
    assert_same_steps(build_env(config, "train", n_envs=2, seed=5), theirs, 210)


def test_atari_equals_sb3s_chain():
    ours = build_env(config_of("BreakoutNoFrameskip-v4"), "train", n_envs=2, seed=5)
    theirs = make_vec_env("BreakoutNoFrameskip-v4", 2, seed=5, wrapper_class=AtariWrapper)
    assert_same_steps(ours, VecTransposeImage(VecFrameStack(theirs, 4)), 200)


def test_dict_observations_equal_sb3s_chain():
    ours = build_env(config_of("tests.toys:Camera"), "train", n_envs=2, seed=5)
    assert_same_steps(ours, VecTransposeImage(make_vec_env(Camera, 2, seed=5)), 12)


@pytest.mark.parametrize("name", ["ALE/Breakout-v5", "BreakoutNoFrameskip-v4"])
def test_atari_skips_four_frames_once(name):
    env = build_env(config_of(name), "train", n_envs=1, seed=0)
    env.reset()
    first, second = (env.step(np.array([0]))[3][0]["episode_frame_number"] for _ in range(2))
    assert second - first == 4


def play(env, actions):
    env.reset(seed=0)
    return [env.step(action) for action in actions]


def test_reward_and_time_wrappers():
    assert [step[1] for step in play(wrappers.DelayedRewardWrapper(Walk(5), 3), [0] * 5)] == [0, 0, 3, 0, 2]
    assert [step[1:3] for step in play(wrappers.FrameSkip(Walk(5), 3), [0] * 2)] == [(3, False), (2, True)]
    env = wrappers.TruncatedOnSuccessWrapper(Bandit(), reward_offset=2, n_successes=2)
    env.reset(seed=0)
    assert [env.step(env.unwrapped.target)[1:4] for _ in range(2)] == [(3, False, False), (3, False, True)]


def test_observation_and_action_wrappers():
    actions = np.float32([[1], [-1]])
    first, second = (step[0] for step in play(gym.make("Pendulum-v1"), actions))
    history = play(wrappers.HistoryWrapper(gym.make("Pendulum-v1")), actions)[-1][0]
    np.testing.assert_array_equal(history, [*first, *second, 1, -1])
    masked = play(wrappers.MaskVelocityWrapper(gym.make("Pendulum-v1")), actions)[-1][0]
    np.testing.assert_array_equal(masked, [*second[:2], 0])
    smooth = wrappers.ActionSmoothingWrapper(gym.make("Pendulum-v1"), 0.5)
    play(smooth, actions)
    assert smooth.unwrapped.last_u == -0.25
    noisy = wrappers.ActionNoiseWrapper(gym.make("Pendulum-v1"), 0.1)
    np.random.seed(0)
    assert np.std([noisy.action(actions[0]) for _ in range(2000)]) == pytest.approx(0.1, rel=0.1)
