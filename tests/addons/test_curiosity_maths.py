"""The parts of the curiosity add-ons, each against a plain reference."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, log_softmax
from stable_baselines3 import A2C
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

from rl_zoo.addons.advantages import NormalizeAdvantages
from rl_zoo.addons.curiosity.encoders import Standardizer
from rl_zoo.addons.curiosity.episodic import EpisodicCuriosity, Memories, draw_pairs
from rl_zoo.addons.curiosity.icm import Icm, IcmNetwork
from rl_zoo.addons.curiosity.rnd import Rnd
from rl_zoo.addons.curiosity.rollouts import RolloutReader, Transitions, add_rewards
from rl_zoo.config.run_config import RunConfig
from rl_zoo.experiment.agent import make_addons
from tests.toys import Walk

SEEDS = st.integers(0, 2**32 - 1)
PLANE = spaces.Box(-9, 9, (2,))


def started(addon, n_envs=1):
    """The add-on, joined to a model whose observations have two entries and which has three actions."""
    (other,) = make_addons(RunConfig(seed=0, hyperparams={"addons": ["rnd"]}), None)
    addon.context = other.context
    addon.context.addons[:] = [addon]
    addon.context.model = A2C("MlpPolicy", make_vec_env(Walk, n_envs, env_kwargs={"size": 2}), device="cpu")
    addon.context.model.set_logger(Logger(None, []))
    addon.start()
    return addon


def transitions(before, actions, after):
    before, actions, after = (torch.tensor(np.float32(part)) for part in (before, actions, after))
    return Transitions([before], actions, [after])


@given(SEEDS, st.integers(1, 9), st.integers(1, 3))
@settings(max_examples=25)
def test_adding_rewards_equals_sb3s_advantages_of_the_sum(seed, n_steps, n_envs):
    generator = np.random.default_rng(seed)
    rewards, extra, values = generator.normal(size=(3, n_steps, n_envs))
    starts, last = generator.random((n_steps + 1, n_envs)) < 0.3, torch.ones(n_envs)

    def finished(rewards):
        buffer = RolloutBuffer(n_steps, PLANE, PLANE, "cpu", gae_lambda=0.8, gamma=0.9, n_envs=n_envs)
        buffer.rewards[:], buffer.values[:], buffer.episode_starts[:] = rewards, values, starts[:-1]
        buffer.compute_returns_and_advantage(last, starts[-1])
        return buffer

    ours, theirs = finished(rewards), finished(rewards + extra)
    add_rewards(ours, extra)
    for name in ("rewards", "advantages", "returns"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5)


def test_a_rollout_is_read_as_the_steps_that_the_env_took():
    taken, read = [], []

    class Witness(gym.Wrapper):
        def reset(self, **kwargs):
            self.last, info = self.env.reset(**kwargs)
            return self.last, info

        def step(self, action):
            result = self.env.step(action)
            taken.append([*self.last, action[0] / 2, *result[0]])
            self.last = result[0]
            return result

    def reward(found, _):
        read.append(torch.cat([*found.observations, found.actions, *found.next_observations], 1))
        return np.zeros(len(found.actions))

    env = make_vec_env(lambda: Witness(gym.make("Pendulum-v1", max_episode_steps=4)), 2, seed=0)
    model = A2C("MlpPolicy", env, n_steps=6, seed=0, device="cpu", policy_kwargs={"log_std_init": 1})
    model.learn(24, RolloutReader(reward, lambda _: None))
    np.testing.assert_allclose(torch.cat(read), taken, atol=1e-6)


def test_running_statistics_equal_those_of_all_the_data():
    data = torch.randn(50, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([0.01, 3]) + 2
    standardizer = Standardizer(PLANE)
    for batch in data.split([1, 30, 19]):
        standardizer.update(batch)
    np.testing.assert_allclose(standardizer(data), (data - data.mean(0)) / data.std(0, correction=0), atol=1e-3)


@pytest.mark.parametrize(
    ("space", "sizes"),
    [(spaces.Discrete(3), [3]), (spaces.MultiDiscrete([2, 4]), [2, 4]), (spaces.MultiBinary(2), [2, 2]), (PLANE, [])],
)
def test_icm_follows_the_papers_equations(space, sizes):
    space.seed(0)
    generator, network = np.random.default_rng(0), IcmNetwork(PLANE, space, 8, 4, (0.7, 0.3))
    actions = np.array([space.sample() for _ in range(5)]).reshape(5, -1)
    batch = transitions(generator.normal(size=(5, 2)), actions, generator.normal(size=(5, 2)))

    def apply(layers, *inputs):
        return layers(torch.tensor(np.float32(np.hstack(inputs)))).detach().numpy()

    before, after = (apply(network.encoder.head, part) for part in (*batch.observations, *batch.next_observations))
    guess = apply(network.inverse_model, before, after)
    if sizes:
        actions = np.hstack([np.eye(size)[actions[:, index]] for index, size in enumerate(sizes)])
        inverse = -np.hstack([log_softmax(part, 1) for part in np.split(guess, np.cumsum(sizes)[:-1], 1)]) * actions
    else:
        inverse = (guess - actions) ** 2 / 2
    expected = np.linalg.norm(apply(network.forward_model, before, actions) - after, axis=1) ** 2 / 2
    errors, (loss, _) = network(batch)
    np.testing.assert_allclose(errors.detach(), expected, rtol=1e-4)
    assert loss.item() == pytest.approx(0.7 * inverse.sum(1).mean() + 0.3 * expected.mean(), rel=1e-4)


@pytest.mark.parametrize("kind", [Icm, Rnd])
def test_the_familiar_pays_less_than_the_new(kind):
    addon, generator = started(kind(batch_size=32, hidden=32)), np.random.default_rng(0)

    def walk(centre):
        before, actions = generator.uniform(-1, 1, (64, 2)) + centre, generator.integers(3, size=(64, 1))
        return addon.observe(transitions(before, actions, before + (actions - 1)), None).mean()

    familiar = [walk(0) for _ in range(100)][-1]
    assert walk([4, -4]) > 5 * familiar


def test_a_normalised_bonus_has_the_scale_as_its_root_mean_square():
    addon, generator = started(Rnd(scale=0.25)), np.random.default_rng(0)
    reward = addon._reward(transitions(*generator.normal(size=(3, 40, 2))), None)
    assert np.sqrt(np.mean(reward**2)) == pytest.approx(0.25)


@given(SEEDS, st.integers(1, 3), st.sampled_from([0, 0.1, 0.6]))
@settings(max_examples=30)
def test_pairs_are_near_and_far(seed, n_envs, rate):
    generator = np.random.default_rng(seed)
    starts = generator.random((13, n_envs)) < rate
    step, episode = np.arange(starts.size) // n_envs, (starts.cumsum(0) * n_envs + np.arange(n_envs)).ravel()
    for row, (near, far) in enumerate(zip(*draw_pairs(starts, 2, 6, generator), strict=True)):
        distances = abs(step[episode == episode[row]] - step[row])
        assert episode[near] == episode[row]
        assert abs(step[near] - step[row]) in ((1, 2) if len(distances) > 1 else (0,))
        assert (episode[far] == episode[row]) == (distances.max() >= 6)
        assert episode[far] != episode[row] or abs(step[far] - step[row]) >= 6


@given(SEEDS, st.sampled_from([0, 50, 90, 100]))
@settings(max_examples=20)
def test_similarity_is_numpys_percentile(seed, percentile):
    generator, memories = np.random.default_rng(seed), Memories(3, 8, 2)
    for step in range(12):
        memories.add(generator.normal(size=(3, 2)), generator.random(3) < (1, 0.4, step == 0 or 0.1), generator)
    memories.sizes = memories.sizes.clip(1)
    query = generator.normal(size=(3, 2))
    expected = [
        np.percentile([expit(2 - np.sum((entry - point) ** 2)) for entry in entries[:size]], percentile)
        for entries, size, point in zip(memories.entries, memories.sizes, query, strict=True)
    ]
    np.testing.assert_allclose(memories.similarity(query, 2, percentile), expected, atol=1e-6)


def test_a_full_memory_replaces_entries_at_random():
    generator, memories = np.random.default_rng(0), Memories(1, 200, 1)
    for number in range(400):
        memories.add(np.array([[number]]), np.array([True]), generator)
    # Each old entry survives 200 draws with a chance of 1/e. A queue would keep none.
    assert memories.sizes[0] == 200
    assert 50 < (memories.entries < 200).sum() < 100


def test_episodic_curiosity_pays_for_new_ground_and_not_for_noise():
    addon, generator = started(EpisodicCuriosity(train_freq=512, batch_size=64, hidden=32)), np.random.default_rng(0)

    def episode(positions):
        seen = np.column_stack([positions, generator.normal(size=len(positions))])
        starts = (np.arange(len(positions) - 1) == 0)[:, None]
        return addon.observe(transitions(seen[:-1], np.zeros(len(starts)), seen[1:]), starts)

    assert not episode(np.arange(65)).any()
    for _ in range(63):
        episode(np.arange(65)[:: generator.choice([1, -1])])
    addon.train = False
    # Twice, as the memory of one episode must not count against the next.
    for _ in range(2):
        there_and_back = episode([0, 30, 60, 30, 0])
        assert (there_and_back[:2] > 0.3).all() and (there_and_back[2:] < 0).all()
    assert (episode(np.full(20, 30)) < 0).all()


def test_advantages_are_scaled_by_their_recent_statistics_and_clipped():
    (callback,) = NormalizeAdvantages(momentum=0.5, clip=1.5).callbacks()
    rollouts = np.random.default_rng(0).normal(3, 2, (4, 5, 2)).astype(np.float32)
    for rollout in rollouts:
        buffer = SimpleNamespace(advantages=rollout.copy(), buffer_size=5, n_envs=2)
        callback.model = SimpleNamespace(rollout_buffer=buffer, logger=Logger(None, []))
        callback.on_rollout_end()
    weights = np.repeat([1, 2, 4, 8], 10)
    mean, variance = np.average(rollouts.ravel(), weights=weights), np.cov(rollouts.ravel(), fweights=weights, ddof=0)
    expected = (rollouts[-1] - mean) / np.sqrt(variance)
    assert abs(expected).max() > 1.5
    np.testing.assert_allclose(buffer.advantages, expected.clip(-1.5, 1.5), atol=1e-5)
