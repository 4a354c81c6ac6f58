import json
import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from rl_zoo.deploy.export import controller
from tests import decisions
from tests.helpers import QUICK, QUICK_REPLAY, ROOT, TOYS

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
    **{algo: f"--algo {algo} {PENDULUM} {QUICK_REPLAY}" for algo in ("sac", "td3", "ddpg", "crossq", "xqc")},
}


def wrapped(*wrappers):
    return "env_wrapper:" + shlex.quote(
        json.dumps(
            [
                {name.replace("G.", "gymnasium.wrappers.").replace("Z.", "rl_zoo.wrappers."): given}
                for name, given in wrappers
            ]
        )
    )


GOLF, SETS = ROOT / "examples" / "golf.py", "policy_kwargs.features_extractor_kwargs.width:8"
CASES |= {
    "gymnasium's": f"{PENDULUM} {QUICK} use_sde:false "
    + wrapped(
        ("G.RescaleAction", {"min_action": 0, "max_action": 5}),
        ("G.RescaleObservation", {"min_obs": 0, "max_obs": 3}),
        ("G.TimeAwareObservation", {"flatten": False, "normalize_time": True}),
        ("G.FrameStackObservation", {"stack_size": 3}),
        ("G.FlattenObservation", {}),
    ),
    "ours": f"--algo ppo_lstm {PENDULUM} {QUICK} policy_kwargs.lstm_hidden_size:4 frame_stack:2 "
    + wrapped(
        ("Z.MaskVelocityWrapper", {}),
        ("Z.ActionSmoothingWrapper", {"smoothing_coef": 0.5}),
        ("Z.ElapsedTimeWrapper", {}),
        ("Z.FrameSkip", {"skip": 3}),
        ("Z.HistoryWrapper", {}),
        ("Z.TimeFeatureWrapper", {}),
        ("Z.DelayedRewardWrapper", {}),
        ("G.ClipAction", {}),
        ("Z.ContinuousActions", {"low": -3, "high": 3}),
    ),
    "pictures": f"--env {TOYS}:Camera {QUICK} "
    + wrapped(
        ("G.FilterObservation", {"filter_keys": ["image"]}),
        ("Z.SelectObservation", {"key": "image"}),
        ("Z.Crop", {"top": 2}),
        ("Z.Resize", {"height": 9, "width": 12}),
        ("Z.Grey", {}),
        ("Z.ElapsedTimeWrapper", {"max_steps": 50}),
    ),
    "subset": f"--env Acrobot-v1 --algo dqn {QUICK_REPLAY} " + wrapped(("Z.ActionSubset", {"actions": [2, 0]})),
    "tuple": f"--env Blackjack-v1 {QUICK} " + wrapped(("G.FlattenObservation", {})),
    "mixed": f"--env {GOLF}:Golf -conf {GOLF.with_suffix('.yml')} {QUICK}",
    "items": f"--env {decisions.__file__}:Largest {QUICK} action_items:jobs set_attention:1 {SETS}",
    "masked-items": f"--env {decisions.__file__}:Largest --env-kwargs forbids_first:true --algo dqn "
    f"{QUICK_REPLAY} action_items:jobs {SETS}",
    "graph": f"--env {decisions.__file__}:Network {QUICK} {SETS}",
}


def export_all(zoo, run, flags="", in_c=True):
    """Each format checks itself against the live agent. Returns what the last, ONNX, said."""
    zoo(f"export {run} -o policy.py {flags}")
    if in_c:
        zoo(f"export {run} -o my-agent.h {flags}")
        Path("main.c").write_text('#include "my-agent.h"\nint main(void) { return my_agent_self_test(); }\n')
        strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "main.c"]
        subprocess.run(["c++", "-x", "c++", "-fsyntax-only", *strict], check=True)
        subprocess.run(["cc", "-std=c99", "-O1", *strict, "-o", "main", "-lm"], check=True)
        subprocess.run(["./main"], check=True)
    return zoo(f"export {run} -o policy.onnx {flags}").out


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_policy_passes_its_own_check(zoo, monkeypatch, case):
    # Enough for an episode of Pendulum to end, and for what remembers it to be reset.
    monkeypatch.setattr("rl_zoo.deploy.export.check.STEPS", 210)
    run = zoo.train(f"{CASES[case]} --eval-freq -1")
    if case == "atari":
        zoo.refuses(f"export {run}", "AtariWrapper", "--leave-wrappers-outside")
    said = export_all(zoo, run, "--leave-wrappers-outside" * (case == "atari"), in_c=case != "atari")
    assert "Checked against the live agent on" in said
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
        zoo.refuses(f"export {run} -o policy.h", "test_export.py, line", "i0e")
    else:
        assert "0 actions differed" in export_all(zoo, run)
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
    monkeypatch.setattr(controller, "_normalized", lambda layer, key, value: value)
    for name in ("policy.onnx", "policy.h", "policy.py"):
        zoo.refuses(f"export {run} -o {name}", "does not act as the live agent does")
        assert not Path(name).exists()


def test_a_wrapper_that_can_not_go_inside_stops_the_export(zoo):
    own = f"{decisions.__file__}:HideTheRest"
    flags = wrapped(("G.FlattenObservation", {}), (own, {}), ("G.FrameStackObservation", {"stack_size": 2}))
    run = zoo.train(f"--env {decisions.__file__}:OneOfTen {QUICK} {flags}")
    zoo.refuses(f"export {run} -o policy.h", "HideTheRest", "--leave-wrappers-outside")
    said = zoo(f"export {run} -o policy.h --leave-wrappers-outside").out
    assert (
        "apply: gymnasium.wrappers.FlattenObservation" in said and f"apply: {own}" in said and "FrameStack" not in said
    )


def test_each_file_plays_the_bare_env_alone_names_its_run_and_refuses_nan(zoo):
    run = zoo.train(CASES["ours"] + " --final-episodes 2")
    export_all(zoo, run)
    score = zoo.json(f"evaluate {run}")["mean_return"]
    for name in ("policy.py", "my-agent.h", "policy.onnx"):
        assert (
            f"ppo_lstm/{run.name}".encode() in (content := Path(name).read_bytes())
            and f"{score:.1f}".encode() in content
        )
    Path("play.py").write_text(PLAY)
    total = float(subprocess.run([sys.executable, "play.py"], check=True, capture_output=True).stdout)
    assert total == pytest.approx(zoo.json(f"evaluate {run} --episodes 1 --seed 0")["mean_return"], rel=1e-3)
    Path("main.c").write_text(WITH_NAN)
    subprocess.run("cc main.c -o main -lm && ./main", shell=True, check=True)
    session = onnxruntime.InferenceSession("policy.onnx")
    feed = {
        x.name: np.zeros((1, *x.shape[1:]), np.int64 if "int64" in x.type else np.float32) for x in session.get_inputs()
    }
    with pytest.raises(Exception, match="NaN or infinite"):
        session.run(None, feed | {"observation": np.float32([[0, np.nan, 0]])})
    zoo.refuses(f"export {run} -o play.py", "no earlier export")


PLAY = """
import sys, gymnasium, policy
env, agent, total = gymnasium.make("Pendulum-v1"), policy.Policy(), 0
agent.act([1, 0, 0])
agent.reset()
observation, _ = env.reset(seed=0)
for _ in range(200):
    try:
        sys.exit(agent.act([0, float("nan"), 0]))
    except ValueError:
        observation, reward, *_ = env.step(agent.act(observation))
    total += reward
assert not {"torch", "rl_zoo"} & set(sys.modules)
print(total)
"""
WITH_NAN = """
#include "my-agent.h"
int main(void) {
    my_agent_state state; float observation[] = {0, NAN, 0}, action = 7;
    my_agent_reset(&state);
    return my_agent_act(&state, observation, &action) != -1 || action != 7;
}
"""
