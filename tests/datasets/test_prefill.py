"""The add-on that fills a replay buffer from a dataset."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.datasets.toy_play import record_scripted
from tests.helpers import QUICK_REPLAY, weights

PREFILL = "addons:[{prefill:{data:./data}}]"


def saved_buffer(run):
    return pickle.loads((run / "replay_buffer.pkl").read_bytes())


def test_the_buffer_holds_what_the_run_itself_would_have_stored(zoo):
    short = {"env_kwargs": {"max_episode_steps": 7}}
    _, seen = record_scripted("data", "Pendulum-v1", 3, algo="sac", frame_stack=2, **short)
    flags = "--algo sac --env Pendulum-v1 --env-kwargs max_episode_steps:7 --save-replay-buffer"
    buffer = saved_buffer(
        zoo.train(f"{flags} {QUICK_REPLAY} n_envs:2 buffer_size:400 normalize:true frame_stack:2 {PREFILL}")
    )
    assert buffer.size() == 10 + 64
    for index, (before, actions, rewards, after, dones, info) in enumerate(seen[:20]):
        place = index % 10, index // 10
        np.testing.assert_array_equal(buffer.observations[place], before[0])
        np.testing.assert_array_equal(buffer.next_observations[place], info.get("terminal_observation", after[0]))
        np.testing.assert_allclose(buffer.actions[place], actions[0] / 2, atol=1e-6)
        assert buffer.rewards[place] == rewards[0]
        assert buffer.dones[place] == buffer.timeouts[place] == (dones[0] or index % 10 == 9)


def test_a_small_buffer_takes_what_fits_and_terminal_steps_stay_terminal(zoo):
    _, seen = record_scripted("data", "CartPole-v1", 9)
    flags = f"--algo dqn --save-replay-buffer {QUICK_REPLAY} train_freq:1 buffer_size:100 {PREFILL} -n 1"
    assert f"starts with 100 of the {len(seen)} steps" in zoo(f"train {flags}").err
    buffer = saved_buffer(Path("logs/dqn/CartPole-v1_1"))
    assert (buffer.dones * (1 - buffer.timeouts))[1:, 0].tolist() == [step[4][0] for step in seen[1:100]]


def test_a_resumed_run_with_no_share_is_exact_and_needs_no_dataset(zoo):
    record_scripted("data", "CartPole-v1", 5)
    flags = f"--algo dqn --resume-interval 0 {QUICK_REPLAY} buffer_size:500 {PREFILL} addons.prefill.share:0"
    whole = zoo.train(flags)
    for number, step in ((2, 5), (3, 90)):
        zoo.crash(f"train {flags}", at_step=step)
        os.rename("data", "elsewhere")
        assert "not exact" not in zoo(f"train --resume logs/dqn/CartPole-v1_{number}").err
        os.rename("elsewhere", "data")
        resumed = weights(f"logs/dqn/CartPole-v1_{number}/CartPole-v1.zip")
        assert torch.equal(resumed, weights(whole / "CartPole-v1.zip"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (f"--algo ppo -params {PREFILL}", "no replay buffer"),
        (f"--algo dqn --env Acrobot-v1 -params {PREFILL}", "spaces don't match"),
        ("--algo dqn -params addons:[{prefill:{data:nowhere}}]", "There is no dataset nowhere"),
        ("--algo dqn -params addons:prefill", "data"),
    ],
)
def test_refusals_leave_no_folder(zoo, flags, words):
    record_scripted("data", "CartPole-v1", 1)
    zoo.refuses(f"train {flags}", words)
    assert not Path("logs").exists()
