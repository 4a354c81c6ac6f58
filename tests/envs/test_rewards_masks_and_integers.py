"""Envs with integers in their spaces, faulty masks, running statistics, vector rewards and unbounded actions."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from stable_baselines3 import PPO

import rl_zoo
from rl_zoo.wrappers import ActionSubset, ContinuousActions
from tests.helpers import QUICK, QUICK_REPLAY, assert_resumes_exactly, record

HERE = "tests.envs.test_rewards_masks_and_integers"
ACTIONS = {
    "discrete": spaces.Discrete(3),
    "shifted": spaces.Discrete(3, start=-1),
    "multi": spaces.MultiDiscrete([2, 3]),
    "binary": spaces.MultiBinary(2),
    "count": spaces.Box(2, 9, (1,), np.int64),
    "counts": spaces.Box(-1, 1, (2, 2), np.int8),
    "vast": spaces.Box(0, 5000, (1,), np.int64),
    "unbounded": spaces.Box(0, np.inf, (1,)),
    "huge": spaces.Box(0, np.finfo(np.float32).max, (1,)),
}
CONTINUOUS = "env_wrapper:rl_zoo.wrappers.ContinuousActions"


class Counter(gym.Env):
    """Five steps that pay 2 each. It refuses an action outside its space."""

    def __init__(self, actions="discrete", dtype="int32"):
        self.observation_space, self.action_space = spaces.Box(0, 10, (3,), dtype), ACTIONS[actions]

    def observe(self):
        return self.np_random.integers(11, size=3).astype(self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype, repr(action)
        self.steps += 1
        return self.observe(), 2.0, self.steps == 5, False, {}


class Lenient(Counter):
    def __init__(self):
        super().__init__("count")

    def step(self, action):
        return super().step(action.astype(np.int64))


class BadMask(Counter):
    """It gives `mask` after `at` steps, and before that one which allows everything."""

    def __init__(self, mask, at, actions="discrete"):
        super().__init__(actions)
        self.mask, self.at = mask, at

    def action_masks(self):
        size = 4 if isinstance(self.action_space, spaces.MultiBinary) else spaces.flatdim(self.action_space)
        return self.mask if self.steps == self.at else np.ones(size, bool)


class MaskInInfo(gym.Wrapper):
    def reset(self, **kwargs):
        return self.env.reset(**kwargs)[0], {"action_mask": self.unwrapped.action_masks()}

    def step(self, action):
        return *self.env.step(action)[:4], {"action_mask": self.unwrapped.action_masks()}

    def has_wrapper_attr(self, name):
        return name != "action_masks" and super().has_wrapper_attr(name)


class Objectives(Counter):
    reward_space = spaces.Box(0, 10, (2,))

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.float32([1, 10]), *rest


class Weighted(gym.RewardWrapper):
    def __init__(self, env, weight: np.ndarray):
        super().__init__(env)
        self.weight = weight.reshape(env.unwrapped.reward_space.shape)

    def reward(self, reward):
        return reward @ self.weight


class Centred(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.mean, self.count = 0, 0


def scaled_observations(frozen=False):
    env = NormalizeObservation(Counter(dtype="float32"))
    env.update_running_mean = not frozen
    return env


def scaled_rewards():
    return NormalizeReward(Counter())


def vector(num_envs, **arguments):
    return gym.vector.SyncVectorEnv([lambda: BadMask(**arguments)] * num_envs, autoreset_mode="SameStep")


@pytest.mark.parametrize(("dtype", "actions"), [("int32", "count"), ("uint8", "counts")])
def test_an_export_takes_and_gives_the_envs_own_integers(zoo, dtype, actions):
    run = zoo.train(
        f"--env {HERE}:Counter --env-kwargs dtype:{dtype} actions:{actions} {QUICK} frame_stack:2 --eval-freq -1"
    )
    assert record(run)["spaces"]["actions"] == {"count": "Discrete(8)", "counts": "MultiDiscrete([3 3 3 3])"}[actions]
    zoo(f"export {run}")
    statistics = rl_zoo.load(run).make_env().obs_rms
    feed = {"observation": np.array([[0, 3, 10]], dtype), "frames": np.zeros((1, 6), np.float32)}
    (action,), (frames,) = onnxruntime.InferenceSession("policy.onnx").run(None, feed)
    np.testing.assert_allclose(frames[3:], ([0, 3, 10] - statistics.mean) / np.sqrt(statistics.var), atol=1e-5)
    assert ACTIONS[actions].contains(action) and action.dtype == ACTIONS[actions].dtype


def test_integer_actions_are_continuous_only_through_the_wrapper(zoo):
    line = f"--algo sac --env {HERE}:Counter {QUICK_REPLAY} policy_kwargs.net_arch:[8] --env-kwargs actions:"
    zoo.refuses(f"train {line}count", "Box of integers are discrete", "rl_zoo.wrappers.ContinuousActions")
    zoo.refuses(f"train {line}vast", "1,024 values", "rl_zoo.wrappers.ContinuousActions")
    assert record(zoo.train(f"{line}vast -params {CONTINUOUS}"))["evaluation"]["mean_return"] == 10
    rounding = ContinuousActions(Counter("count"), high=8)
    assert rounding.action_space == spaces.Box(2, 8, (1,))
    assert [rounding.action(np.float32([value])).tolist() for value in (7.98, 2.4)] == [[8], [2]]


def test_a_zip_of_plain_sb3_keeps_its_continuous_integers(zoo):
    PPO("MlpPolicy", Lenient(), n_steps=8, batch_size=8).save("plain.zip")
    assert zoo.json(f"evaluate plain.zip --env {HERE}:Lenient --episodes 1")["mean_return"] == 10
    tuned = zoo.train(f"-i plain.zip --env {HERE}:Lenient -n 8")
    assert record(tuned)["spaces"]["actions"] == "Box(1,)"


@pytest.mark.parametrize("flags", ["actions:unbounded", "actions:huge --algo sac"])
def test_actions_with_no_bound_are_refused_with_a_wrapper_that_bounds_them(zoo, flags):
    line = f"--env {HERE}:Counter -n 8 --eval-episodes 1 -params n_envs:1 n_steps:2 batch_size:2 --env-kwargs {flags}"
    message = zoo.refuses(f"train {line}", "Box(0.0, ", "lacks a bound").err
    Path("bounded.yml").write_text(message[message.index("env_wrapper") :])
    assert record(zoo.train(f"{line} -conf bounded.yml"))["evaluation"]["mean_return"] == 10


def test_a_subset_of_actions_counts_as_the_env_does():
    subset = ActionSubset(BadMask([1, 0, 0], at=0, actions="shifted"), [1, -1])
    subset.reset()
    assert ([subset.action(0), subset.action(1)], subset.action_masks().tolist()) == ([1, -1], [0, 1])


NOTHING = "mask:[0,0,0] at:3"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (NOTHING, ["BadMask (env 0) gave an action mask that allows nothing at step 6."]),
        (f"{NOTHING} --engine sb3", ["allows nothing at step 6."]),
        (f"{NOTHING} --n-workers 1", ["(env 0)", "allows nothing at step 6."]),
        (f"{NOTHING} -params env_wrapper:{HERE}.MaskInInfo", ["allows nothing at step 6."]),
        (f"{NOTHING} --algo ppo_lstm -params action_masks:true", ["allows nothing at step 6."]),
        (f"{NOTHING} --env {HERE}:vector", ["allows nothing at step 6."]),
        ("mask:[1,1,0,0,0] at:1 actions:multi", ["allows nothing for entry 1 of the action at step 2."]),
        ("mask:[1,1] at:0 actions:binary", ["mask of shape (2,) at step 0.", "length 4", "two for each"]),
        ("mask:[1,1] at:2", ["mask of shape (2,) at step 4.", "Discrete(3)"]),
        ("mask:[0,-1e9,0] at:1", ["the action mask [0.0, -1000000000.0, 0.0]", "True or 1"]),
    ],
)
def test_a_faulty_mask_stops_the_run(zoo, flags, words):
    zoo.refuses(f"train --algo maskable_ppo --env {HERE}:BadMask {QUICK} --env-kwargs {flags}", *words)


@pytest.mark.parametrize("flags", [f"--algo maskable_ppo {QUICK}", f"--algo dqn {QUICK_REPLAY}"])
def test_only_an_episodes_last_mask_may_allow_nothing(zoo, flags):
    line = f"--env {HERE}:BadMask {flags} --final-episodes 0 --env-kwargs mask:[0,0,0]"
    zoo.refuses(f"train {line} at:2", "allows nothing")
    assert record(zoo.train(f"{line} at:5"))["evaluation"]["mean_return"] == 10
    assert record(zoo.train(f"{line} at:4 max_episode_steps:4"))["evaluation"]["mean_return"] == 8


@pytest.mark.parametrize(
    ("arguments", "words"), [(NOTHING, "allows nothing at step 3"), ("mask:[1,1] at:0 actions:binary", "length 4")]
)
def test_check_finds_a_faulty_mask(zoo, arguments, words):
    result = zoo.attempt(f"check {HERE}:BadMask --env-kwargs {arguments}")
    assert result.code == 1 and "error (API)" in result.out and words in result.out


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("scaled_observations", "NormalizeObservation"),
        ("Counter -params env_wrapper:gymnasium.wrappers.NormalizeObservation", "NormalizeObservation"),
        (f"Counter -params env_wrapper:{HERE}.Centred", "Centred"),
        ("Counter -params vec_env_wrapper:stable_baselines3.common.vec_env.VecNormalize", "VecNormalize"),
    ],
)
def test_running_statistics_that_would_be_lost_are_refused(zoo, flags, name):
    zoo.refuses(f"train {QUICK} --env {HERE}:{flags}", f"{name} would not be saved", "normalize: true")


@pytest.mark.parametrize(
    ("flags", "score"),
    [
        ("scaled_observations --env-kwargs frozen:true", 10),
        ("scaled_rewards", 10),
        ("scaled_rewards --env-kwargs max_episode_steps:3", 6),
        (f"Objectives -params \"env_wrapper:{{'{HERE}.Weighted': {{'weight': [1, 0.5]}}}}\"", 30),
    ],
)
def test_the_logs_and_the_score_hold_the_true_return(zoo, flags, score):
    run = zoo.train(f"{QUICK} --final-episodes 0 --env {HERE}:{flags}")
    assert record(run)["evaluation"]["mean_return"] == score
    assert {float(row.split(",")[0]) for row in (run / "0.monitor.csv").read_text().splitlines()[2:]} == {score}


def test_a_run_whose_monitor_lies_between_wrappers_resumes_exactly(zoo):
    flags = f"--env {HERE}:scaled_rewards {QUICK} frame_stack:2 callback:tests.toys.Idle --resume-interval 0"
    assert_resumes_exactly(zoo, f"{flags} --final-episodes 0", crash_at=80, resume_from=64)


def test_a_vector_reward_that_nothing_weighs_is_refused(zoo):
    zoo.refuses(f"train {QUICK} --env {HERE}:Objectives", "a reward of shape (2,)", "LinearReward")
