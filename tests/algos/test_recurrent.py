"""Recurrent PPO on the compiled engine against sb3-contrib's, and its masks."""

import copy

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv

import rl_zoo
from rl_zoo import sb3 as ours
from rl_zoo.compiler.function import Function
from tests.algos.engines import assert_compiled, model_class
from tests.algos.networks import Mixed
from tests.algos.test_on_policy import Spy, collect
from tests.helpers import QUICK, record
from tests.toys import OBSERVATION_SPACES, Noise

MEMORIES = ("hidden_states_pi", "cell_states_pi", "hidden_states_vf", "cell_states_vf")


@st.composite
def setups(draw):
    def pick(*values):
        return draw(st.sampled_from(values))

    actions = pick(spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 2, (2,)))
    policy = {
        "net_arch": pick([], [7]),
        "lstm_hidden_size": pick(1, 5, 40),
        "n_lstm_layers": pick(1, 2),
        "ortho_init": False,
        "optimizer_kwargs": {"eps": 1e-3},
        **pick(
            {}, {"share_features_extractor": False}, *({"enable_critic_lstm": False, "shared_lstm": x} for x in (0, 1))
        ),
        **pick({}, {"features_extractor_class": Mixed}),
    }
    options = {
        "n_steps": pick(6, 12),
        # sb3-contrib would divide by the std of a minibatch of one.
        "batch_size": pick(4, 10, 64),
        "n_epochs": 2,
        "ent_coef": 0.1,
        "clip_range_vf": pick(None, 0.005),
        "learning_rate": 2e-3,
        "use_sde": isinstance(actions, spaces.Box) and draw(st.booleans()),
        "seed": draw(st.integers(0, 1000)),
        "policy_kwargs": policy,
    }
    masks = not isinstance(actions, spaces.Box) and draw(st.booleans())
    # sb3-contrib can't make an LSTM for MultiDiscrete observations.
    observations = [space for space in OBSERVATION_SPACES if not isinstance(space, spaces.MultiDiscrete)]
    return pick(*observations), actions, pick(1, 3), masks, options


def make(engine, observations, actions, n_envs, masks, options):
    policy = "MultiInputLstmPolicy" if isinstance(observations, spaces.Dict) else "MlpLstmPolicy"
    model = model_class("ppo_lstm", engine)(
        policy, DummyVecEnv([lambda: Noise(observations, actions)] * n_envs), **copy.deepcopy(options)
    )
    model.set_logger(Logger(None, []))
    if masks:
        model.extend({"action_masks": True})
    return model


def assert_match(setup):
    masks = setup[3]
    compiled, stock = make("compiled", *setup), make("torch" if masks else "stock", *setup)
    assert compiled.compile() == ([], [])
    for update in range(2):
        spies = Spy(), Spy()
        # The env ignores actions, so both see the same observations and rewards.
        ours, theirs = collect(compiled, spies[0]), collect(stock, spies[1])
        for name in ("episode_starts", "rewards", "values", "advantages", *MEMORIES):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-3, atol=1e-4, err_msg=name)
        assert spies[0].steps[0].keys() >= spies[1].steps[0].keys()
        compiled.rollout_buffer = copy.deepcopy(theirs)
        for model in (compiled, stock):
            np.random.seed(update)
            model.train()
        logged = {key: float(value) for key, value in stock.logger.name_to_value.items()}
        assert dict(compiled.logger.name_to_value) == pytest.approx(logged, rel=2e-3, abs=5e-5, nan_ok=True)
        torch.testing.assert_close(compiled.policy.state_dict(), stock.policy.state_dict(), rtol=1e-4, atol=2e-5)
    assert_compiled(compiled)
    states, starts = [None, None], np.arange(stock.n_envs) == 1
    for _ in range(2):
        pairs = zip((compiled, stock), states, strict=True)
        actions, states = zip(
            *(model.predict(stock._last_obs, state, starts, True) for model, state in pairs), strict=True
        )
        np.testing.assert_allclose(*actions, atol=1e-4)
        np.testing.assert_allclose(*states, atol=1e-4)


@settings(max_examples=15)
@given(setups())
def test_rollouts_updates_and_predictions_match(setup):
    assert_match(setup)


def test_with_a_cnn():
    policy = {"features_extractor_class": NatureCNN, "features_extractor_kwargs": {"features_dim": 16}}
    policy |= {"lstm_hidden_size": 8, "optimizer_kwargs": {"eps": 1e-3}}
    options = {"n_steps": 6, "batch_size": 6, "n_epochs": 1, "seed": 0, "policy_kwargs": policy}
    assert_match((spaces.Box(0, 255, (40, 40, 1), np.uint8), spaces.Discrete(3), 2, False, options))


def test_masked_log_probabilities_are_those_of_maskable_ppo():
    setup = (spaces.Box(-2, 2, (3,)), spaces.Discrete(4), 1, True, {"n_steps": 16, "batch_size": 16, "seed": 0})
    model = make("torch", *setup)
    logits = torch.tensor([1.0, -1.0, 0.5, 0.0])
    model.policy.action_net.weight.data.zero_()
    model.policy.action_net.bias.data[:] = logits
    buffer = collect(model)
    reference = MaskablePPO("MlpPolicy", model.env).policy.action_dist.proba_distribution(logits.repeat(16, 1))
    reference.apply_masking(buffer.action_masks[:, 0])
    assert not buffer.action_masks.all()
    np.testing.assert_allclose(buffer.log_probs[:, 0], reference.log_prob(torch.tensor(buffer.actions[:, 0, 0])), 1e-5)
    model.n_epochs = 1
    model.train()
    assert model.logger.name_to_value["train/entropy_loss"] == pytest.approx(-reference.entropy().mean().item(), 1e-5)


@pytest.mark.parametrize("engine", ["compiled", "sb3"])
def test_a_masked_agent_takes_only_allowed_actions_wherever_it_plays(zoo, engine):
    flags = f"--algo ppo_lstm --env Taxi-v4 --env-kwargs max_episode_steps:20 --engine {engine} {QUICK}"
    run = zoo.train(f"{flags} policy_kwargs.lstm_hidden_size:8 action_masks:true")
    # Taxi fines an action that its mask forbids by 10.
    assert record(run)["train_return"] == zoo.json(f"evaluate {run} --stochastic")["mean_return"] == -20
    assert record(zoo.train(f"{flags} policy_kwargs.lstm_hidden_size:8 action_masks:false"))["train_return"] < -40
    assert type(RecurrentPPO.load(run / "Taxi-v4.zip").policy) is type(rl_zoo.load(run).model.policy)
    zoo(f"export {run} -o agent.onnx")
    session, memory = onnxruntime.InferenceSession("agent.onnx"), np.zeros((6, 1, 8), np.float32)
    inputs = {"observation": np.arange(6), "action_mask": np.eye(6, dtype=bool), "lstm_h": memory, "lstm_c": memory}
    assert session.run(None, inputs)[0].tolist() == list(range(6))


def test_masks_need_discrete_actions_and_an_env_that_has_them(zoo):
    zoo.refuses("train --algo ppo_lstm --env Pendulum-v1 -params action_masks:true", "action_masks")
    zoo.refuses("train --algo ppo_lstm --env CartPole-v1 -params action_masks:true", "action_masks")


def test_later_rollouts_record_nothing_again(monkeypatch):
    model = ours.RecurrentPPO("MlpLstmPolicy", "CartPole-v1", n_steps=16, batch_size=16, n_epochs=1, seed=0).learn(32)
    monkeypatch.setattr(Function, "_compile", None)
    assert model.learn(32, reset_num_timesteps=False).num_timesteps == 64
