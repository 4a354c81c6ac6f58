"""Playing a zip that is in no run folder."""

import copy
import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import rl_zoo
from tests import toys
from tests.experiment.test_agent import PUBLISHED, Trap, needs_published
from tests.experiment.test_other_peoples_runs import NETWORK, SMALL, peer_run, resolved
from tests.experiment.test_predict import HERE as PLANT
from tests.experiment.test_predict import Plant
from tests.helpers import QUICK, TOYS

PLAY = "evaluate agent.zip --env Pendulum-v1 --episodes 1 --seed 0"


def sb3_score(model, env):
    if (normalizer := model.get_vec_normalize_env()) is not None:
        normalizer.training = False
    env.seed(0)
    return pytest.approx(evaluate_policy(model, env, 1)[0], rel=1e-5)


@needs_published
@pytest.mark.parametrize(
    "run", ["ppo/Acrobot-v1_1", "ppo/Pendulum-v1_1", "sac/MountainCarContinuous-v0_1", "a2c/HopperBulletEnv-v0_1"]
)
def test_a_published_zip_scores_as_in_its_folder(zoo, run):
    (model,) = (PUBLISHED / run).glob("*.zip")
    shutil.copy(model, "agent.zip")
    statistics = [shutil.copy(path, ".") for path in (PUBLISHED / run).glob("*/vecnormalize.pkl")]
    alone = zoo(f"evaluate agent.zip --env {model.stem} --episodes 2 --json")
    assert alone.out == zoo(f"evaluate {model} --episodes 2 --json").out
    assert f"the {run[:3]} settings" in alone.err
    assert ("statistics in vecnormalize.pkl" in alone.err) == bool(statistics)
    assert "steps apart" not in alone.err
    if "Hopper" in run:
        assert "with TimeFeatureWrapper" in alone.err
        assert "TimeFeatureWrapper" in resolved(zoo, f"-i agent.zip --env {model.stem}")[0]["env_wrapper"][0]


def test_every_command_takes_one_and_runs_no_pickle(zoo):
    env = VecNormalize(make_vec_env("Pendulum-v1"), clip_obs=0.5)
    model = A2C("MlpPolicy", env, **copy.deepcopy(NETWORK)).learn(10)
    model.trap = env.trap = Trap()
    model.save("agent.zip")
    env.save("vec_normalize.pkl")
    assert rl_zoo.load("agent.zip", env="Pendulum-v1").evaluate(1, seed=0).mean_return == sb3_score(model, env)
    assert "Reward so far" in zoo("enjoy agent.zip --env Pendulum-v1 --no-render -n 2").out
    assert "videos/agent-a2c-Pendulum-v1" in zoo("record-video agent.zip --env Pendulum-v1 -n 2").out
    assert "Saved policy.onnx" in zoo("export agent.zip --env Pendulum-v1").out
    assert not Path("sprung").exists()
    zoo.refuses("enjoy agent.zip", "Add --env")
    zoo.refuses("enjoy agent.zip --env Acrobot-v1", "does not fit")
    zoo.refuses("enjoy agent.zip --env CartPole-v1", "(3,)", "(4,)", "-params env_wrapper")
    zoo.refuses(f"{PLAY} --algo sac", "trained with a2c")
    zoo.refuses(f"{PLAY} -params gamma:0.5", "no use for 'gamma'")
    zoo.refuses(f"{PLAY} -params frame_stack:2", "with frame_stack 2")
    zoo.refuses("record-video agent.zip --env Pendulum-v1 --montage", "is in none")
    Path("vec_normalize.pkl").unlink()
    zoo.refuses(PLAY, "vecnormalize.pkl is missing")


@pytest.mark.parametrize(
    "wrap", [lambda env: VecFrameStack(VecNormalize(env), 3), lambda env: VecNormalize(VecFrameStack(env, 3))]
)
def test_a_frame_stack_is_found_on_either_side_of_the_statistics(zoo, wrap):
    env = wrap(make_vec_env("Pendulum-v1"))
    model = PPO("MlpPolicy", env, **SMALL).learn(16)
    model.save("agent.zip")
    model.get_vec_normalize_env().save("agent_vecnormalize.pkl")
    assert zoo.json(PLAY)["mean_return"] == sb3_score(model, env)


def test_a_stack_of_dicts_is_found(zoo):
    PPO("MultiInputPolicy", VecFrameStack(make_vec_env(toys.Goals), 2), **copy.deepcopy(NETWORK)).save("agent.zip")
    assert "a stack of 2 frames" in zoo(f"evaluate agent.zip --env {TOYS}:Goals --episodes 1").err


@pytest.mark.parametrize("n_stack", [1, 4])
def test_an_atari_zip_sees_what_it_saw_in_training(zoo, n_stack):
    pytest.importorskip("ale_py")
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=0), n_stack)
    small = {"features_extractor_kwargs": {"features_dim": 4}}
    model = DQN("CnnPolicy", env, buffer_size=1, policy_kwargs=small)
    model.save("agent.zip")
    ours = rl_zoo.load("agent.zip", env="PongNoFrameskip-v4").make_env()
    model.env.seed(0)
    assert np.array_equal(ours.reset(), model.env.reset())
    assert np.array_equal(ours.step(np.array([2]))[0], model.env.step(np.array([2]))[0])


def test_an_off_policy_zip_gets_its_statistics_or_is_refused(zoo):
    env = VecNormalize(make_vec_env("Pendulum-v1"))
    model = SAC("MlpPolicy", env, buffer_size=50, seed=0, **copy.deepcopy(NETWORK)).learn(10)
    env.save("vecnormalize.pkl")
    model.learn(20, reset_num_timesteps=False).save("agent.zip")
    zoo.refuses(PLAY, "vecnormalize.pkl are not those", "agent_vecnormalize.pkl")
    shutil.copy("vecnormalize.pkl", "agent_vecnormalize.pkl")
    assert "saved 20 steps apart" in zoo(PLAY).err
    Path("agent_vecnormalize.pkl").unlink()
    env.save("vec_normalize.pkl")
    said = zoo(PLAY).err
    assert "in vec_normalize.pkl, and not those in vecnormalize.pkl" in said and "apart" not in said
    assert zoo.json(PLAY)["mean_return"] == sb3_score(model, env)
    for path in Path().glob("*.pkl"):
        path.unlink()
    for line in (PLAY, "export agent.zip --env Pendulum-v1", "train -i agent.zip --env Pendulum-v1"):
        zoo.refuses(line, "trained with VecNormalize", "agent_vecnormalize.pkl", "-params normalize:false")
    assert "normalised" not in zoo(f"{PLAY} -params normalize:false").err


@pytest.mark.parametrize("steps", [7, 200])
@pytest.mark.parametrize(
    ("algorithm", "name", "make"),
    [(SAC, "Pendulum-v1", "Pendulum-v1"), (DQN, "CartPole-v1", "CartPole-v1"), (SAC, f"{PLANT}:Plant", Plant)],
)
def test_the_sign_of_normalisation_is_found_only_where_it_is(zoo, algorithm, name, make, steps):
    """After 200 steps, Pendulum has just been reset."""
    for wrap, is_refused in [
        (VecNormalize, True),
        (lambda env: env, False),
        (partial(VecNormalize, norm_obs=False), False),
    ]:
        options = {"buffer_size": 9, "learning_starts": 999, "train_freq": 1, "policy_kwargs": {"net_arch": [2]}}
        algorithm("MlpPolicy", wrap(make_vec_env(make)), seed=0, **options).learn(steps).save("agent.zip")
        assert ("trained with VecNormalize" in zoo.attempt(f"enjoy agent.zip --env {name} -n 1").err) == is_refused


def test_rescaled_actions_are_found_and_a_wrapper_that_keeps_the_shape_is_given(zoo):
    bounds = {"min_action": np.float32(-1), "max_action": np.float32(1)}
    env = make_vec_env("Pendulum-v1", wrapper_class=gym.wrappers.RescaleAction, wrapper_kwargs=bounds)
    model = SAC("MlpPolicy", env, buffer_size=1, **copy.deepcopy(NETWORK))
    model.save("agent.zip")
    assert zoo.json(PLAY)["mean_return"] == sb3_score(model, env)
    model.action_space = gym.spaces.Box(-5, 5, (1,))
    model.save("wide.zip")
    zoo.refuses(PLAY.replace("agent", "wide"), "run from -5 to 5, and the env's from -2 to 2")
    zoo(f"{PLAY.replace('agent', 'wide')} -params rescale_actions:false")
    wrapper = "'env_wrapper:{gymnasium.wrappers.RescaleAction: {min_action: -1.0, max_action: 1.0}}'"
    assert zoo.json(f"{PLAY} -params {wrapper}")["mean_return"] == sb3_score(model, env)


def test_a_zip_of_ours_takes_its_normalisation_along(zoo):
    run = zoo.train(f"--env Pendulum-v1 --engine sb3 {QUICK} normalize.clip_obs:0.3 frame_stack:2")
    shutil.copy(run / "Pendulum-v1.zip", "agent.zip")
    assert zoo.json(PLAY) == zoo.json(f"evaluate {run} --episodes 1 --seed 0")
    zoo.refuses(f"evaluate {run} -params frame_stack:3", "has its own settings")


def test_classes_of_the_users_are_asked_for(zoo):
    PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"features_extractor_class": toys.Extractor}).save("agent.zip")
    zoo.refuses(PLAY, "tests.toys.Extractor", "--trust")
    zoo(f"{PLAY} --trust")
    zoo(f"{PLAY} -params policy_kwargs.features_extractor_class:{TOYS}:Extractor")
    PPO(type("Mine", (ActorCriticPolicy,), {"__module__": "__main__"}), "Pendulum-v1").save("agent.zip")
    zoo.refuses(PLAY, "-params policy:path/to/file.py:Class")
    zoo(f"{PLAY} -params policy:MlpPolicy")


def test_a_retired_version_is_named_with_the_nearest(zoo):
    run = peer_run("ppo", "Pendulum-v0", "policy: MlpPolicy")
    PPO("MlpPolicy", "Pendulum-v1").save(run / "Pendulum-v0.zip")
    assert "Using Pendulum-v1" in zoo(f"evaluate {run} --episodes 1").err
    zoo.refuses(f"evaluate {shutil.copy(run / 'Pendulum-v0.zip', '.')} --env Pendulum-v0", "--env Pendulum-v1")

    pytest.importorskip("mujoco")
    run = peer_run("ppo", "HalfCheetah-v3", "policy: MlpPolicy")
    PPO("MlpPolicy", "HalfCheetah-v5").save(run / "HalfCheetah-v3.zip")
    shutil.copy(run / "HalfCheetah-v3.zip", "agent.zip")
    for line in (f"enjoy {run}", f"train -i {run}", "export agent.zip --env HalfCheetah-v3"):
        zoo.refuses(line, "HalfCheetah-v3 is retired", "--env HalfCheetah-v4")
    zoo.refuses("enjoy --algo ppo --env HalfCheetah-v3", "--env HalfCheetah-v4", str(run))
    zoo(f"enjoy {run} --env HalfCheetah-v4 -n 2 --no-render")
