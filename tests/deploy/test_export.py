from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from rl_zoo.deploy import graph
from tests.helpers import QUICK, QUICK_REPLAY, TOYS

PENDULUM = "--env Pendulum-v1"
CASES = {
    "sde-normalized-stacked": f"{PENDULUM} {QUICK} normalize:true frame_stack:3",
    "clipped-dict": f"--env {TOYS}:Camera {QUICK} normalize:\"dict(norm_obs_keys=['speed'])\"",
    "normalized-pictures": f"--env {TOYS}:Camera {QUICK} normalize:\"dict(norm_obs_keys=['image'])\"",
    "atari": f"--env BreakoutNoFrameskip-v4 {QUICK} -n 32",
    "masks": f"--algo maskable_ppo --env Taxi-v4 {QUICK}",
    "lstm": f"--algo ppo_lstm {PENDULUM} {QUICK} policy_kwargs:'dict(n_lstm_layers=2, lstm_hidden_size=8)'",
    "a2c": "--algo a2c -n 40",
    "trpo": f"--algo trpo {PENDULUM} -n 64 -params n_steps:32 batch_size:32",
    "ars": f"--algo ars {PENDULUM} -n 9",
    "dqn": f"--algo dqn {QUICK_REPLAY} normalize:true frame_stack:2",
    "qrdqn": f"--algo qrdqn {QUICK_REPLAY}",
    "her": f"--algo tqc --env PandaReach-v3 {QUICK_REPLAY} frame_stack:null",
    **{algo: f"--algo {algo} {PENDULUM} {QUICK_REPLAY}" for algo in ("sac", "td3", "ddpg", "crossq")},
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_policy_passes_its_own_check(zoo, case):
    said = zoo(f"export {zoo.train(f'{CASES[case]} --eval-freq -1')} -o policy.onnx").out
    assert "Checked against the live agent on 500 steps" in said
    assert ("You must still apply: stable_baselines3.common.atari_wrappers.AtariWrapper" in said) == (case == "atari")
    assert onnxruntime.InferenceSession("policy.onnx").get_modelmeta().description in said


class Attention(BaseFeaturesExtractor):
    def __init__(self, space, kind):
        super().__init__(space, 8)
        layer = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
        self.embed, self.kind = torch.nn.Linear(1, 8), kind
        self.encoder = layer

    def forward(self, observations):
        features = self.encoder(self.embed(observations[..., None])).mean(1)
        return torch.special.i0e(features) if self.kind == "odd" else features


@pytest.mark.parametrize("kind", ["layer", "odd"])
def test_a_transformer_exports_and_a_failure_is_short(zoo, kind):
    extractor = "policy_kwargs.features_extractor"
    network = f"{extractor}_class:{__file__}:Attention {extractor}_kwargs.kind:{kind}"
    run = zoo.train(f"{QUICK} {network} -n 32 --engine sb3 --eval-freq -1")
    if kind == "odd":
        assert zoo.refuses(f"export {run}", "ONNX can't express", "i0e").out == ""
    else:
        assert "0 actions differed" in zoo(f"export {run}").out
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize("case", ["sde-normalized-stacked", "lstm", "sac"])
def test_the_file_alone_plays_a_plain_env_to_the_same_score(zoo, case):
    run = zoo.train(CASES[case])
    zoo(f"export {run}")
    session, env = onnxruntime.InferenceSession("policy.onnx"), gym.make("Pendulum-v1")
    state = {part.name: np.zeros((1, *part.shape[1:]), np.float32) for part in session.get_inputs()[1:]}
    observation, total = env.reset(seed=0)[0], 0
    for _ in range(200):
        action, *next_state = session.run(None, {"observation": observation[None], **state})
        state = dict(zip(state, next_state, strict=True))
        observation, reward, *_ = env.step(action[0])
        total += reward
    assert total == pytest.approx(zoo.json(f"evaluate {run} --episodes 1 --seed 0")["mean_return"], rel=1e-3)


def test_a_wrong_export_is_not_saved(zoo, monkeypatch):
    run = zoo.train(CASES["sde-normalized-stacked"])
    monkeypatch.setattr(graph, "_normalized", lambda layer, key, value: value)
    zoo.refuses(f"export {run}", "does not act as the live agent does")
    assert not Path("policy.onnx").exists()


def test_a_vec_wrapper_outside_the_graph_is_named(zoo):
    wrapper = "stable_baselines3.common.vec_env.VecCheckNan"
    assert f"You must still apply: {wrapper}" in zoo(f"export {zoo.train(f'{QUICK} vec_env_wrapper:{wrapper}')}").out
