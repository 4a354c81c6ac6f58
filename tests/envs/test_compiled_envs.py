"""Compiled envs: the classic tasks against Gymnasium's, and those that users write."""

import copy
import pickle
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv, PendulumEnv
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import PPO

from rl_zoo.envs.compiled.classic import TWINS
from rl_zoo.envs.runners.compiled import TESTED_VERSIONS
from rl_zoo.report.run_logs import training_episodes
from rl_zoo.runs.run_dir import RunDir
from tests.envs import compiled_toys
from tests.envs.compiled_toys import Boat
from tests.helpers import QUICK, ROOT, TOYS, assert_resumes_exactly, record
from tests.resume_cases import fingerprint

OWN = ROOT / "tests" / "envs" / "compiled_toys.py"
# The arguments of each task, and bounds on its state that reach past all its walls and limits.
TASKS = [
    ("CartPole-v1", {}, [2.5, 3, 0.25, 3]),
    ("CartPole-v1", {"sutton_barto_reward": True}, [2.5, 3, 0.25, 3]),
    ("Pendulum-v1", {}, [20, 8]),
    ("Pendulum-v1", {"g": 3.7}, [20, 8]),
    ("Acrobot-v1", {}, [np.pi, np.pi, 4 * np.pi, 9 * np.pi]),
    ("MountainCar-v0", {}, [1.2, 0.07]),
    ("MountainCar-v0", {"goal_velocity": 0.03}, [1.2, 0.07]),
    ("MountainCarContinuous-v0", {}, [1.2, 0.07]),
]
EACH_TASK = pytest.mark.parametrize(("name", "arguments", "bounds"), TASKS)


def both(name, arguments):
    stock = gym.make(name, **arguments).unwrapped
    return stock, TWINS[type(stock)](**arguments)


def test_this_gymnasium_counts_as_tested():
    assert gym.__version__.startswith(TESTED_VERSIONS)


@EACH_TASK
def test_equal_states_and_actions_give_equal_steps(name, arguments, bounds):
    (stock, twin), rng, ends = both(name, arguments), np.random.default_rng(0), set()
    stock.action_space.seed(0)
    dtype, rounding = (np.float32, 2e-7) if "Continuous" in name else (np.float64, 1e-9)
    for _ in range(2000):
        state, action = rng.uniform(-1, 1, len(bounds)) * bounds, stock.action_space.sample()
        if isinstance(action, np.ndarray):
            action *= 1.5
        stock.reset()
        stock.state = state.astype(dtype)
        twin.state = stock.state.astype(float)
        expected, found = stock.step(action), twin.step(action)
        np.testing.assert_allclose(twin.state, np.array(stock.state, float), rtol=1e-9, atol=rounding)
        np.testing.assert_allclose(found[0], expected[0], atol=1e-6)
        assert found[0].dtype == expected[0].dtype
        assert (found[1], *found[2:]) == (pytest.approx(expected[1], abs=1e-9), *expected[2:])
        ends.add(found[2])
    assert ends == ({False} if "Pendulum" in name else {False, True})


@EACH_TASK
def test_a_seed_gives_gymnasiums_own_start_states(name, arguments, bounds):
    stock, twin = both(name, arguments)
    for seed in (7, *[None] * 300):
        np.testing.assert_allclose(twin.reset(seed=seed)[0], stock.reset(seed=seed)[0], atol=1e-7)
        np.testing.assert_allclose(twin.state, stock.state, atol=1e-15)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0"])
def test_whole_episodes_do_not_drift(name):
    stock, twin = both(name, {})
    stock.action_space.seed(0)
    for seed in range(20):
        observation = stock.reset(seed=seed)[0]
        twin.reset(seed=seed)
        for _ in range(200):
            # Pushing the way that it moves takes a car to its wall, its top speed and its goal.
            action = np.sign(observation[1:]) if "Continuous" in name and seed % 2 else stock.action_space.sample()
            observation, _, terminated, _, _ = stock.step(action)
            assert np.array_equal(twin.step(action)[0], observation)
            if terminated:
                break


def test_a_twin_is_drawn_as_gymnasium_draws_it():
    stock, twin = both("CartPole-v1", {"render_mode": "rgb_array"})
    for env in (stock, twin):
        env.reset(seed=0)
        env.step(1)
    assert np.array_equal(twin.render(), stock.render())


def test_a_compiled_env_is_an_ordinary_env():
    env = Boat()
    check_env(env, skip_render_check=True)
    assert PPO("MlpPolicy", gym.wrappers.FlattenObservation(env), n_steps=64).learn(64).ep_info_buffer
    action = np.float32([1, 1])
    twins = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert len({twin.step(action)[0].tobytes() for twin in twins}) == 1


@settings(max_examples=20)
@given(st.integers(0, 1000), st.floats(0.5, 2))
def test_compiled_methods_do_what_they_do_in_python(seed, gain):
    env, state, observation = Boat(), np.zeros(3), np.zeros((2, 2))
    env.reset(seed=seed)
    rng = np.random.default_rng(seed)
    env.start(state, rng)
    for action in np.random.default_rng(0).random((12, 2), np.float32):
        env.gain *= gain
        env.currents[0, 1] += 1
        expected = env.transition(state, action, rng)
        env.observe(state, observation)
        found = env.step(action)
        assert np.array_equal(found[0], observation)
        assert found[1:4] == expected


def test_a_changed_global_variable_is_compiled_anew(monkeypatch):
    def speed():
        env = Boat()
        env.reset(seed=0)
        return [env.step(np.float32([1, 1]))[0][0, 1] for _ in range(2)][-1]

    before = speed()
    monkeypatch.setattr(compiled_toys, "DRAG", 0.0)
    assert speed() < before


def test_a_global_that_changes_reaches_an_env_that_is_already_running(monkeypatch):
    running, action = Boat(), np.float32([1, 1])
    running.reset(seed=0)
    running.step(action)
    monkeypatch.setattr(compiled_toys, "DRAG", 0.0)
    state, expected = running.state.copy(), np.zeros(running.observation_space.shape, np.float32)
    running.transition(state, action, copy.deepcopy(running.np_random))
    running.observe(state, expected)
    np.testing.assert_allclose(running.step(action)[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ReadsAList", ["ReadsAList.start", "self.prices is a list", "numpy arrays", "state[0] = self.prices[1]"]),
        ("CallsAMethod", ["self.close is a method", "call functions"]),
        ("UsesItsOwnState", ["Use the argument `state`"]),
        ("SetsAnAttribute", ["can't change the env's attributes", "self.gain = 2.0"]),
        ("WritesToATable", ["can't change the env's attributes"]),
        ("UsesNumpysGenerator", ["global random generator", "`rng`"]),
        ("UsesPythonsGenerator", ["global random generator"]),
        ("ReturnsItsObservation", ["observe returns a value", "write into `observation`"]),
        ("ForgetsAnEntry", ["observation[1, 0] unset"]),
        ("ReturnsTwoValues", ["these values: reward, terminated, truncated"]),
        ("TakesNoGenerator", ["def transition(self, state, action, rng)"]),
        ("UsesAFile", ["UsesAFile.start can't be compiled", "'open'", "compiled_toys.py, line"]),
        ("HasNoSize", ["needs `state_size`"]),
        ("DividesByZero", ["DividesByZero.transition raised ZeroDivisionError", ", 8.0] and the action"]),
        ("BlowsUp", ["BlowsUp (env 0) gave a reward that is NaN or infinite at step 18"]),
    ],
)
def test_a_mistake_gets_a_few_lines(zoo, name, words):
    message = zoo.refuses(f"train --env {OWN}:{name} {QUICK}", *words).err.partition("error:")[2]
    assert message.count("\n") <= 3


def test_an_error_while_stepping_has_the_users_own_line(zoo):
    with pytest.raises(IndexError) as raised:
        zoo(f"train --env {OWN}:OverrunsItsTable {QUICK}")
    assert "self.currents[int(state[2]) // 3, 0]" in str(raised.traceback[-1].statement)


@pytest.mark.parametrize("flags", [f"{OWN}:Boat -params normalize:true", f"{OWN}:Gears", "CartPole-v1"])
def test_steps_within_the_kernel_equal_those_from_python(zoo, flags):
    inside, outside = (zoo.train(f"--env {flags} {QUICK} --compiled-env {switch}") for switch in ("true", "false"))
    assert [record(run)["setup"]["env_engine"] for run in (inside, outside)] == ["compiled", "python"]
    assert fingerprint(inside) == fingerprint(outside)


def test_a_step_of_the_users_own_is_never_bypassed(zoo):
    run = zoo.train(f"--env {OWN}:Talkative {QUICK}")
    assert record(run)["setup"]["env_engine"] == "python"
    assert training_episodes(RunDir(run))["train/return"].values.min() > 100


@pytest.mark.parametrize(
    "algo", ["ppo -params n_steps:16 batch_size:16", "sac -params learning_starts:20 batch_size:8"]
)
def test_a_users_compiled_env_resumes_exactly(zoo, algo):
    flags = f"--algo {algo} --env {OWN}:Boat -n 128 --seed 0 --save-freq 48 --eval-freq 40"
    whole, _ = assert_resumes_exactly(zoo, flags, crash_at=70, resume_from=48)
    assert record(whole)["setup"]["env_engine"] == "compiled"


def engine_of_env(zoo, flags):
    said = zoo(f"train --dry-run {flags}").err
    return "compiled" if "is compiled in place of Gymnasium's" in said else "python"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--env CartPole-v1", "compiled"),
        ("--env Pendulum-v1 --algo sac --env-kwargs g:3 max_episode_steps:7", "compiled"),
        ("--env MountainCar-v0 --algo dqn", "compiled"),
        ("--env CartPole-v1 --compiled-env false", "python"),
        ("--env CartPole-v1 --engine sb3", "python"),
        ("--env CartPoleNoVel-v1", "python"),
        ("--env CartPole-v1 -params env_wrapper:gymnasium.wrappers.FlattenObservation", "python"),
        ("--env CartPole-v1 -params vec_env_wrapper:stable_baselines3.common.vec_env.VecCheckNan", "python"),
        (f"--env CartPole-v1 -params callback:{TOYS}:Idle", "python"),
        (f"--env {TOYS}:HeavyPole", "python"),
    ],
)
def test_a_twin_stands_in_only_for_the_very_same_env(zoo, flags, expected):
    assert engine_of_env(zoo, flags) == expected


@pytest.mark.parametrize(
    ("env", "owner", "name", "value"),
    [
        ("Acrobot-v1", AcrobotEnv, "book_or_nips", "nips"),
        ("Acrobot-v1", AcrobotEnv, "torque_noise_max", 0.1),
        ("Pendulum-v1", PendulumEnv, "_get_obs", lambda self: np.zeros(3, np.float32)),
        ("Pendulum-v1", gym.wrappers.TimeLimit, "step", lambda self, action: self.env.step(action)),
        ("Pendulum-v1", gym, "__version__", "1.5.0"),
    ],
)
def test_a_patched_or_untested_gymnasium_keeps_its_own_env(zoo, monkeypatch, env, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert engine_of_env(zoo, f"--env {env}") == "python"


def test_evaluation_steps_gymnasiums_own_env(zoo):
    steps, step = [], PendulumEnv.step.__code__

    def count(frame, event, argument):
        steps.extend([1] if event == "call" and frame.f_code is step else [])

    sys.setprofile(count)
    try:
        zoo.train(f"--env Pendulum-v1 --final-episodes 0 {QUICK}")
    finally:
        sys.setprofile(None)
    assert len(steps) == 2 * 200


def test_turning_it_off_in_a_resume_is_not_exact(zoo):
    run = zoo.train(f"--env Acrobot-v1 {QUICK}")
    assert "env_engine was compiled and is now python" in zoo(f"train --resume {run} -n 160 --compiled-env no").err


def test_the_example_learns(zoo):
    examples = ROOT / "examples"
    flags = f"--env {examples}/inventory.py:Inventory -conf {examples}/inventory.yml -n 200k --seed 0"
    # The best base-stock policy costs 5.25 a period.
    assert record(zoo.train(flags))["evaluation"]["mean_return"] > -6 * 200
