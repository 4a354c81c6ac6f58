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
from rl_zoo.config.run_config import RunConfig
from rl_zoo.envs.builder import build_env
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


class KeepRollout(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        names = ("observations", "actions", "rewards", "episode_starts", "log_probs", "values", "returns")
        self.columns = {name: getattr(self.model.rollout_buffer, name).copy() for name in names}


def _train(algo, env, arguments, settings, **options):
    options |= {"seed": 0, "eval_freq": -1, "n_timesteps": 3 * STEPS, "env_kwargs": arguments, "sb3_defaults": True}
    options |= {"final_episodes": 0}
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


def test_envs_that_reset_on_the_next_step_all_store_the_same(zoo):
    expected, single = replay("wrapped", {})
    stored, run = replay("in_processes", {"shared_memory": False})
    np.testing.assert_equal(stored, expected)
    assert _scores(run) == _scores(single)


@pytest.mark.parametrize(
    "arguments",
    [
        {"outer": ["NormalizeReward"]},
        {"outer": ["ClipReward", "RecordEpisodeStatistics", "NormalizeReward"]},
        {"outer": ["ClipReward"], "mode": "SameStep"},
        {"inner": ["RecordEpisodeStatistics", "ClipReward"]},
        {"inner": ["RecordEpisodeStatistics", "NormalizeReward"], "mode": "SameStep", "in_processes": True},
    ],
)
def test_returns_are_the_envs_own_beneath_reward_wrappers(zoo, arguments):
    stored, run = replay("layered", arguments, engine="sb3")
    plain = rl_zoo.load(run, env_kwargs={"outer": [], "inner": [], "in_processes": False})
    assert rl_zoo.load(run).evaluate(6, n_envs=3).returns == plain.evaluate(6, n_envs=3).returns
    for slot, scores in enumerate(_scores(run)):
        assert len(scores) >= 4 and all(1 + slot <= total / length <= 1.5 + slot for total, length in scores)
    # The learner gets the wrapper's rewards.
    assert (stored["rewards"] % 0.25).any() or stored["rewards"].max() == 0.5


def _play_games(env, count):
    """Random play of the first env: each game's episode, the learner's rewards in it, and its number of dones."""
    generator, games, rewards, ends = np.random.default_rng(0), [], [], 0
    env.reset()
    while len(games) < count:
        _, reward, done, infos = env.step(generator.integers(env.action_space.n, size=env.num_envs))
        rewards, ends = [*rewards, reward[0]], ends + done[0]
        if "episode" in infos[0]:
            games.append(((infos[0]["episode"]["r"], infos[0]["episode"]["l"]), rewards, ends))
            rewards, ends = [], 0
    env.close()
    return games


def _build(env, n_envs=1, **arguments):
    config = RunConfig(algo="ppo", env=env, hyperparams={"env_kwargs": arguments})
    return build_env(config, "train", n_envs=n_envs, seed=0)


def invaders(num_envs, is_wrapped=False, **settings):
    from ale_py.vector_env import AtariVectorEnv

    env = AtariVectorEnv("space_invaders", num_envs, img_height=8, img_width=8, **settings)
    return gym.wrappers.vector.RecordEpisodeStatistics(env) if is_wrapped else env


@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        (f"{__name__}:invaders", {"episodic_life": True}),
        (f"{__name__}:invaders", {"life_loss_info": True, "autoreset_mode": "SameStep", "is_wrapped": True}),
        pytest.param("envpool:SpaceInvaders-v5", {"episodic_life": True, "reward_clip": True}, marks=needs_envpool),
    ],
)
def test_an_atari_vector_env_is_scored_by_whole_unclipped_games(env, arguments):
    (((score, length), rewards, ends),) = _play_games(_build(env, **arguments), 1)
    # The game has three lives, and an invader is worth 5 points or more.
    assert (ends, length, set(rewards)) == (3, len(rewards), {0, 1}) and score >= 5 * sum(rewards)
    if "invaders" in env:
        ((whole, raw, ends),) = _play_games(_build(env, reward_clipping=False), 1)
        assert whole == (score, length) == (sum(raw), len(raw)) and ends == 1


@needs_envpool
def test_envpool_tasks_train_with_their_settings(zoo):
    small = "-n 16 --seed 0 --eval-freq -1 --max-episode-steps 5 -params n_envs:2 n_steps:8 batch_size:16 n_epochs:1"
    # Gymnasium has retired this version, and EnvPool has not.
    assert record(zoo.train(f"--env envpool:Taxi-v3 {small}"))["steps"] == 16
    assert "so it is left out" in zoo("train --env envpool:CarRacing-v3 --dry-run --engine sb3 -params n_envs:1").err
    assert "MultiInputPolicy" in zoo("train --env envpool:MiniGrid-Empty-5x5-v0 --dry-run --engine sb3").out
    agent = rl_zoo.load(zoo.train(f"--env envpool:Breakout-v5 {small} --engine sb3"))
    settings = agent.config.hyperparams
    assert (settings["policy"], settings["clip_range"]) == ("CnnPolicy", "lin_0.1")
    assert settings["env_kwargs"]["episodic_life"] and settings["env_kwargs"]["reward_clip"]
    assert agent.model.observation_space.shape == (4, 84, 84)


def unseeded_pool(num_envs):
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs)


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
    zoo.refuses(f"train --env {__name__}:unseeded_pool", "would not reach", "`seed` argument")
    zoo.refuses("train --env envpool:CartPol-v1", "Did you mean 'CartPole-v1'")
    zoo.refuses("train --env envpool:CartPole-v1 --env-kwargs batch_size:2", "Remove batch_size")
    zoo.refuses("train --env envpool:CartPole-v1 --env-kwargs gravity:2", "gravity")


def test_envpool_says_how_it_is_installed(zoo, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    zoo.refuses("train --env envpool:CartPole-v1", "envpool:CartPole-v1 needs", "pip install", "envpool>=")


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
        is_real = buffer.idle is None or not buffer.idle[row]
        if is_real and (buffer.timeouts[row] or not buffer.dones[row]):
            assert buffer.next_masks[row].tolist() == mask_of(buffer.next_observations[row]).tolist()


def test_callbacks_reach_the_sub_envs(zoo):
    env = rl_zoo.load(zoo.train(f"--env {TOYS}:sync {PPO} --eval-freq -1")).make_env(3)
    env.set_attr("nan_at", 7, indices=1)
    assert env.get_attr("nan_at") == [None, 7, None]
    assert not env.has_attr("missing")


@pytest.mark.parametrize(("env", "step"), [(f"{TOYS}:sync", 48), (f"{TOYS}:SavesItself", 60), (HARVEST, 48)])
def test_an_env_that_can_be_saved_resumes_exactly(zoo, env, step):
    flags = f"--env {env} {PPO} normalize:true --eval-freq 24 --save-freq 48"
    assert_resumes_exactly(zoo, flags, crash_at=66, resume_from=step)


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
        ("Native -params addons:[adversary]", ["sit out steps", "adversary"]),
        ("Team -params addons:[episodic_curiosity]", ["sit out steps", "episodic_curiosity"]),
        ("layered --env-kwargs outer:[NormalizeObservation]", ["NormalizeObservation", "normalize: true"]),
        ("layered --env-kwargs inner:[NormalizeObservation]", ["NormalizeObservation", "normalize: true"]),
        ("layered --env-kwargs inner:[NormalizeObservation] in_processes:true", ["NormalizeObservation"]),
        ("layered --env-kwargs inner:[NormalizeReward,RecordEpisodeStatistics]", ["NormalizeReward"]),
        ("layered --env-kwargs inner:[NormalizeReward] in_processes:true", ["NormalizeReward"]),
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
