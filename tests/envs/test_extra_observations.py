import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rl_zoo.wrappers import ElapsedTimeWrapper, NoisyTVWrapper
from tests.toys import Camera, Walk


def pictured(shape):
    space = spaces.Box(0, 255, shape, np.uint8)
    return gym.wrappers.TransformObservation(Walk(length=1000), lambda _: np.full(shape, 7, np.uint8), space)


def seen(env, actions, seed=0):
    observations = [env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)]
    assert all(observation in env.observation_space for observation in observations)
    return observations


def test_elapsed_time_of_a_vector_starts_again_with_each_episode():
    env = ElapsedTimeWrapper(gym.make("CartPole-v1", max_episode_steps=4))
    for _ in range(2):
        observations = np.array(seen(env, [0, 1, 0, 1]))
        assert observations[:, -1].tolist() == [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_array_equal(observations[:, :-1], seen(gym.make("CartPole-v1"), [0, 1, 0, 1]))


@pytest.mark.parametrize(("shape", "axis"), [((10, 12, 3), 2), ((1, 10, 12), 0)])
def test_elapsed_time_of_an_image_is_a_channel(shape, axis):
    for image, level in zip(seen(ElapsedTimeWrapper(pictured(shape), 3), [0] * 4), [0, 85, 170, 255, 255], strict=True):
        *own, clock = np.moveaxis(image, axis, 0)
        assert len(own) == shape[axis] and (np.array(own) == 7).all() and (clock == level).all()


def test_elapsed_time_of_a_dict_is_a_key():
    assert seen(ElapsedTimeWrapper(Camera(), max_steps=2), [None])[-1]["elapsed_time"] == [0.5]


def test_the_tv_leaves_the_task_as_it_is_and_follows_the_seed():
    plain = seen(gym.make("CartPole-v1"), [0, 1])
    first, again, other = (np.array(seen(NoisyTVWrapper(gym.make("CartPole-v1")), [0, 1], seed)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first[:, :4], plain)
    np.testing.assert_array_equal(first, again)
    assert len(np.unique([first[:, 4:], other[:, 4:]])) == 2 * 3 * 32


@pytest.mark.parametrize(
    ("name", "button", "actions"),
    [("MountainCar-v0", 2, [0, 2, 1, 2]), ("Pendulum-v1", 0, np.float32([[-1], [1], [0], [0.1]]))],
)
def test_an_action_switches_the_tv(name, button, actions):
    pictures = np.array(seen(NoisyTVWrapper(gym.make(name), action=button, size=3), actions))[:, -3:]
    assert np.diff(pictures, axis=0).any(1).tolist() == [False, True, False, True]


@pytest.mark.parametrize(("shape", "axis"), [((10, 12, 3), 1), ((3, 10, 12), 2)])
@pytest.mark.parametrize(("show", "count"), [("images", 4), ("noise", 51)])
def test_the_tv_stands_beside_an_image(shape, axis, show, count):
    images = np.array(seen(NoisyTVWrapper(pictured(shape), show, n_images=4), [0] * 50))
    own, tv = np.split(images, [12], axis + 1)
    assert (own == 7).all() and tv.shape[axis + 1] == 6
    assert len(np.unique(tv, axis=0)) == count


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env tests.toys:Walk -params env_wrapper:rl_zoo.wrappers.ElapsedTimeWrapper", "Give max_steps"),
        ("--env FrozenLake-v1 -params env_wrapper:rl_zoo.wrappers.NoisyTVWrapper", "needs Box observations"),
        ("-params env_wrapper:rl_zoo.wrappers.NoisyTVWrapper env_wrapper.NoisyTVWrapper.action:2", "at most 1"),
        ("-params env_wrapper:rl_zoo.wrappers.NoisyTVWrapper env_wrapper.NoisyTVWrapper.show:image", "mean 'images'"),
    ],
)
def test_refusals(zoo, flags, message):
    zoo.refuses(f"train {flags}", message)
