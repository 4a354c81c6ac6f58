"""Datasets on disk, and the batches that are made of them."""

import json
import os
import shutil
import signal
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_zoo.core.errors import BadValue
from rl_zoo.core.spaces import parts_of
from rl_zoo.datasets import recorder
from rl_zoo.datasets.opening import open_dataset
from rl_zoo.datasets.settings import shares, split_episodes
from rl_zoo.datasets.transitions import Transitions
from rl_zoo.envs.vector.normalization import get_statistics, set_statistics
from rl_zoo.envs.vector.view import EnvView
from tests.datasets.toy_play import HERE, record_scripted
from tests.helpers import QUICK, ROOT, TOYS, record, wait_for

ONE_UPDATE = "--max-updates 1 --eval-episodes 1"


def with_statistics(env):
    set_statistics(env, {name: value + 0.5 for name, value in get_statistics(env).items()})


@pytest.mark.parametrize("pool_bytes", [0, 2**30])
@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("CartPole-v1", "ppo", {}),
        ("CartPole-v1", "ppo", {"normalize": True, "frame_stack": 4}),
        ("CartPole-v1", "dqn", {"normalize": True, "frame_stack": 4}),
        (f"{HERE}:Beacon", "ppo", {"frame_stack": 3}),
        (f"{HERE}:Beacon", "ppo", {"normalize": True}),
        (f"{HERE}:Chain", "ppo", {}),
        (f"{TOYS}:Camera", "sac", {"normalize": {"norm_obs_keys": ["speed"]}}),
    ],
)
def test_batches_are_what_the_live_env_showed(zoo, monkeypatch, env, algo, settings, pool_bytes):
    # Pieces shorter than a stack, so that a stack spans several files.
    monkeypatch.setattr(recorder, "PIECE_BYTES", 32)
    env, seen = record_scripted("data", env, 2, algo=algo, prepare=with_statistics, **settings)
    batches = list(Transitions(open_dataset("data"), [0, 1], EnvView(env), pool_bytes).in_order(1, with_next=True))
    assert len(batches) == len(seen)
    for batch, (before, actions, rewards, after, dones, info) in zip(batches, seen, strict=True):
        for key, part in parts_of(before).items():
            np.testing.assert_array_equal(parts_of(batch.observations)[key], part)
            last = parts_of(info["terminal_observation"])[key] if dones[0] else parts_of(after)[key][0]
            np.testing.assert_allclose(parts_of(batch.next_observations)[key][0], last, rtol=1e-6)
        np.testing.assert_array_equal(batch.actions, actions)
        assert (batch.rewards, batch.terminated) == (rewards, dones)


def test_a_time_limit_is_not_terminal(zoo):
    record_scripted("data", "Pendulum-v1", 1, env_kwargs={"max_episode_steps": 5})
    (piece,) = open_dataset("data").read(0)
    assert (len(piece), len(piece.observations), piece.terminated) == (5, 6, False)


def test_a_pass_streams_every_step_once_in_little_memory(zoo):
    env, seen = record_scripted("data", f"{TOYS}:Walk", 60, env_kwargs={"size": 2500})
    steps = Transitions(open_dataset("data"), range(60), EnvView(env), pool_bytes=300_000)
    batches, firsts = steps.shuffled(16, np.random.default_rng(0)), []
    tracemalloc.start()
    while len(firsts) < 600:
        firsts += next(batches).observations[:, 0].tolist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    played = [float(step[0][0, 0]) for step in seen]
    assert firsts != played and sorted(firsts) == sorted(played)
    assert peak < 600 * 2500 * 4 / 3


@given(st.integers(3, 300), st.integers(0, 99))
def test_splits_share_out_whole_episodes(count, seed):
    splits = split_episodes(count, (80, 10, 10), seed)
    assert sorted(episode for split in splits for episode in split) == list(range(count))
    assert all(splits) and abs(len(splits.test) - count / 10) < 1


def test_a_split_depends_on_its_seed_alone():
    assert split_episodes(10, (60, 20, 20), 0) == ([0, 1, 3, 5, 6, 7], [4, 9], [2, 8])
    assert split_episodes(10, (60, 20, 20), 1).test != [2, 8]
    assert {shares(text) for text in ("80/10/10", "0.8,0.1,0.1", "80% 10% 10%", "[80, 10, 10]")} == {(80, 10, 10)}
    for text in ("80/20", "80/10/5", "0/50/50", "a/b/c", "110/-5/-5"):
        with pytest.raises(BadValue):
            shares(text)


def test_collect_records_whole_episodes_and_adds_new_ones(zoo):
    run = zoo.train(f"{QUICK} normalize:true frame_stack:2")
    said = zoo(f"collect {run} --episodes 5 --n-envs 2 -o data").out
    scored = zoo.json(f"evaluate {run} --episodes 5 --n-envs 2 --seed 0")["mean_return"]
    assert f"5 episodes of CartPole-v1, {5 * scored:,.0f} steps, mean return {scored:.2f}" in said
    zoo(f"collect {run} --episodes 5 --n-envs 2 -o data")
    dataset = open_dataset("data")
    starts = np.array([next(dataset.read(episode)).observations[0] for episode in range(10)])
    assert len(np.unique(starts, axis=0)) == 10
    assert starts.shape == (10, 4) and abs(starts).max() <= 0.05  # CartPole's own numbers.
    zoo.refuses(f"collect {run} -o data --env-kwargs sutton_barto_reward:true", "differs", "env_kwargs")
    zoo.refuses(f"collect {run} -o logs", "is not a dataset")
    zoo.refuses(f"collect {run} -o data/dataset.json/below", "Can't write")
    zoo.refuses(f"collect {run} -o new --keys left:0", "--keyboard")


def test_a_lost_life_ends_an_episode_but_not_the_game(zoo):
    record_scripted(
        "data", "BreakoutNoFrameskip-v4", 1, env_wrapper=["stable_baselines3.common.atari_wrappers.AtariWrapper"]
    )
    dataset = open_dataset("data")
    assert [episode.score is None for episode in dataset.episodes] == [True] * 4 + [False]
    assert next(dataset.read(0)).observations.shape[1:] == (84, 84, 1)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_recording_keeps_its_open_episode(zoo, stop):
    run = zoo.train(f"--env {TOYS}:Walk --env-kwargs size:30000 {QUICK} policy_kwargs.net_arch:[] --eval-freq -1")
    process = zoo.start(f"collect {run} --env-kwargs length:1000000 -o data")
    wait_for(lambda: Path("data/pieces/000001.npz").exists())
    os.kill(process.pid, stop)
    assert process.wait(60) == (-9 if stop == signal.SIGKILL else 130)
    dataset = open_dataset("data")
    (episode,) = dataset.episodes
    assert episode.score is None and sum(map(len, dataset.read(0))) == episode.steps >= 69


def test_what_a_kill_leaves_half_written_is_ignored_and_replaced(zoo):
    record_scripted("data", "CartPole-v1", 2)
    with open("data/index.jsonl", "a") as index:
        index.write('{"episode": 2, "st')
    for name in ("000002.npz", ".partial-1-000003.npz"):
        Path("data/pieces", name).write_bytes(b"PK")
    assert len(open_dataset("data").episodes) == 2
    record_scripted("data", "CartPole-v1", 1)
    dataset = open_dataset("data")
    assert [sum(map(len, dataset.read(index))) for index in range(3)] == [part.score for part in dataset.episodes]
    assert len(os.listdir("data/pieces")) == 3


def rewritten(name, change):
    def damage():
        with np.load("data/pieces/000001.npz") as saved:
            arrays = dict(saved)
        np.savez("data/pieces/000001.npz", **{**arrays, name: change(arrays[name])})

    return damage


def with_header(**changes):
    path = Path("data/dataset.json")
    return lambda: path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: shutil.rmtree("data"), "There is no dataset"),
        (lambda: os.remove("data/index.jsonl"), "no episode"),
        (lambda: os.remove("data/pieces/000001.npz"), "000001.npz is missing or damaged"),
        (lambda: os.truncate("data/pieces/000001.npz", 200), "000001.npz is missing or damaged"),
        (lambda: Path("data/index.jsonl").write_text("[]\n"), "line 1 is damaged"),
        (lambda: Path("data/dataset.json").write_text("{"), "dataset.json is damaged"),
        (with_header(format=2), "newer rl_zoo"),
        (with_header(env="Acrobot-v1"), "spaces don't match"),
        (rewritten("actions", lambda actions: actions.astype(object)), "allow_pickle"),
        (rewritten("actions", lambda actions: actions + 2), "outside Discrete(2)"),
        (rewritten("observations", lambda frames: frames[1:]), "not numbers of shape"),
        (rewritten("rewards", lambda rewards: rewards * np.nan), "NaN"),
    ],
)
def test_damage_is_named(zoo, damage, words):
    record_scripted("data", "CartPole-v1", 3)
    damage()
    zoo.refuses(f"clone data {ONE_UPDATE}", words)


def test_a_minari_dataset_loads_by_id_and_by_folder(zoo, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", os.path.abspath("minari"))
    env, buffers = gym.wrappers.TimeAwareObservation(gym.make("CartPole-v1", max_episode_steps=12)), []
    for seed in range(4):
        buffer, is_done = EpisodeBuffer(observations=[env.reset(seed=seed)[0]], actions=[]), False
        while not is_done:
            action = len(buffer) % 2 if seed else 0
            observation, reward, terminated, truncated, _ = env.step(action)
            names = ("observations", "actions", "rewards", "terminations", "truncations")
            for name, value in zip(names, (observation, action, reward, terminated, truncated), strict=True):
                getattr(buffer, name).append(value)
            is_done = terminated or truncated
        buffers.append(buffer)
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers("toys/scripted-v0", buffers, env)

    dataset = open_dataset("minari/toys/scripted-v0")
    assert [episode.score for episode in dataset.episodes] == [len(buffer) for buffer in buffers]
    assert [next(dataset.read(index)).terminated for index in range(4)] == [True, False, False, False]
    np.testing.assert_array_equal(next(dataset.read(1)).observations, buffers[1].observations)
    settings = record(zoo.json(f"clone toys/scripted-v0 {ONE_UPDATE}")["run"])["config"]["hyperparams"]
    assert settings["env_kwargs"] == {"max_episode_steps": 12}
    assert "TimeAwareObservation" in str(settings["env_wrapper"])


def test_a_dataset_of_format_1_still_opens(zoo):
    """Never write this archive again. A trained agent played it; the last episode has two pieces and no end."""
    shutil.unpack_archive(ROOT / "tests" / "data" / "dataset-format-1.tar.xz")
    assert str(open_dataset("data")) == "4 episodes of CartPole-v1, 150 steps, mean return 40.00"
    result = zoo.json(f"clone data {ONE_UPDATE}")
    assert result["episodes"] == {"train": 2, "dev": 1, "test": 1}
    assert record(result["run"])["config"]["hyperparams"]["env_kwargs"] == {"max_episode_steps": 40}
    record_scripted("data", "CartPole-v1", 1, env_kwargs={"max_episode_steps": 40})
    assert len(open_dataset("data").episodes) == 5
