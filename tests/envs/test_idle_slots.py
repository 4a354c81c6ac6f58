"""Vectors in which some envs sit out steps: each real transition is learnt from once, and counted once."""

from collections import Counter

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import ReplayBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.save_util import load_from_pkl

import rl_zoo
from rl_zoo.datasets.opening import open_dataset
from rl_zoo.replay import store
from tests.envs import scripted_vectors
from tests.envs.scripted_vectors import transition
from tests.helpers import assert_resumes_exactly, record

TOYS, GAMMA = scripted_vectors.__name__, 0.9
ROLLOUTS = {"n_steps": 16, "batch_size": 8, "n_epochs": 1, "learning_rate": 1e-30, "gae_lambda": 0.0}
REPLAY = {"learning_starts": 48, "train_freq": 4, "gradient_steps": 1, "batch_size": 8, "buffer_size": 600}
ENVS = [("Native", {}), ("wrapped", {}), ("Team", {}), ("Team", {"late": True}), ("Team", {"absent": "a"})]


@pytest.fixture
def taken(monkeypatch):
    """The state and the action of each step that any Scripted or Team really takes."""
    steps = []

    def logged(state, action, length=None):
        steps.append((*state.tolist(), int(action)))
        return transition(state, action, length)

    monkeypatch.setattr(scripted_vectors, "transition", logged)
    return steps


class Watch(BaseCallback):
    """Keeps the minibatches of one epoch of each rollout, and what the env had done by the end of training."""

    def __init__(self, taken):
        super().__init__()
        self.log, self.batches = taken, []

    def _on_training_start(self):
        self.log.clear()

    def _on_step(self):
        assert self.num_timesteps == len(self.log)
        return True

    def _on_rollout_end(self):
        if hasattr(self.model, "rollout_buffer"):
            self.batches += self.model.rollout_buffer.get(8)

    def _on_training_end(self):
        self.taken = list(self.log)


def train(taken, algo, env, arguments, settings, **options):
    watch, settings = Watch(taken), {"n_envs": 3, "gamma": GAMMA, **settings}
    options = {"seed": 0, "eval_freq": -1, "n_timesteps": 72, "sb3_defaults": True, "final_episodes": 0, **options}
    run = rl_zoo.train(algo, f"{TOYS}:{env}", hyperparams=settings, env_kwargs=arguments, callbacks=[watch], **options)
    assert record(run)["steps"] == len(watch.taken) >= 72
    return watch, run


def steps_in(observations, actions):
    return [tuple(row) for row in torch.cat([observations, actions.reshape(-1, 1)], 1).tolist()]


@pytest.mark.parametrize(("env", "arguments"), ENVS)
def test_an_epoch_holds_each_real_step_once_with_its_own_target(zoo, taken, env, arguments):
    watch, _ = train(taken, "ppo", env, arguments, ROLLOUTS)
    learnt = [step for batch in watch.batches for step in steps_in(batch.observations, batch.actions)]
    assert Counter(learnt) == Counter(watch.taken)
    assert all(2 <= len(batch.actions) <= 8 for batch in watch.batches)
    for step, target in zip(learnt, torch.cat([batch.returns for batch in watch.batches]), strict=True):
        following, reward, terminated, _ = transition(step[:4], step[4])
        value = 0 if terminated else watch.model.policy.predict_values(torch.tensor(following[None])).item()
        assert target.item() == pytest.approx(reward + GAMMA * value, abs=1e-4)


@pytest.mark.parametrize(
    ("algo", "env", "arguments", "settings"),
    [
        ("a2c", "Team", {}, {"n_steps": 5, "addons": ["normalize_advantages", "rnd"]}),
        ("trpo", "Team", {}, {"n_steps": 16, "batch_size": 8, "n_critic_updates": 1}),
        ("maskable_ppo", "Native", {"masked": True}, ROLLOUTS),
        ("ppo_lstm", "Team", {"late": True}, {**ROLLOUTS, "policy_kwargs": {"lstm_hidden_size": 4}}),
    ],
)
def test_every_kind_of_rollout_leaves_idle_rows_out(zoo, taken, algo, env, arguments, settings):
    watch, _ = train(taken, algo, env, arguments, settings)
    learnt = []
    for batch in watch.batches:
        real = getattr(batch, "mask", torch.ones(len(batch.actions))) > 0
        learnt += steps_in(batch.observations[real], batch.actions[real])
        if algo == "ppo_lstm":
            # Each sequence must meet the memory that it was played with.
            _, log_probs, _ = watch.model.policy.evaluate_actions(
                batch.observations, batch.actions.long().ravel(), batch.lstm_states, batch.episode_starts
            )
            torch.testing.assert_close(log_probs[real], batch.old_log_prob[real])
    assert Counter(learnt) == Counter(watch.taken)


@pytest.mark.parametrize(
    ("env", "arguments", "settings"),
    [
        ("Native", {}, {}),
        ("Team", {"absent": "a"}, {"n_steps": 3}),
        ("Team", {"late": True}, {"prioritized_replay": {"alpha": 1e-9}}),
    ],
)
def test_replay_draws_each_real_step_equally_often(zoo, taken, env, arguments, settings):
    watch, run = train(taken, "dqn", env, arguments, REPLAY | settings, save_replay_buffer=True)
    batch = load_from_pkl(run / "replay_buffer.pkl").sample(200 * len(watch.taken))
    drawn = steps_in(batch.observations, batch.actions)
    counts = Counter(drawn)
    assert counts.keys() == set(watch.taken) and 140 < min(counts.values()) <= max(counts.values()) < 260

    actions = {step[:4]: step[4] for step in watch.taken}
    for step, row in {step: row for row, step in enumerate(drawn)}.items():
        state, total, ends = step[:4], 0.0, [False, False]
        for depth in range(settings.get("n_steps", 1)):
            if state in actions and not any(ends):
                following, reward, *ends = transition(state, actions[state])
                state, total = tuple(following.tolist()), total + GAMMA**depth * reward
        assert batch.rewards[row].item() == pytest.approx(total)
        assert (tuple(batch.next_observations[row].tolist()), batch.dones[row].item()) == (state, ends[0])


def test_fine_tuning_keeps_the_idle_rows_of_a_saved_buffer_out(zoo, taken):
    watch, run = train(taken, "dqn", "Team", {}, REPLAY, save_replay_buffer=True)
    parent = watch.model.replay_buffer
    child = load_from_pkl(zoo.train(f"-i {run}/Team.zip -n 3 --save-replay-buffer") / "replay_buffer.pkl")
    assert child.pos > parent.pos and parent.idle.any()
    np.testing.assert_equal(child.idle[: parent.pos], parent.idle[: parent.pos])
    zoo.refuses(f"train -i {run}/Team.zip -n 3 --env {TOYS}:Scripted", "sat out steps")


def test_hindsight_takes_steps_and_goals_from_real_episodes(zoo, taken):
    settings = {**REPLAY, "replay_buffer_class": "HerReplayBuffer"}
    watch, run = train(taken, "dqn", "GoalTeam", {"late": True}, settings, save_replay_buffer=True)
    buffer = watch.model.replay_buffer
    ended = {step[:2] for step in watch.taken if any(transition(step[:4], step[4])[2:])}
    whole = {step for step in watch.taken if step[:2] in ended}
    batch = buffer.sample(3000)
    assert set(steps_in(batch.observations["observation"], batch.actions)) == whole
    assert (buffer.ep_length > 0).sum() == len(whole)
    assert (batch.observations["desired_goal"][:, :2] == batch.observations["observation"][:, :2]).all()
    np.testing.assert_equal(load_from_pkl(run / "replay_buffer.pkl").ep_length, buffer.ep_length)


def test_statistics_are_those_of_the_real_steps(zoo, taken):
    watch, run = train(taken, "ppo", "Team", {"late": True}, {**ROLLOUTS, "normalize": True})
    normalizer = load_from_pkl(next(run.rglob("vecnormalize.pkl")))
    about_to_act = [start.observation for start in watch.training_env.unwrapped.playing.values()]
    seen, returns, running = np.array([step[:4] for step in watch.taken] + about_to_act), [], Counter()
    for step in watch.taken:
        running[step[:2]] = GAMMA * running[step[:2]] + transition(step[:4], step[4])[1]
        returns.append(running[step[:2]])
    for moments, values in ((normalizer.obs_rms, seen), (normalizer.ret_rms, np.array(returns))):
        assert type(moments) is RunningMeanStd and round(moments.count) == len(values)
        np.testing.assert_allclose([moments.mean, moments.var], [values.mean(0), values.var(0)], rtol=1e-4)
    assert PPO.load(run / "Team.zip").rollout_buffer_class is RolloutBuffer


def test_evaluations_come_once_in_each_period_of_real_steps(zoo):
    flags = "--env-kwargs absent:b -n 72 --eval-freq 12 --eval-episodes 1 -params n_steps:4 batch_size:12 n_epochs:1"
    run = zoo.train(f"--env {TOYS}:Team --seed 0 {flags}")
    *periodic, last = np.load(run / "evaluations.npz")["timesteps"]
    assert [step // 12 for step in periodic] == [1, 2, 3, 4, 5] and any(step % 12 for step in periodic)
    assert last == record(run)["steps"]


@pytest.mark.parametrize(
    "flags",
    [
        "Team -params prioritized_replay:true n_steps:2 normalize:true",
        "GoalTeam -params replay_buffer_class:HerReplayBuffer",
    ],
)
def test_a_replay_buffer_with_idle_rows_resumes_exactly(zoo, monkeypatch, flags):
    # Chunks of two observations, so that rows which a later save passes over are missed.
    monkeypatch.setattr(store, "CHUNK_BYTES", 96)
    flags += " learning_starts:20 train_freq:2 batch_size:16 buffer_size:150 --env-kwargs absent:b"
    flags = f"--algo dqn -n 90 --seed 0 --eval-episodes 1 --save-freq 30 --env {TOYS}:{flags}"
    assert_resumes_exactly(zoo, flags, crash_at=75, resume_from=62)


class OwnReplay(ReplayBuffer):
    pass


class OwnOrder(RolloutBuffer):
    def get(self, batch_size=None):
        yield self._get_samples(np.arange(self.buffer_size))


def test_a_buffer_that_cannot_leave_idle_rows_out_is_refused(zoo):
    train = f"train --env {TOYS}:Team -n 24 --sb3-defaults"
    zoo.refuses(f"{train} --algo dqn -params replay_buffer_class:{__name__}.OwnReplay", "sit out steps", "OwnReplay")
    zoo.refuses(f"{train} --algo dqn -params optimize_memory_usage:true", "sit out steps", "optimize_memory_usage")
    zoo.refuses(f"{train} -params rollout_buffer_class:{__name__}.OwnOrder", "sit out steps", "OwnOrder")


@pytest.mark.parametrize(("absent", "episodes"), [("c", 1), ("a", 5)])
def test_collect_finishes_without_an_agent_and_records_only_real_steps(zoo, absent, episodes):
    flags = f"--env-kwargs absent:{absent} -n 12 --eval-freq -1 -params n_steps:8 batch_size:24 n_epochs:1"
    zoo(f"collect {zoo.train(f'--env {TOYS}:Team {flags}')} --episodes {episodes} -o data")
    dataset = open_dataset("data")
    assert len(dataset.episodes) == episodes
    for index, episode in enumerate(dataset.episodes):
        (piece,) = dataset.read(index)
        steps = [transition(*step) for step in zip(piece.observations, piece.actions, strict=False)]
        np.testing.assert_equal(piece.observations[1:], [step[0] for step in steps])
        assert piece.observations[0, 2] == 0 and any(steps[-1][2:]) and episode.score == sum(piece.rewards)
