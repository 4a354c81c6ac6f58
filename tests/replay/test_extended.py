"""Our buffers against SB3's plain ones."""

import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer

from rl_zoo.replay.buffers import fill_from_pickle
from rl_zoo.replay.extended import ExtendedReplayBuffer
from rl_zoo.replay.frames import FrameReplayBuffer
from rl_zoo.replay.store import ReplayStore, row_arrays
from rl_zoo.replay.sum_tree import SumTree
from tests.helpers import QUICK_REPLAY, weights

ACTIONS = spaces.Discrete(5)


def stacked_steps(n_envs, n_stack, channels=1, padding="zeros", end_rate=0.2, oddness=0.0):
    """Endless arguments for `add`. With `oddness`, some stacks don't follow from the ones before."""
    rng = np.random.default_rng(0)

    def picture(depth=channels):
        return rng.integers(256, size=(depth, 3, 2), dtype=np.uint8)

    def first():
        frame = picture()
        return np.concatenate([frame * (padding == "repeat")] * (n_stack - 1) + [frame])

    before = np.array([first() for _ in range(n_envs)])
    while True:
        shifted = [np.concatenate([stack[channels:], picture()]) for stack in before]
        after = np.array([picture(channels * n_stack) if rng.random() < oddness else stack for stack in shifted])
        dones = rng.random(n_envs) < end_rate
        infos = [{"TimeLimit.truncated": done and rng.random() < 0.5} for done in dones]
        yield before, after, rng.integers(5, size=n_envs), rng.normal(size=n_envs), dones, infos
        before = np.array(
            [first() if done or rng.random() < oddness else stack for done, stack in zip(dones, after, strict=True)]
        )


def images(n_stack, channels=1):
    return spaces.Box(0, 255, (n_stack * channels, 3, 2), np.uint8)


def assert_same_samples(ours, plain, size=40):
    samples = []
    for buffer in (ours, plain):
        np.random.seed(ours.pos)
        samples.append(buffer.sample(size))
    assert type(samples[0]) is type(samples[1]) or isinstance(samples[1].observations, dict)
    for field, expected in zip(*samples, strict=True):
        assert field is expected is None or torch.testing.assert_close(field, expected, rtol=0, atol=0) is None


@settings(max_examples=120)
@given(
    st.integers(1, 3),
    st.integers(1, 4),
    st.sampled_from([1, 3]),
    st.sampled_from(["zeros", "repeat"]),
    st.sampled_from([0.0, 0.2, 0.9]),
    st.sampled_from([0.0, 0.0, 0.2]),
    st.integers(1, 12),
    st.sampled_from([1, 1, 2, 5]),
)
def test_shared_frames_give_exactly_a_plain_buffers_samples(
    n_envs, n_stack, channels, padding, end_rate, oddness, rows, n_steps
):
    shape = (rows * n_envs, images(n_stack, channels), ACTIONS, "cpu", n_envs)
    ours = FrameReplayBuffer(*shape, n_stack=n_stack, n_steps=n_steps, gamma=0.9)
    plain = NStepReplayBuffer(*shape, n_steps=n_steps, gamma=0.9) if n_steps > 1 else ReplayBuffer(*shape)
    steps = stacked_steps(n_envs, n_stack, channels, padding, end_rate, oddness)
    for _ in range(3 * rows + 2):
        step = next(steps)
        ours.add(*step), plain.add(*step)
        assert_same_samples(ours, plain)


def test_dict_observations_give_a_plain_buffers_samples():
    space = spaces.Dict(picture=images(2), gear=ACTIONS)
    ours, plain = (kind(14, space, ACTIONS, "cpu", 2) for kind in (ExtendedReplayBuffer, DictReplayBuffer))
    for _, (before, after, actions, *rest) in zip(range(20), stacked_steps(2, 2), strict=False):
        for buffer in (ours, plain):
            buffer.add({"picture": before, "gear": actions}, {"picture": after, "gear": 4 - actions}, actions, *rest)
        assert_same_samples(ours, plain)


def test_a_frame_is_held_once():
    buffer = FrameReplayBuffer(100, spaces.Box(0, 255, (4, 84, 84), np.uint8), ACTIONS, "cpu", n_stack=4)
    assert 84 * 84 < sum(array.nbytes for array in row_arrays(vars(buffer)).values()) / 100 < 84 * 84 + 50


@given(st.lists(st.just(0.0) | st.floats(1e-6, 1e3), min_size=1, max_size=40), st.sampled_from([1, 30, 1000]))
def test_the_tree_finds_what_a_scan_finds(values, repeats):
    rng = np.random.default_rng(0)
    leaves = np.tile([*values, 1.0], repeats)
    tree, changed = SumTree(leaves), rng.choice(len(leaves), min(len(leaves), 9), replace=False)
    leaves[changed] = rng.random(len(changed))
    tree.set(changed, leaves[changed])
    shares = rng.random(200)
    assert tree.find(shares).tolist() == np.searchsorted(leaves.cumsum(), shares * leaves.sum(), side="right").tolist()
    assert leaves[tree.find(np.array([0.0, 1.0]))].all()
    assert len(tree.levels) <= 4


def test_priorities_set_the_odds_and_beta_rises():
    buffer = ExtendedReplayBuffer(8, spaces.Discrete(9), ACTIONS, "cpu", prioritized={"alpha": 0.5, "beta": 0.5})

    def add(number):
        buffer.add(np.array([number]), np.array([0]), 0, 0, False, [{}])

    for number in range(3):
        add(number)
    buffer.update_priorities(np.float32([1, 4, 9])[buffer.sample(30).observations[:, 0]])
    add(3)
    for progress, beta in ((0, 0.5), (0.5, 0.75), (2, 1)):
        buffer.set_progress(progress)
        batch = buffer.sample(9000)
        drawn = batch.observations[:, 0].numpy()
        # A new transition gets the highest priority so far.
        np.testing.assert_allclose(np.bincount(drawn), [1000, 2000, 3000, 3000], atol=2)
        np.testing.assert_allclose(batch.weights[:, 0], np.array([1, 2, 3, 3])[drawn] ** -float(beta), rtol=1e-5)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=4))
def test_a_stored_frame_buffer_comes_back_whole(tmp_path_factory, gaps):
    def make():
        return FrameReplayBuffer(40, images(4), ACTIONS, "cpu", 2, n_stack=4, n_steps=2, prioritized={}, masks=True)

    store, buffer, steps, count = ReplayStore(tmp_path_factory.mktemp("replay")), make(), stacked_steps(2, 4), 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rl_zoo.replay.store.CHUNK_BYTES", 40)
        for gap in gaps:
            for _ in range(gap + 1):
                buffer.add(*next(steps))
                buffer.update_priorities(buffer.sample(3).rewards.abs().numpy()[:, 0])
            count += gap + 1
            copy = make()
            ReplayStore(store.folder).load(copy, store.save(buffer, count))
            assert_same_samples(copy, buffer)


@pytest.mark.parametrize(("source", "target"), [("frames", "frames"), ("plain", "frames"), ("frames", "plain")])
def test_a_saved_buffer_fills_one_of_the_other_kind(tmp_path, source, target):
    def make(kind, size):
        shape = (size, images(4), ACTIONS, "cpu", 2)
        return FrameReplayBuffer(*shape, n_stack=4) if kind == "frames" else ReplayBuffer(*shape)

    saved, filled, expected = make(source, 30), make(target, 20), make("plain", 20)
    for index, step in zip(range(37), stacked_steps(2, 4), strict=False):
        for buffer in (saved, expected) if index >= 27 else (saved,):
            buffer.add(*step)
    (tmp_path / "buffer.pkl").write_bytes(pickle.dumps(saved, pickle.HIGHEST_PROTOCOL))
    fill_from_pickle(filled, tmp_path / "buffer.pkl")
    assert_same_samples(filled, expected)


def test_atari_gets_shared_frames_and_learns_the_same_weights(zoo):
    line = f"--algo dqn --env BreakoutNoFrameskip-v4 --eval-freq -1 --save-replay-buffer {QUICK_REPLAY} buffer_size:90"
    runs = [zoo.train(line), zoo.train(f"{line} replay_buffer_class:stable_baselines3.common.buffers.ReplayBuffer")]
    assert torch.equal(*(weights(run / "BreakoutNoFrameskip-v4.zip") for run in runs))
    small, large = ((run / "replay_buffer.pkl").stat().st_size for run in runs)
    assert large > 6 * small
    assert "Loaded 90 transitions" in zoo(f"train -i {runs[0]} -n 16 --eval-freq -1").err


def test_a_run_that_began_with_a_plain_buffer_resumes_with_it(zoo, monkeypatch):
    line = f"--algo dqn --env BreakoutNoFrameskip-v4 --eval-freq -1 --save-freq 80 {QUICK_REPLAY} buffer_size:200"
    with monkeypatch.context() as patch:
        patch.setattr("rl_zoo.experiment.building.models.stacked_frames", lambda *_: 1)
        zoo.crash(f"train {line} -f old", at_step=100)
    assert "from step 80" in zoo("train --resume old/dqn/BreakoutNoFrameskip-v4_1").err
    ends = ["old/dqn/BreakoutNoFrameskip-v4_1", zoo.train(line)]
    assert torch.equal(*(weights(f"{run}/BreakoutNoFrameskip-v4.zip") for run in ends))
