"""Envs that are vectors already, and envs of many agents."""

import importlib.util
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.save_util import load_from_pkl

import rl_zoo
from rl_zoo.addons import Addon
from tests.envs.scripted_vectors import mask_of, transition
from tests.helpers import ROOT, assert_resumes_exactly, record, weights

TOYS = "tests.envs.scripted_vectors"
HARVEST = f"{ROOT}/examples/harvest.py:Harvest"
STEPS, GAMMA = 24, 0.9
PPO = f"-n {3 * STEPS} --seed 0 --eval-episodes 3 -params n_envs:3 n_steps:8 batch_size:24 n_epochs:1"
needs_envpool = pytest.mark.skipif(not importlib.util.find_spec("envpool"), reason="EnvPool is not installed")

# Those in which no env ever waits for another.
IN_STEP = [
    ("sync", {"mode": "NextStep"}),
    ("sync", {"mode": "SameStep"}),
    ("sync", {"mode": "Disabled"}),
    ("in_processes", {}),
    ("sb3", {}),
]
WAITING = [
    ("Native", {}),
    ("wrapped", {}),
    ("in_processes", {"shared_memory": False}),
    ("Team", {}),
    ("Team", {"late": True}),
    ("Team", {"length": 3}),
]


class KeepRollout(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        names = ("observations", "actions", "rewards", "episode_starts", "log_probs", "values", "returns")
        self.columns = {name: getattr(self.model.rollout_buffer, name).copy() for name in names}


def _train(algo, env, arguments, settings, **options):
    options |= {"seed": 0, "eval_freq": -1, "n_timesteps": 3 * STEPS, "env_kwargs": arguments, "sb3_defaults": True}
    return rl_zoo.train(algo, env if ":" in env else f"{TOYS}:{env}", hyperparams={"n_envs": 3, **settings}, **options)


def rollout(env, arguments, **options):
    """What PPO stored, by step and env, and the policy that played."""
    keep, settings = KeepRollout(), {"n_steps": STEPS, "batch_size": 3 * STEPS, "learning_rate": 1e-30, "gamma": GAMMA}
    _train("ppo", env, arguments, {**settings, "n_epochs": 1}, callbacks=[keep], **options)
    return keep.columns, keep.model.policy


def replay(env, arguments, **options):
    """What DQN stored, by step and env, and its run."""
    settings = {"learning_starts": 36, "train_freq": 4, "gradient_steps": 1, "batch_size": 8, "buffer_size": 300}
    run = _train("dqn", env, arguments, settings, save_replay_buffer=True, **options)
    buffer = load_from_pkl(run / "replay_buffer.pkl")
    names = ("observations", "actions", "rewards", "next_observations", "dones", "timeouts")
    return {name: getattr(buffer, name)[:STEPS] for name in names}, run


def _episodes(run):
    return [path.read_text().splitlines()[2:] for path in sorted(Path(run).glob("*.monitor.csv"))]


def _scores(run):
    return [[tuple(map(float, line.split(",")[:2])) for line in lines] for lines in _episodes(run)]


def test_vector_envs_store_and_log_what_single_envs_do(zoo):
    expected_rollout, _ = rollout("Scripted", {})
    expected_replay, single = replay("Scripted", {})
    assert 0 < expected_replay["timeouts"].sum() < expected_replay["dones"].sum()
    assert not (expected_replay["dones"].any(axis=1) == expected_replay["dones"].all(axis=1)).all()
    for env, arguments in IN_STEP:
        np.testing.assert_equal(rollout(env, arguments)[0], expected_rollout, f"{env} {arguments}")
        stored, run = replay(env, arguments)
        np.testing.assert_equal(stored, expected_replay, f"{env} {arguments}")
        assert _scores(run) == _scores(single)


def _assert_nothing_is_skipped(observations, actions, length):
    """Each env's own column holds its episodes in order, step by step, whatever lies between them."""
    for index in range(3):
        state = np.float32([index, 0, 0, 0])
        for seen, action in zip(observations[:, index], actions[:, index, 0], strict=True):
            if seen[0] == index:
                assert seen.tolist() == state.tolist()
                state, _, *ends = transition(state, action, length)
                state = np.float32([index, state[1] + 1, 0, 0]) if any(ends) else state
        assert state[1] >= 4


@pytest.mark.parametrize(("env", "arguments"), WAITING)
def test_an_env_that_waits_puts_only_real_steps_in_a_replay_buffer(zoo, env, arguments):
    stored, run = replay(env, arguments)
    length, returns = arguments.get("length"), [[[]] for _ in range(3)]
    for step, slot in np.ndindex(STEPS, 3):
        row = {name: column[step, slot] for name, column in stored.items()}
        following, reward, terminated, truncated = transition(row["observations"], row["actions"][0], length)
        assert (row["next_observations"].tolist(), row["rewards"]) == (following.tolist(), reward)
        assert bool(row["dones"] and not row["timeouts"]) == terminated
        if row["observations"][0] == slot:
            assert bool(row["timeouts"]) == truncated
            returns[slot][-1].append(reward)
            returns[slot] += [[]] * (terminated or truncated)
        if not row["dones"] and step + 1 < STEPS:
            assert stored["observations"][step + 1, slot].tolist() == following.tolist()
    _assert_nothing_is_skipped(stored["observations"], stored["actions"], length)
    assert _scores(run) == [[(sum(rewards), len(rewards)) for rewards in column[:-1]] for column in returns]
    assert (stored["observations"][..., 0] == np.arange(3)).all() == bool(length)


@pytest.mark.parametrize("engine", ["sb3", "compiled"])
@pytest.mark.parametrize(("env", "arguments"), [WAITING[0], WAITING[4]])
def test_an_env_that_waits_puts_only_real_steps_in_a_rollout(zoo, env, arguments, engine):
    stored, policy = rollout(env, arguments, engine=engine)
    observations, actions = stored["observations"], stored["actions"]
    with torch.no_grad():
        _, log_probs, _ = policy.evaluate_actions(
            torch.tensor(observations).flatten(0, 1), torch.tensor(actions).ravel()
        )
        np.testing.assert_allclose(stored["log_probs"].ravel(), log_probs, atol=1e-5)
        for step, slot in np.ndindex(STEPS - 1, 3):
            following, reward, terminated, truncated = transition(observations[step, slot], actions[step, slot, 0])
            if not stored["episode_starts"][step + 1, slot]:
                assert not (terminated or truncated)
                assert observations[step + 1, slot].tolist() == following.tolist()
            elif not terminated:
                reward += GAMMA * policy.predict_values(torch.tensor(following[None])).item()
            assert stored["rewards"][step, slot] == pytest.approx(reward, abs=1e-5)
    _assert_nothing_is_skipped(observations, actions, None)


def test_continuous_actions_of_a_waiting_env_are_those_that_were_taken(zoo):
    settings = {"learning_starts": 36, "train_freq": 12, "batch_size": 8, "buffer_size": 300}
    run = _train("sac", "Native", {"continuous": True}, settings, save_replay_buffer=True, engine="sb3")
    buffer = load_from_pkl(run / "replay_buffer.pkl")
    assert (buffer.observations[:STEPS, :, 0] != np.arange(3)).any()
    taken = np.floor((buffer.actions[:STEPS, :, 0] + 1) * 1.5)
    np.testing.assert_equal(buffer.rewards[:STEPS], 1 + buffer.observations[:STEPS, :, 0] + 0.25 * taken)


@needs_envpool
def test_envpool_stores_what_gymnasiums_cartpole_gives(zoo):
    arguments, single = {"max_episode_steps": 14}, gym.make("CartPole-v1").unwrapped

    def step(observation, action):
        single.reset()
        single.state = observation.astype(float)
        return single.step(int(action))[:3]

    stored, run = replay("envpool:CartPole-v1", arguments)
    played, policy = rollout("envpool:CartPole-v1", arguments)
    assert 0 < stored["timeouts"].sum() < stored["dones"].sum()
    for slot in range(3):
        age = 0
        for row in (dict(zip(stored, values, strict=True)) for values in zip(*(c[:, slot] for c in stored.values()))):  # noqa: B905
            following, reward, terminated = step(row["observations"], row["actions"][0])
            assert age or np.abs(row["observations"]).max() <= 0.05
            np.testing.assert_allclose(row["next_observations"], following, atol=1e-5)
            assert (row["rewards"], row["dones"], row["timeouts"]) == (reward, terminated or age == 13, age == 13)
            age = 0 if row["dones"] else age + 1
        age = 0
        for index in range(STEPS - 1):
            following, reward, terminated = step(played["observations"][index, slot], played["actions"][index, slot, 0])
            assert played["episode_starts"][index + 1, slot] == (terminated or age == 13)
            reward += (age == 13) * GAMMA * policy.predict_values(torch.tensor(following[None])).item()
            assert played["rewards"][index, slot] == pytest.approx(reward, abs=1e-4)
            age = 0 if played["episode_starts"][index + 1, slot] else age + 1

    np.testing.assert_equal(replay("envpool:CartPole-v1", arguments)[0], stored)
    agent = rl_zoo.load(run)
    firsts = [agent.make_env(seed=seed).reset().tolist() for seed in (1, 1, 2**32 - 1)]
    assert firsts[0] == firsts[1] != firsts[2]
    assert "not exact" in zoo(f"train --resume {run} -n 96").err
    zoo.refuses("train --env envpool:CartPol-v1", "Did you mean 'CartPole-v1'")
    zoo.refuses("train --env envpool:CartPole-v1 --env-kwargs batch_size:2", "Remove batch_size")
    zoo.refuses("train --env envpool:CartPole-v1 --env-kwargs gravity:2", "gravity")


def test_envpool_says_how_it_is_installed(zoo, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    zoo.refuses("train --env envpool:CartPole-v1", "envpool:CartPole-v1 needs", 'pip install ".[envpool]"')


def test_every_command_works_on_a_team(zoo):
    wrapper = "vec_env_wrapper:stable_baselines3.common.vec_env.VecCheckNan"
    run = zoo.train(f"--env {HARVEST} {PPO} n_envs:6 normalize:true frame_stack:2 {wrapper} -n 384 --eval-freq 192")
    assert [len(lines) for lines in _episodes(run)] == [2] * 6
    assert np.load(run / "evaluations.npz")["results"].shape == (2, 3)
    assert zoo.json(f"evaluate {run} --episodes 4") == zoo.json(f"evaluate {run} --episodes 4")
    assert zoo(f"enjoy {run} --no-render --episodes 3 --n-envs 3 --reward-log played").out.count("Episode") == 3
    assert sum(map(len, _episodes("played"))) >= 3
    assert "0 actions differed" in zoo(f"export {run}").out
    zoo(f"record-video {run} -n 4")
    assert list(run.rglob("*.mp4"))


@pytest.mark.parametrize(("n_envs", "games"), [(1, [(3, 0), (3, 1), (3, 2)]), (6, [(3, 0), (2, 0), (3, 1)])])
def test_a_team_is_scored_by_whole_games(zoo, n_envs, games):
    agent, expected = rl_zoo.load(zoo.train(f"--env {TOYS}:Team {PPO} --eval-freq -1 --sb3-defaults")), []
    for first, game in games:
        total = 0.0
        for index in range(first, first + 3):
            state, ends = np.float32([index, game, 0, 0]), []
            while not any(ends):
                state, reward, *ends = transition(state, agent.model.predict(state, deterministic=True)[0])
                total += reward
        expected.append(total / 3)
    result = agent.evaluate(3, seed=3, n_envs=n_envs)
    assert sorted(result.returns) == pytest.approx(sorted(expected))
    assert result.lengths == [4] * 3


@pytest.mark.parametrize("env", ["sync", "Native", "sb3"])
def test_an_endless_episode_is_cut_at_the_cap_and_the_others_are_whole(zoo, env):
    run = zoo.train(f"--env {TOYS}:{env} {PPO} --eval-freq -1 --max-episode-steps 9")
    result = rl_zoo.load(run, env_kwargs={"endless": 1}).evaluate(15, n_envs=3)
    assert (result.capped, result.lengths.count(9)) == (5, 5)
    for total, length in zip(result.returns, result.lengths, strict=True):
        assert length in (2, 3, 4, 9) and 1 <= total / length <= 3.5
    assert sum(1 <= total / length <= 1.5 for total, length in zip(result.returns, result.lengths, strict=True)) == 5


def test_an_endless_game_is_cut_at_the_cap(zoo):
    run = zoo.train(f"--env {TOYS}:Team --env-kwargs length:-1 {PPO} --max-episode-steps 9")
    result = rl_zoo.load(run).evaluate(2)
    assert (result.capped, result.lengths) == (2, [9, 9])


def test_the_env_gives_its_size_and_its_own_monitors_scores(zoo):
    flags = "-n 48 --seed 0 -params n_steps:8 batch_size:24 monitor_kwargs.info_keywords:[depth]"
    run = zoo.train(f"--env {TOYS}:sb3_with_clipped_rewards {flags}")
    assert len(_episodes(run)) == rl_zoo.load(run).config.n_envs == 3
    returns, lengths, _, depths = np.loadtxt([line for lines in _episodes(run) for line in lines], delimiter=",").T
    assert (returns >= lengths).all() and (depths == lengths).all()


@pytest.mark.parametrize("env", ["sync", "Native"])
def test_masks_follow_the_observations(zoo, env):
    zoo.train(f"--algo maskable_ppo --env {TOYS}:{env} --env-kwargs masked:true {PPO}")


@pytest.mark.parametrize(("env", "mode"), [("sync", "SameStep"), ("Native", "NextStep")])
def test_a_replay_buffer_gets_the_mask_of_each_final_observation(zoo, env, mode):
    _, run = replay(env, {"masked": True, "mode": mode}, engine="sb3")
    buffer = load_from_pkl(run / "replay_buffer.pkl")
    for row in np.ndindex(STEPS, 3):
        if buffer.timeouts[row] or not buffer.dones[row]:
            assert buffer.next_masks[row].tolist() == mask_of(buffer.next_observations[row]).tolist()


def test_callbacks_reach_the_sub_envs(zoo):
    env = rl_zoo.load(zoo.train(f"--env {TOYS}:sync {PPO} --eval-freq -1")).make_env(3)
    env.set_attr("nan_at", 7, indices=1)
    assert env.get_attr("nan_at") == [None, 7, None]
    assert not env.has_attr("missing")


@pytest.mark.parametrize("env", [f"{TOYS}:sync", f"{TOYS}:SavesItself", HARVEST])
def test_an_env_that_can_be_saved_resumes_exactly(zoo, env):
    flags = f"--env {env} {PPO} normalize:true --eval-freq 24 --save-freq 48"
    assert_resumes_exactly(zoo, flags, crash_at=60, resume_from=48)


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ("Native --env-kwargs locked:true", "the state of Native can't be saved"),
        ("DrawsFromTheSystem", "state that a pickle misses"),
    ],
)
def test_any_other_says_that_its_resume_is_not_exact(zoo, env, reason):
    run = zoo.train(f"--env {TOYS}:{env} {PPO}")
    before = weights(run / f"{env.split()[0]}.zip")
    said = zoo(f"train --resume {run} -n 96").err
    assert "not exact" in said and reason in said and "the open episodes start again" in said
    assert record(run)["steps"] == 96 and not torch.equal(weights(run / f"{env.split()[0]}.zip"), before)


class WrapsEachEnv(Addon):
    def wrap_env(self, env, role):
        return gym.Wrapper(env)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("sync -params env_wrapper:gymnasium.wrappers.FlattenObservation", ["env_wrapper", "Use vec_env_wrapper"]),
        (f"sync -params addons:[{__name__}.WrapsEachEnv]", ["an add-on wraps single envs"]),
        ("Native -params addons:[adversary]", ["adversary"]),
        ("Native --n-workers 1", ["Leave out --n-workers"]),
        ("Native -params n_envs:6", ["n_envs is 6", "has 3 envs"]),
        ("Team -params n_envs:4", ["n_envs is 4", "a multiple of 3"]),
        ("Team --env-kwargs unlike:true", ["a has the action_space Discrete(3) and c has Discrete(4)"]),
        ("Team --env-kwargs vanishes:true", ["no end to the episode of a"]),
        ("Native --env-kwargs mode:null", ["metadata['autoreset_mode']"]),
        ("Native --env-kwargs mode:SameStep", ["no 'final_obs'"]),
        ("Native --env-kwargs mode:Disabled", ["reset_mask"]),
        ("sync --env-kwargs nan_at:2", ["(env 0) gave a reward that is NaN", "step 6"]),
        ("sb3_normalized", ["VecNormalize", "normalize: true"]),
        ("no_vector", ["no vector env"]),
    ],
)
def test_what_cannot_work_is_refused(zoo, flags, words):
    zoo.refuses(f"train {PPO} --env {TOYS}:{flags}", *words)


def test_settings_are_checked_against_the_size_that_the_env_gives(zoo):
    zoo.refuses(f"train --algo ars --env {TOYS}:Native", "ars plays one env")
    zoo.refuses("train --env pettingzoo.classic.tictactoe.tictactoe:env", "turn-based", "PettingZoo-v0")
