"""Plain SB3 scripts with one import changed."""

import copy
import inspect
import io
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, ConvertCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

import rl_zoo
from rl_zoo import sb3
from rl_zoo.algos.collection.chunks import Chunks
from rl_zoo.compiler.function import Function
from tests.toys import Masked, Mixed

SMALL = {"seed": 0, "device": "cpu", "policy_kwargs": {"net_arch": [8]}}
ON, OFF = {**SMALL, "n_steps": 16}, {**SMALL, "learning_starts": 20, "batch_size": 8}
PPO = {**ON, "batch_size": 16, "n_epochs": 2}
SCRIPTS = {
    "A2C": ("MlpPolicy", "CartPole-v1", ON),
    "PPO": ("MlpPolicy", "Pendulum-v1", PPO),
    "MaskablePPO": ("MlpPolicy", Masked, PPO),
    "RecurrentPPO": ("MlpLstmPolicy", "CartPole-v1", {**PPO, "policy_kwargs": {"lstm_hidden_size": 4}}),
    **dict.fromkeys(("DQN", "QRDQN"), ("MlpPolicy", "CartPole-v1", OFF)),
    **dict.fromkeys(("DDPG", "TD3", "SAC", "TQC", "CrossQ"), ("MlpPolicy", "Pendulum-v1", OFF)),
}


def stock_class(name):
    return getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)


def make(kind, name, **changes):
    policy, env, options = SCRIPTS[name]
    return kind(policy, changes.pop("env", env() if callable(env) else env), **copy.deepcopy(options | changes))


def saved(model):
    content = io.BytesIO()
    model.save(content)
    return content


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()


@pytest.mark.parametrize("name", sorted(set(sb3.__all__) - {"XQC"}))
def test_each_class_has_the_stock_signatures(name):
    ours, stock = getattr(sb3, name), stock_class(name)
    assert issubclass(ours, stock)
    for method in {"__init__", "learn", "predict", "save", "load"} & set(dir(stock)):
        found, expected = (list(inspect.signature(getattr(kind, method)).parameters) for kind in (ours, stock))
        assert found[: len(expected)] == expected


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_trains_compiled_and_its_zip_is_a_stock_one(name, capfd):
    model = make(getattr(sb3, name), name).learn(64)
    assert model._engine.setting.is_compiled
    assert "torch takes over" not in capfd.readouterr().err
    ours, theirs = (
        json.loads(zipfile.ZipFile(saved(part)).read("data"))
        for part in (model, make(stock_class(name), name).learn(64))
    )
    assert ours.keys() == theirs.keys()
    assert "rl_zoo" not in json.dumps(ours)
    observation = model.env.reset()
    for kind in (stock_class(name), getattr(sb3, name)):
        loaded = kind.load(saved(model), model.env)
        np.testing.assert_allclose(
            *(part.predict(observation, deterministic=True)[0] for part in (loaded, model)), atol=1e-5
        )
        assert not torch.equal(weights(loaded.learn(48, reset_num_timesteps=False)), weights(model))


@pytest.mark.parametrize("name", ["DQN", "TD3", "SAC"])
def test_an_off_policy_script_follows_stock_sb3(name):
    def script(kind):
        env = VecNormalize(make_vec_env(SCRIPTS[name][1], 2, env_kwargs={"max_episode_steps": 9}))
        policy = {"net_arch": [8], "optimizer_kwargs": {"eps": 1e-2}}
        noise = {} if name == "DQN" else {"action_noise": NormalActionNoise(np.zeros(1), np.ones(1))}
        model = make(kind, name, env=env, policy_kwargs=policy, **noise).learn(40)
        model.gamma, model.tau = 0.5, 0.3
        return model.learn(40, reset_num_timesteps=False)

    ours, stock = script(getattr(sb3, name)), script(stock_class(name))
    torch.testing.assert_close(weights(ours), weights(stock), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(ours.replay_buffer.observations, stock.replay_buffer.observations, atol=1e-3)
    assert [info["l"] for info in ours.ep_info_buffer] == [info["l"] for info in stock.ep_info_buffer]
    assert (ours.num_timesteps, ours._n_updates, ours._episode_num) == (80, stock._n_updates, stock._episode_num)


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_a_callback_changes_no_weight_though_the_env_shares_the_generators(name, monkeypatch):
    take, chunks = Chunks.take, []
    monkeypatch.setattr(Chunks, "take", lambda *arguments: chunks.append(0) or take(*arguments))
    plain = make(getattr(sb3, name), name, env=Mixed("single", continuous=True)).learn(64)
    assert chunks
    watched = make(getattr(sb3, name), name, env=Mixed("single", continuous=True)).learn(64, lambda *_: True)
    assert torch.equal(weights(plain), weights(watched))
    assert list(plain.ep_success_buffer) == list(watched.ep_success_buffer) != []


def test_ppo_learns_with_sb3s_own_evaluation(tmp_path):
    env = Monitor(gym.make("CartPole-v1"))
    callback = EvalCallback(env, eval_freq=4096, best_model_save_path=tmp_path, verbose=0)
    model = sb3.PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu").learn(8192, callback)
    assert evaluate_policy(model, env, 5)[0] > 100
    assert stable_baselines3.PPO.load(tmp_path / "best_model").num_timesteps in (4096, 8192)


def test_a_change_between_two_calls_of_learn_is_honoured(capfd):
    model, calls = make(sb3.PPO, "PPO").learn(32), []
    model.policy.value_net.register_forward_hook(lambda *_: calls.append(0))
    model.learn(32)
    assert len(calls) > 32
    assert "torch takes over at step 0, because test_sb3.py, line" in capfd.readouterr().err


def test_a_subclass_and_a_patch_keep_their_methods():
    class Counting(sb3.SAC):
        stored = 0

        def _store_transition(self, *arguments):
            self.stored += 1
            super()._store_transition(*arguments)

    model = make(Counting, "SAC").learn(40)
    assert (model.stored, model._engine.setting.is_compiled) == (40, True)
    model, calls = make(sb3.SAC, "SAC"), []
    model._on_step = lambda: calls.append(0)
    model.learn(40)
    assert len(calls) == 40


def test_an_env_may_read_the_step_and_play_the_model():
    class Curious(gym.Wrapper):
        def step(self, action):
            steps.append(model.num_timesteps)
            if len(steps) > 40:
                model.predict(np.zeros(3, np.float32))
            return super().step(action)

    steps, model = [], make(sb3.PPO, "PPO", env=Curious(gym.make("Pendulum-v1")))
    model.learn(64)
    assert steps == list(range(64))


@pytest.mark.parametrize("name", ["PPO", "RecurrentPPO", "DQN", "SAC"])
@pytest.mark.parametrize("callback", [None, lambda *_: True], ids=["chunks", "single steps"])
@pytest.mark.parametrize("what", ["a reward", "an observation"])
def test_a_nan_from_the_env_stops_the_script(name, callback, what):
    class Spoilt(gym.Wrapper):
        def step(self, action):
            actions.append(action)
            observation, reward, *rest = super().step(action)
            if len(actions) == 27:
                observation, reward = (observation, np.nan) if what == "a reward" else (observation * np.nan, reward)
            return observation, reward, *rest

    actions, model = [], make(getattr(sb3, name), name, env=Spoilt(gym.make(SCRIPTS[name][1])))
    with pytest.raises(rl_zoo.ZooError, match=f"gave {what} that is NaN"):
        model.learn(64, callback)
    assert len(actions) == 27
    assert weights(model).isfinite().all()


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_a_script_whose_weights_diverge_stops(name):
    with pytest.raises((rl_zoo.ZooError, ValueError), match=r"diverged|nan"):
        make(getattr(sb3, name), name, learning_rate=1e30).learn(200)


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_learning_a_step_at_a_time_records_nothing_again(name, monkeypatch):
    model = make(getattr(sb3, name), name).learn(32).learn(1, reset_num_timesteps=False)
    monkeypatch.setattr(Function, "_compile", None)
    monkeypatch.setattr(Chunks, "__init__", None)
    for _ in range(5):
        model.learn(1, reset_num_timesteps=False)
    assert model.num_timesteps > 37


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_sb3s_periodic_callbacks_are_called_only_when_they_are_due(name, tmp_path, monkeypatch):
    def script(folder, *others):
        model = make(getattr(sb3, name), name).learn(64, [CheckpointCallback(25, tmp_path / folder), *others])
        return {path.name: weights(type(model).load(path)).tolist() for path in (tmp_path / folder).iterdir()}

    single = script("single", ConvertCallback(lambda *_: True))
    calls = []
    monkeypatch.setattr(
        Chunks, "take", lambda chunks, *limits, take=Chunks.take: calls.append(take(chunks, *limits)) or calls[-1]
    )
    assert script("chunks") == single
    assert sum(calls) == 64 > 2 * len(calls)
    assert sorted(single) == ["rl_model_25_steps.zip", "rl_model_50_steps.zip"]


def test_a_callback_with_no_work_in_a_step_still_sees_a_rollouts_last():
    class AtEnd(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_end(self):
            seen.append(
                (self.n_calls, self.num_timesteps, self.locals["new_obs"].tolist(), self.locals["rewards"].tolist())
            )

    runs = []
    for others in ([], [ConvertCallback(lambda *_: True)]):
        seen = []
        model = make(sb3.PPO, "PPO").learn(48, [AtEnd(), *others])
        runs.append((seen, bool(model._engine.chunks)))
    assert runs[0] == (runs[1][0], True)
    assert not runs[1][1]
