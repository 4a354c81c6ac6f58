"""Callbacks and wrappers do the same in a run as they do in a plain SB3 script."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3 import DQN, PPO
from stable_baselines3.common import callbacks as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecCheckNan, VecEnvWrapper, VecMonitor, VecNormalize

import rl_zoo
from tests.toys import Masked, Walk

HERE = "tests.experiment.test_like_sb3"
SETTINGS = {
    PPO: {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    MaskablePPO: {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    DQN: {"learning_starts": 32, "batch_size": 8, "train_freq": 16},
}
NAMES = {PPO: "ppo", MaskablePPO: "maskable_ppo", DQN: "dqn"}
# What the callbacks saw. Walk takes no notice of actions, so the engines agree on all of it.
SEEN = []


class Levels(gym.RewardWrapper):
    level = 1

    def reward(self, reward):
        return reward * self.level


class Counted(Walk):
    """Its names are those that a wrapper of the harness might have."""

    episode, steps_taken, mask, cap, label = 0, 0, "own", 5, "mine"

    def replay(self):
        return "own"


class Reaches(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        result = self.venv.step_wait()
        SEEN.append((isinstance(self.venv, DummyVecEnv), self.venv.envs[0].level))
        return result


class Watcher(sb3.BaseCallback):
    def __init__(self, look):
        super().__init__()
        self.look = look

    def _on_step(self):
        SEEN.append(copy.deepcopy(self.look(self, self.training_env)))
        return True


def curriculum(self, env):
    env.set_attr("level", self.n_calls // 10)
    env.env_method("set_wrapper_attr", "length", 5 + self.n_calls // 20, indices=1)
    return env.get_attr("level"), env.get_attr("length"), env.get_original_reward(), self.locals["dones"]


def buffers(self, env):
    infos = [{key: value for key, value in info.items() if key != "episode"} for info in env.buf_infos]
    return env.buf_rews, env.buf_dones, infos, env.buf_obs[None], env.reset_infos


def stack(self, env):
    names = [env.get_attr(name) for name in ("episode", "mask", "cap", "label")]
    outermost = env.envs[0]
    monitor = outermost.env
    return names, env.env_method("replay"), type(outermost), type(monitor), monitor.get_episode_rewards()


def local_variables(self, env):
    return {name: self.locals[name] for name in ("new_obs", "rewards", "dones")}, self.num_timesteps


def evaluator(kind, env, **arguments):
    return kind(VecNormalize(make_vec_env(env, seed=1)), eval_freq=16, n_eval_episodes=2, verbose=0, **arguments)


def stops_at_threshold():
    return evaluator(sb3.EvalCallback, Walk, callback_on_new_best=sb3.StopTrainingOnRewardThreshold(5))


def stops_without_gain():
    return evaluator(sb3.EvalCallback, Walk, callback_after_eval=sb3.StopTrainingOnNoModelImprovement(1))


def checkpoints():
    return sb3.CheckpointCallback(24, "out", save_replay_buffer=True, save_vecnormalize=True)


CALLBACKS = {
    **{look.__name__: lambda look=look: Watcher(look) for look in (curriculum, buffers, stack, local_variables)},
    "eval": lambda: evaluator(sb3.EvalCallback, Walk, best_model_save_path="out", log_path="out"),
    "threshold": stops_at_threshold,
    "no gain": stops_without_gain,
    "episodes": lambda: sb3.StopTrainingOnMaxEpisodes(3),
    "checkpoints": checkpoints,
    "every n": lambda: sb3.EveryNTimesteps(20, Watcher(lambda self, env: env.obs_rms.mean)),
}


def effects(folder, monkeypatch, make_callback, train):
    folder.mkdir()
    monkeypatch.chdir(folder)
    SEEN.clear()
    callback = make_callback()
    train(callback)
    evaluations = getattr(callback, "evaluations_results", None), getattr(callback, "last_mean_reward", None)
    statistics = callback.eval_env.obs_rms.count if hasattr(callback, "eval_env") else None
    files = sorted(path.name for path in Path("out").glob("*"))
    return list(SEEN), callback.n_calls, callback.model.num_timesteps, evaluations, statistics, files


def assert_same_effects(tmp_path, monkeypatch, algorithm, make_callback, env=Counted, vec_wrapper=None):
    def stock(callback):
        envs = make_vec_env(env, 2, seed=0, wrapper_class=Levels)
        envs = VecNormalize(vec_wrapper(envs) if vec_wrapper else envs)
        algorithm("MlpPolicy", envs, seed=0, **SETTINGS[algorithm]).learn(128, callback)

    def ours(engine):
        settings = {**SETTINGS[algorithm], "n_envs": 2, "normalize": True, "env_wrapper": f"{HERE}.Levels"}
        settings |= {"vec_env_wrapper": f"{vec_wrapper.__module__}.{vec_wrapper.__name__}"} if vec_wrapper else {}
        options = {"n_timesteps": 128, "seed": 0, "engine": engine, "eval_freq": -1, "verbose": 0, "sb3_defaults": True}
        name = f"{env.__module__}:{env.__name__}"
        return lambda callback: rl_zoo.train(
            NAMES[algorithm], name, hyperparams=settings, callbacks=[callback], **options
        )

    expected = effects(tmp_path / "stock", monkeypatch, make_callback, stock)
    assert expected[1] > 0
    for engine in ("sb3", "compiled"):
        np.testing.assert_equal(effects(tmp_path / engine, monkeypatch, make_callback, ours(engine)), expected)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
@pytest.mark.parametrize("name", CALLBACKS)
def test_a_callback_has_the_same_effects(tmp_path, monkeypatch, algorithm, name):
    assert_same_effects(tmp_path, monkeypatch, algorithm, CALLBACKS[name])


def test_the_evaluation_callback_of_maskable_ppo_has_the_same_effects(tmp_path, monkeypatch):
    assert_same_effects(tmp_path, monkeypatch, MaskablePPO, lambda: evaluator(MaskableEvalCallback, Masked), Masked)


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
@pytest.mark.parametrize("wrapper", [Reaches, VecMonitor, VecCheckNan])
def test_a_vec_wrapper_has_the_same_effects(tmp_path, monkeypatch, wrapper):
    def look(self, env):
        return [info["episode"]["r"] for info in self.locals["infos"] if "episode" in info], env.env_is_wrapped(Monitor)

    assert_same_effects(tmp_path, monkeypatch, PPO, lambda: Watcher(look), vec_wrapper=wrapper)
