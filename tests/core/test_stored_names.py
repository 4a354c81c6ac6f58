"""What new runs store names no internal module, and is listed by the part that it belongs to."""

import base64
import io
import json
import pickle
import re
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import zstandard
from stable_baselines3 import DQN

from rl_zoo import ZooError, wrappers
from rl_zoo.core.state.snapshot import capture, restore
from rl_zoo.replay.extended import ExtendedReplayBuffer
from tests.core.test_stored_runs import archive, enter, run_in  # noqa: F401
from tests.helpers import QUICK, QUICK_REPLAY, record

# In a pickle, a module's name is followed by an opcode, and not by the name in it.
PUBLIC = re.compile(rb"rl_zoo\.((wrappers|callbacks|policies)(\.[A-Z]\w+)?|replay)")
CONFIG = """
from rl_zoo import callbacks, wrappers as w

hyperparams = {
    "Pendulum-v1": {
        "env_wrapper": [
            w.MaskVelocityWrapper, w.FrameSkip, w.DelayedRewardWrapper, w.ActionNoiseWrapper, w.ActionSmoothingWrapper,
            w.TruncatedOnSuccessWrapper, {w.HistoryWrapper: {"horizon": 3}}, w.ElapsedTimeWrapper, w.NoisyTVWrapper,
        ],
        "callback": [callbacks.RawStatisticsCallback],
    }
}
"""
SMALL = "policy_kwargs:'dict(net_arch=[4])'"
CURIOUS = "addons:icm,rnd,episodic_curiosity,normalize_advantages normalize_advantage:false"
IMAGES = "[{rl_zoo.wrappers.Crop: {top: 1}}, rl_zoo.wrappers.Grey, {rl_zoo.wrappers.Resize: {height: 36, width: 36}}]"
SUBSET = "[{rl_zoo.wrappers.ActionSubset: {actions: [0, 1, 2, 3, 4, 5, 6, 7, 8]}}]"
PROMOTED = "addons:self_play addons.self_play.games:1 addons.self_play.promote_at:0"
RUNS = {
    "wrappers": f"--env Pendulum-v1 -conf config.py {QUICK}",
    "curiosity": f"--env CartPole-v1 {QUICK} {CURIOUS}",
    "adversary": f"--env Pendulum-v1 {QUICK} addons:adversary",
    "self_play": f"--algo maskable_ppo --env tictactoe_v3 {QUICK} {PROMOTED}",
    "masks": f"--algo maskable_ppo --env tictactoe_v3 {QUICK} env_wrapper:'{SUBSET}'",
    "priorities": f"--algo dqn --env CartPole-v1 --save-replay-buffer {QUICK_REPLAY} prioritized_replay:true",
    "frames": (
        f"--algo dqn --env BreakoutNoFrameskip-v4 --save-replay-buffer --eval-freq -1 {QUICK_REPLAY} buffer_size:200 "
        f"frame_stack:2 env_wrapper:'{IMAGES}'"
    ),
}


def contents(content):
    """A file's bytes, and whatever is compressed or encoded in them. Nested pickles are there as they are."""
    yield content
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as members:
            for name in members.namelist():
                yield from contents(members.read(name))
    elif content.startswith(zstandard.FRAME_HEADER):
        yield zstandard.decompress(content)
    for encoded in re.findall(rb'":serialized:": "(.*?)"', content):
        yield base64.b64decode(encoded)


def internal_names(folder):
    return {
        (path.name, name)
        for path in folder.rglob("*")
        if path.is_file()
        for content in contents(path.read_bytes())
        for name in re.findall(rb"rl_zoo\.[\w.]+", content)
        if not PUBLIC.fullmatch(name)
    }


def test_the_scan_finds_the_names_of_format_1(enter):  # noqa: F811
    enter("dqn_rainbow")
    assert ("replay_buffer.pkl", b"rl_zoo.replay.extended") in internal_names(Path("whole"))
    assert b"rl_zoo.core.state" in {name for _, name in internal_names(Path("stopped"))}


@pytest.mark.parametrize("case", RUNS)
def test_a_run_names_no_internal_module(zoo, case):
    Path("config.py").write_text(CONFIG)
    run = zoo.train(f"--engine sb3 {RUNS[case]}")
    assert list(run.glob("resume/point-*"))
    assert internal_names(run) == set()
    if case in ("priorities", "frames"):
        model = DQN.load(next(run.glob("*-v?.zip")), buffer_size=1)
        model.load_replay_buffer(run / "replay_buffer.pkl")
        assert type(model.replay_buffer).__name__ == ("Frame" if case == "frames" else "Extended") + "ReplayBuffer"
        assert model.replay_buffer.sample(5).observations.shape == (5, *model.observation_space.shape)


def test_prefill_and_override_name_no_internal_module(zoo, enter, desktop):  # noqa: F811
    for case in ("prefill", "override"):
        enter(case)
        run = zoo.train(f"--engine sb3 -i {run_in('whole')} -n 32 --save-replay-buffer --trust")
        assert internal_names(run) == set()
        for module in Path("..").glob("*.py"):
            module.unlink()


def test_a_python_config_finds_its_run_of_format_1(zoo, enter):  # noqa: F811
    enter("python_config")
    old = run_in("stopped")
    before = record(old)
    Path("../python_config.py").touch()
    new = zoo.train(before["command"].removeprefix("rl-zoo train ").replace("-f stopped", "-f new"))
    # The fixture was made in another folder, which is a part of the digest.
    assert "rl_zoo.envs.wrappers.DelayedRewardWrapper" in json.dumps(before["config"])
    assert "rl_zoo.wrappers.DelayedRewardWrapper" in json.dumps(record(new)["config"])
    assert "from step 64" in zoo(f"train --resume {old} -conf ../python_config.py").err


@pytest.mark.parametrize(
    ("wrapper", "digest"), [("FrameSkip", "a9d9f6f5ba326ea1"), ("'rl_zoo.wrappers.FrameSkip'", "600674e57e3c6aa6")]
)
def test_a_request_has_the_digest_that_format_1_gave_it(zoo, wrapper, digest):
    settings = f"{{'CartPole-v1': {{'env_wrapper': [{wrapper}]}}}}"
    Path("config.py").write_text(f"from rl_zoo.wrappers import FrameSkip\nhyperparams = {settings}")
    line = f"--engine sb3 --sb3-defaults --env CartPole-v1 -conf config.py {QUICK}"
    run = zoo.train(line)
    assert record(run)["request"] == digest
    assert "rl_zoo.wrappers.FrameSkip" in (run / "CartPole-v1" / "config.yml").read_text()
    zoo(f"train --resume auto {line} -n 128")
    assert list(run.parent.glob("CartPole*")) == [run]


class Counting(wrappers.ElapsedTimeWrapper):
    resets = 0

    def reset(self, **kwargs):
        self.resets += 1
        return super().reset(**kwargs)


def test_a_subclass_keeps_its_own_attributes_and_ours():
    played, fresh = (Counting(gym.make("CartPole-v1")) for _ in range(2))
    played.reset(seed=0)
    played.step(0)
    played.max_steps, played.set_by_callback = 7, "x"
    snapshot = capture({"wrapper": played}, {}, ("env", "_cached_spec"))
    restore(snapshot, {"wrapper": fresh}, {})
    assert (fresh.resets, fresh.steps, fresh.max_steps, fresh.set_by_callback) == (1, 1, 7, "x")
    assert b"rl_zoo" not in snapshot["content"]


def test_our_wrappers_list_all_their_attributes():
    kinds = [getattr(wrappers, name) for name in re.findall(r"\bw\.(\w+)", CONFIG)]
    for kind in kinds:
        env = kind(gym.make("Pendulum-v1"))
        env.reset(seed=0)
        env.step(np.zeros(1, np.float32))
        assert env.split_attributes()[1].keys() <= vars(gym.Wrapper(env)).keys(), kind
        assert not env.has_wrapper_attr("state_dict")


class Tagged(ExtendedReplayBuffer):
    pass


def test_a_subclass_of_our_buffer_is_pickled_as_itself():
    buffer = Tagged(8, gym.spaces.Discrete(3), gym.spaces.Discrete(2), "cpu")
    buffer.tag = "mine"
    copy = pickle.loads(pickle.dumps(buffer))
    assert (type(copy), copy.tag, copy.buffer_size) == (Tagged, "mine", 8)


def test_a_buffer_of_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("rl_zoo.replay.BUFFER_FORMAT", 4)
        content = pickle.dumps(ExtendedReplayBuffer(8, gym.spaces.Discrete(3), gym.spaces.Discrete(2), "cpu"))
    with pytest.raises(ZooError, match="format 4"):
        pickle.loads(content)
