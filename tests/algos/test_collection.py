"""Collecting through programs must give, bit for bit, the run that the ordinary loops give.

Other tests compare those loops with stock SB3.
"""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.running_mean_std import RunningMeanStd

from rl_zoo.algos.collection.chunks import Chunks
from rl_zoo.engine.observations import update_moments
from rl_zoo.engine.programs.program import call
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import TOYS, record
from tests.resume_cases import fingerprint

NET = "policy_kwargs.net_arch:[8]"
ON = f"-params {NET} n_envs:3 n_steps:16"
PPO = f"{ON} batch_size:16 n_epochs:1"
OFF = f"-params {NET} learning_starts:30 batch_size:8 buffer_size:100 train_freq:1 gradient_steps:1"
DQN = f"{OFF} n_steps:1 target_update_interval:7 exploration_fraction:0.7"
MIXED = f"--env {TOYS}:Mixed --env-kwargs"
PENDULUM = "--env Pendulum-v1 --compiled-env false --env-kwargs max_episode_steps:11"
POLE = "--env CartPole-v1 --env-kwargs max_episode_steps:15"
WRAPPER = f"vec_env_wrapper:{TOYS}:NoisyRewards"
CASES = {
    "ppo": f"ppo {POLE} {PPO} n_envs:12 normalize:true frame_stack:3",
    "ppo-sde": f"ppo {PENDULUM} {PPO} use_sde:true sde_sample_freq:5 policy_kwargs.squash_output:true normalize:true",
    "ppo-dict": f"ppo {MIXED} continuous:true {PPO} normalize:'dict(norm_obs_keys=[\"single\"], clip_obs=1)'",
    "ppo-boxes": f"ppo {MIXED} kind:boxes {PPO} n_envs:9 normalize:true frame_stack:2 --n-eval-envs 2",
    "ppo-vec-wrapper": f"ppo {POLE} {PPO} {WRAPPER} normalize:true --best-by train",
    "ppo-workers": f"ppo {MIXED} kind:discrete {PPO} --n-workers 2",
    "ppo-stop-reward": f"ppo {POLE} {PPO} --stop-reward 14",
    "a2c": f"a2c {MIXED} kind:multi {ON} n_steps:5 normalize:'dict(norm_obs=False)' learning_rate:lin_1e-2",
    "dqn": f"dqn {POLE} {DQN} n_envs:2 train_freq:4 gradient_steps:3 normalize:true frame_stack:2 double_q:true",
    "dqn-dict": f"dqn {MIXED} kind:dict {DQN} learning_rate:lin_1e-2 exploration:exponential --max-updates 77"
    " --sb3-defaults",
    "dqn-dueling": f"dqn {POLE} {DQN} dueling:true train_freq:3",
    "sac-n-steps": f"sac {PENDULUM} {OFF} n_steps:4 n_envs:2 buffer_size:40 normalize:true",
    "dqn-n-steps": f"dqn {POLE} {DQN} n_steps:3 train_freq:3 normalize:true",
    "dqn-vec-wrapper": f"dqn {POLE} {DQN} {WRAPPER} n_envs:2",
    "qrdqn": f"qrdqn {POLE} {DQN} policy_kwargs.n_quantiles:5 n_steps:3 train_freq:5",
    "sac": f"sac {PENDULUM} {OFF} learning_rate:lin_1e-2 --stop-patience 1 --eval-freq 20",
    "sac-boxes": f"sac {MIXED} kind:boxes continuous:true {OFF} n_envs:2 gradient_steps:-1 normalize.clip_obs:1",
    "sac-sde": f"sac {PENDULUM} {OFF} use_sde:true sde_sample_freq:3 train_freq:8 n_envs:2 use_sde_at_warmup:true",
    "droq": f"sac {PENDULUM} {OFF} gradient_steps:3 policy_delay:2 policy_kwargs.dropout_rate:0.1",
    "tqc": f"tqc {PENDULUM} {OFF} train_freq:2 gradient_steps:3 target_update_interval:2 qf_learning_rate:0.01",
    "crossq": f"crossq {PENDULUM} {OFF} ent_coef:0.1",
    "td3": f"td3 {PENDULUM} {OFF} n_envs:2 noise_type:ornstein-uhlenbeck noise_std:0.5",
    "ddpg": f"ddpg {PENDULUM} {OFF} train_freq:[2,episode] gradient_steps:-1 noise_type:normal noise_std:0.2",
}


def by_ordinary_loops(patch):
    patch.setattr("rl_zoo.experiment.manager.allow_chunks", lambda *_: None)
    patch.setattr("rl_zoo.experiment.evaluation.play_greedily", lambda *_: None)
    patch.setattr("rl_zoo.algos.collection.rollout.single_step", lambda engine, env, actions: env.step(actions))


@pytest.mark.parametrize("case", CASES)
def test_a_run_is_the_same_wherever_its_chunks_end(zoo, monkeypatch, case):
    flags = f"-n 200 --seed 1 --eval-freq 70 --eval-episodes 3 --save-freq 90 --save-replay-buffer --algo {CASES[case]}"
    take, lengths, chance = Chunks.take, [], random.Random(0)

    def uneven_take(chunks, steps, episodes):
        chunks.pace = chance.choice([1, 2, 7, 1000])
        lengths.append(take(chunks, steps, chance.choice([1, episodes])))
        return lengths[-1]

    monkeypatch.setattr(Chunks, "take", uneven_take)
    quick = zoo.train(flags)
    assert max(lengths) > 2
    by_ordinary_loops(monkeypatch)
    ordinary = zoo.train(flags)
    assert fingerprint(quick) == fingerprint(ordinary)
    assert (
        len({(record(run)["steps"], record(run)["updates"], record(run)["reason"]) for run in (quick, ordinary)}) == 1
    )
    # What follows shows that the envs, the wrappers, the buffer and the generators were left alike too.
    for run in (quick, ordinary):
        zoo(f"train --resume {run} -n 300 --max-updates 1000")
    assert fingerprint(quick) == fingerprint(ordinary)


@pytest.mark.parametrize("case", ["ppo", "ppo-dict", "sac-boxes"])
def test_a_callback_that_only_looks_changes_nothing(zoo, case):
    flags = f"-n 200 --seed 1 --algo {CASES[case]}"
    assert fingerprint(zoo.train(flags)) == fingerprint(zoo.train(f"{flags} -params callback:{TOYS}:Idle"))


@pytest.mark.parametrize("case", ["ppo", "ppo-dict"])
def test_a_callback_sees_and_changes_the_normaliser_as_in_sb3(zoo, monkeypatch, case):
    flags = f"-n 400 --seed 1 --algo {CASES[case]} -params callback:{TOYS}:TunesTheNormalizer"
    quick = zoo.train(flags)
    by_ordinary_loops(monkeypatch)
    assert fingerprint(quick) == fingerprint(zoo.train(flags))


def test_acting_and_updates_alternate_within_one_call_of_a_kernel(zoo, monkeypatch):
    take, updates = Chunks.take, []

    def counting_take(chunks, steps, episodes):
        before, chunks.pace = chunks.model._n_updates, 1000
        taken = take(chunks, steps, episodes)
        updates.append(chunks.model._n_updates - before)
        return taken

    monkeypatch.setattr(Chunks, "take", counting_take)
    run = RunDir(zoo.train(f"--algo sac --env Pendulum-v1 -n 330 {OFF}"))
    assert (updates, run.record()["updates"], run.record()["setup"]["env_engine"]) == ([299], 300, "compiled")


@settings(max_examples=30)
@given(st.integers(1, 128), st.integers(1, 3), st.sampled_from([np.float32, np.float64]), st.integers(0, 99))
def test_running_statistics_round_as_sb3s_do(n, width, dtype, seed):
    tracker, moments = RunningMeanStd(shape=(width,)), np.repeat([[0], [1], [1e-4]], width, axis=1)
    for batch in np.random.default_rng(seed).normal(3, 5, (3, n, width)).astype(dtype):
        tracker.update(batch)
        call(update_moments, batch.astype(float), dtype is np.float32, moments, np.zeros(n))()
    assert moments.tolist() == [tracker.mean.tolist(), tracker.var.tolist(), [tracker.count] * width]
