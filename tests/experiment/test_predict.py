"""Acting from Python, in the env's own units."""

import contextlib
import itertools
import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnvWrapper

import rl_zoo
from tests.helpers import QUICK, QUICK_REPLAY, TOYS

HERE = __file__
BRIEF = "--engine sb3 --eval-freq -1 --final-episodes 0 -n 32"


class Plant(gym.Env):
    """Readings in the thousands, nested spaces that don't count from 0, and a reward that shows each action."""

    def __init__(self, nested=False, whole=False):
        self.nested, power = nested, spaces.Box(10, 50, (1,), np.int64) if whole else spaces.Box(1000, 5000, (1,))
        self.observation_space, self.action_space = spaces.Box(0, 1e4, (2,), np.float64), power
        if nested:
            mode = spaces.Discrete(3, start=5)
            self.observation_space = spaces.Dict(b=spaces.Tuple([mode, self.observation_space]), a=mode)
            self.action_space = spaces.Dict(power=power, mode=mode)

    def observe(self):
        level = self.np_random.uniform(3000, 4000, 2)
        return {"a": 5 + self.steps % 3, "b": (7, level)} if self.nested else level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        reward = action["power"][0] + action["mode"] if self.nested else action[0]
        return self.observe(), float(reward), self.steps == 6, False, {}


class Halved(VecEnvWrapper):
    """Halves the observations, and moves the actions halfway to 1000."""

    def reset(self):
        return self.venv.reset() / 2

    def step_async(self, actions):
        self.venv.step_async((actions + 1000) / 2)

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return observations / 2, *rest


class SeesReward(Halved):
    def step_wait(self):
        observations, rewards, *rest = self.venv.step_wait()
        return observations + rewards[:, None], rewards, *rest


PLANT, SCALED = f"--env {HERE}:Plant", "normalize:true rescale_actions:true"
CASES = {
    "stacked": (f"{PLANT} {QUICK} {SCALED} frame_stack:3", Plant),
    "replay": (f"--algo sac {PLANT} {QUICK_REPLAY} {SCALED} frame_stack:2", Plant),
    "memory": (f"--algo ppo_lstm {PLANT} {QUICK} {SCALED} policy_kwargs.lstm_hidden_size:4", Plant),
    "nested": (f"{PLANT} --env-kwargs nested:true {QUICK} {SCALED}", lambda: Plant(nested=True)),
    "whole numbers": (f"{PLANT} --env-kwargs whole:true {QUICK} normalize:true", lambda: Plant(whole=True)),
    "vec wrapper": (f"{PLANT} {QUICK} normalize:true rescale_actions:false vec_env_wrapper:{HERE}:Halved", Plant),
    "wrapper": (f"{PLANT} {QUICK} {SCALED} env_wrapper:rl_zoo.wrappers.TimeFeatureWrapper", None),
}


def episode(agent, env, seed):
    (observation, _), rewards, is_over = env.reset(seed=seed), [], False
    agent.reset()
    while not is_over:
        observation, reward, is_over, *_ = env.step(agent.predict(observation))
        rewards.append(reward)
    return rewards


@pytest.mark.parametrize("case", CASES)
def test_a_plain_loop_gets_the_actions_of_evaluation(zoo, case):
    flags, make = CASES[case]
    agent = rl_zoo.load(zoo.train(f"{flags} {BRIEF}"))
    env = make() if make else agent.make_gym_env()
    for seed in (3, 4):
        with contextlib.closing(agent.make_env(seed=seed)) as inner:
            expected = [step.rewards[0] for step in itertools.islice(agent.play(inner, seed), 6)]
        assert episode(agent, env, seed) == pytest.approx(expected, rel=2e-7)
        assert case == "vec wrapper" or len(set(expected)) > 1


def test_pictures_and_masks(zoo):
    agent = rl_zoo.load(zoo.train(f"--env {TOYS}:Camera {QUICK} {BRIEF}"))
    observation = agent.make_gym_env().reset(seed=0)[0]
    assert observation["image"].shape == (36, 40, 3) and 1 <= agent.predict(observation)[1] <= 3
    with pytest.raises(rl_zoo.ZooError, match="without action masks"):
        agent.predict(observation, action_mask=[True])

    agent = rl_zoo.load(zoo.train(f"--algo maskable_ppo --env {TOYS}:Masked {QUICK} {BRIEF}"))
    assert [agent.predict(np.zeros(3), action_mask=mask) for mask in np.eye(3)] == [0, 1, 2]
    for mask, words in [(None, "action_mask=mask"), ([1, 0], "3 entries"), ([0, 0, 0], "must allow")]:
        with pytest.raises(rl_zoo.ZooError, match=words):
            agent.predict(np.zeros(3), action_mask=mask)
    for observation, words in [
        (np.zeros((2, 3)), "one observation"),
        ([0, np.nan, 0], "NaN"),
        ((np.zeros(3), {}), "no"),
    ]:
        with pytest.raises(rl_zoo.ZooError, match=words):
            agent.predict(observation, action_mask=[1, 1, 1])


def test_a_vec_wrapper_that_needs_the_reward_is_refused(zoo):
    flags = f"{PLANT} {QUICK} rescale_actions:false vec_env_wrapper:{HERE}:SeesReward {BRIEF}"
    with pytest.raises(rl_zoo.ZooError, match="reads the reward"):
        episode(rl_zoo.load(zoo.train(flags)), Plant(), 0)


def test_printed_steps_are_in_the_envs_units(zoo):
    run = zoo.train(f"{CASES['stacked'][0]} {BRIEF}")
    pattern = r"action \[(.*)\], reward (.*), value (.*)"
    steps = np.array(re.findall(pattern, zoo(f"enjoy {run} --no-render --print-steps -n 6").out), float)
    assert steps[:, 0] == pytest.approx(episode(rl_zoo.load(run), Plant(), 0), abs=1e-3)
    scaled = np.array(re.findall(pattern, zoo(f"enjoy {run} --no-render --print-steps -n 6 --norm-reward").out), float)
    # Values are divided by the same number as rewards.
    assert steps[:, 2] / scaled[:, 2] == pytest.approx(steps[:, 1] / scaled[:, 1], rel=1e-2)
    assert (steps[:, 1] / scaled[:, 1]).min() > 100

    run = zoo.train(f"{CASES['nested'][0]} {BRIEF}")
    assert re.search(r"mode: [567]\b", zoo(f"enjoy {run} --no-render --print-steps -n 1").out)
