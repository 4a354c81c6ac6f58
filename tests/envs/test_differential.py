"""Seeded combinations of spaces, wrappers, scaling, stacking and callbacks, against a plain reference.

The learning rate is 0, so the saved policy is the one that acted: its outputs for the reference's observations show
what it was really given, on either engine. `RL_ZOO_DRAWS=500` tries more combinations.
"""

import copy
import os
import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

import rl_zoo
from tests.envs import reference
from tests.envs.logged_env import ACTIONS, OBSERVATIONS, observation_space, read_episodes
from tests.envs.reference import WRAPPERS, action_columns, is_picture, leaves, row_for_env, row_of_env_action

# The last five have scaled and raw pictures in a replay buffer, float16, and integers under HistoryWrapper.
DRAWS = range(int(os.environ.get("RL_ZOO_DRAWS", 0))) or [*range(10), 12, 19, 65, 71, 143]
SEED, PLAY_SEED, ROLLOUT, GAMMA = 10, 500, 8, 0.9
SINGLE, CONTINUOUS = ("discrete", "shifted", "count"), ("unit", "wide", "matrix", "boxes")
FITTING_ACTIONS = {
    "ppo": list(ACTIONS),
    "a2c": list(ACTIONS),
    "maskable_ppo": [*SINGLE, "counts", "multi", "binary", "choices"],
    "dqn": SINGLE,
    "td3": CONTINUOUS,
    "sac": CONTINUOUS,
}
# Without noise, so that each action shows what the policy saw. SAC's can't be switched off.
REPLAYING = {"dqn": {"exploration_initial_eps": 0, "exploration_final_eps": 0}, "td3": {"noise_type": None}, "sac": {}}


@dataclass
class Case:
    algo: str
    actions: str
    layout: str
    kinds: list
    wrappers: list
    scaled: list
    clip: float
    scales_rewards: bool
    depth: int
    rescales: bool
    masks: bool
    n_envs: int
    n_workers: int
    engine: str
    has_callback: bool
    is_vector_env: bool


def draw(number):
    rng = random.Random(number)
    algo, layout = rng.choice(list(FITTING_ACTIONS)), rng.choice(["plain", "plain", "dict", "tuple"])
    actions, kinds = rng.choice(FITTING_ACTIONS[algo]), rng.sample(list(OBSERVATIONS), 1 if layout == "plain" else 2)
    # Pictures that differ in where their channels lie are refused.
    kinds = ["picture"] * 2 if set(kinds) == {"picture", "planes"} else kinds
    space = observation_space(layout, kinds)
    wrappers = rng.sample(["limit", "skip", "delay", "clip"], rng.choice([0, 0, 1, 2]))
    fitting = [] if any(map(is_picture, leaves(space).values())) else ["flatten"]
    if isinstance(space, spaces.Box) and not is_picture(space):
        fitting += ["clock", *["history"] * 3 * (len(space.shape) == 1 and actions in ("unit", "wide"))]
    if fitting and rng.random() < 0.3:
        wrappers.append(rng.choice(fitting))
        space = spaces.Box(0, 1)
    boxes = [name for name, part in leaves(space).items() if isinstance(part, spaces.Box)]
    return Case(
        algo, actions, layout, kinds, wrappers,
        scaled=[name for name in boxes if rng.random() < 0.65],
        clip=rng.choice([10.0, 10.0, 1.2]),
        scales_rewards=rng.random() < 0.6,
        depth=rng.choice([1, 2, 3]) if len(boxes) == len(leaves(space)) else 1,
        rescales=rng.random() < 0.5,
        masks=algo == "maskable_ppo" or (algo == "dqn" and rng.random() < 0.3),
        n_envs=rng.choice([1, 2, 3]),
        n_workers=int(rng.random() < 0.12),
        engine=rng.choice(["auto", "auto", "sb3"]),
        has_callback=rng.random() < 0.4,
        is_vector_env=not wrappers and rng.random() < 0.35,
    )  # fmt: skip


def settings_of(case, folder):
    choices = action_columns(ACTIONS[case.actions]())[1]
    arguments = {"folder": str(folder), "layout": case.layout, "kinds": case.kinds, "actions": case.actions}
    settings = {
        "env_kwargs": {**arguments, "mask_sizes": [int(count) for _, count in choices if case.masks]},
        "env_wrapper": [WRAPPERS[name][0] for name in case.wrappers],
        "n_envs": case.n_envs,
        "learning_rate": 0,
        "gamma": GAMMA,
        "rescale_actions": case.rescales,
        "policy_kwargs": {"net_arch": [16]},
    }
    if case.scaled or case.scales_rewards:
        keys = {"norm_obs_keys": case.scaled} if any(case.scaled) else {}
        scaling = {"norm_obs": bool(case.scaled), "norm_reward": case.scales_rewards, "clip_obs": case.clip}
        settings["normalize"] = scaling | keys
    settings |= {"frame_stack": case.depth} if case.depth > 1 else {}
    if case.algo in REPLAYING:
        sizes = {"buffer_size": 100, "learning_starts": 0, "batch_size": 4, "train_freq": ROLLOUT, "gradient_steps": 1}
        return settings | sizes | REPLAYING[case.algo]
    settings["policy_kwargs"]["ortho_init"] = False
    return settings | {"n_steps": ROLLOUT} | ({} if case.algo == "a2c" else {"batch_size": ROLLOUT, "n_epochs": 1})


class Watcher(BaseCallback):
    def __init__(self):
        super().__init__()
        self.steps = []

    def _on_step(self):
        self.steps.append(copy.deepcopy({name: self.locals[name] for name in ("new_obs", "rewards", "dones", "infos")}))
        return True


def wrapped(case, path):
    """The episodes of a log as the case's wrappers give them, and their observation space."""
    episodes = []
    for episode in read_episodes(path):
        space = observation_space(case.layout, case.kinds)
        for name in case.wrappers:
            episode, space = WRAPPERS[name][1](episode, space)
        episodes.append(episode)
    return episodes, space


def batch_of(rows, key):
    parts = {name: np.stack([row[key][name] for row in rows]) for name in rows[0][key]}
    return parts.get("", parts)


def tensors_of(rows, key):
    parts = {name: torch.tensor(part, dtype=torch.float32) for name, part in leaves(batch_of(rows, key)).items()}
    return parts.get("", parts)


def assert_close(found, expected):
    assert leaves(found).keys() == leaves(expected).keys()
    for name, part in leaves(expected).items():
        actual = np.asarray(leaves(found)[name], float)
        # SB3's buffers give a single number an axis of its own.
        assert np.squeeze(actual).shape == np.squeeze(part).shape
        np.testing.assert_allclose(actual.reshape(np.shape(part)), part, rtol=2e-3, atol=2e-3)


def masks_of(case, rows):
    return {"action_masks": np.array([np.concatenate(row["mask"]) for row in rows])} if case.masks else {}


def check_actions(case, rows, chosen, is_scaled):
    space = ACTIONS[case.actions]()
    expected = [row_for_env(space, action, is_scaled) for action in chosen]
    assert_close([row_of_env_action(space, row["action"]) for row in rows], expected)


def check_masks_obeyed(case, rows):
    space = ACTIONS[case.actions]()
    for row in rows:
        chosen = row_of_env_action(space, row["action"]) - [start for start, _ in action_columns(space)[1]]
        assert all(mask[int(choice)] for mask, choice in zip(row["mask"], chosen, strict=True))


def check_likeliest_actions(case, model, rows):
    chosen = model.predict(batch_of(rows, "seen"), deterministic=True, **masks_of(case, rows))[0]
    check_actions(case, rows, chosen, case.rescales)


def check_rollout_buffer(case, model, steps):
    buffer, policy = model.rollout_buffer, model.policy
    rows = [step[index] for index in range(case.n_envs) for step in steps[-ROLLOUT:]]

    def column(array):
        return array if len(array) == len(rows) and case.n_envs > 1 else array.swapaxes(0, 1).reshape(len(rows), -1)

    for name, stored in leaves(buffer.observations).items():
        assert_close(stored.reshape(len(rows), -1), leaves(batch_of(rows, "seen"))[name].reshape(len(rows), -1))
    assert_close(column(buffer.episode_starts), [row["is_first"] for row in rows])
    check_actions(case, rows, buffer.actions, case.rescales)
    actions = torch.tensor(buffer.actions).float().reshape(len(rows), -1)
    actions = actions.ravel() if case.actions in SINGLE else actions
    values, log_probs, _ = policy.evaluate_actions(tensors_of(rows, "seen"), actions, **masks_of(case, rows))
    assert_close(buffer.values, values.numpy())
    assert_close(buffer.log_probs, log_probs.numpy())
    # A time limit is no terminal state, so the value of the last observation is added.
    is_cut = np.array([row["is_last"] and not row["terminated"] for row in rows])
    beyond = policy.predict_values(tensors_of(rows, "next_seen")).numpy().ravel()
    assert_close(column(buffer.rewards), [row["paid"] for row in rows] + GAMMA * is_cut * beyond)


def check_replay_buffer(case, model, rows, view):
    """Samples are the reference's transitions, and all of them: raw, and scaled by the last statistics."""
    space = ACTIONS[case.actions]()

    def joined(before, action, reward, after, is_terminal):
        sides = [np.ravel(parts[name]) for parts in (before, after) for name in view.spaces]
        return np.concatenate([*sides, action, np.ravel(reward), np.ravel(is_terminal)]).astype(float)

    for normalizer in {None, model.get_vec_normalize_env()}:
        scale = view.scale if normalizer else dict
        std = rows[-1]["reward_std"] if normalizer and case.scales_rewards else None
        expected = np.array([
            joined(
                scale(row["raw"]),
                row_of_env_action(space, row["action"]),
                row["reward"] if std is None else np.clip(row["reward"] / std, -10, 10),
                scale(row["next_raw"]),
                row["terminated"],
            )
            for row in rows
        ])  # fmt: skip
        batch, found = model.replay_buffer.sample(12 * len(rows), normalizer), {}
        for index, action in enumerate(batch.actions.numpy()):
            before, after = (
                {name: part[index].numpy() for name, part in leaves(side).items()}
                for side in (batch.observations, batch.next_observations)
            )
            reward, done = batch.rewards[index].numpy(), batch.dones[index].numpy()
            sample = joined(before, row_for_env(space, action, is_scaled=True), reward, after, done)
            found[sample.tobytes()] = sample
        for sample in found.values():
            assert_close(sample, expected[np.abs(expected - sample).sum(axis=1).argmin()])
        assert len(found) >= len(np.unique(expected.round(3), axis=0)) - 1


def check_callback(watcher, steps):
    for seen, rows, following in zip(watcher.steps, steps, [*steps[1:], None], strict=True):
        assert_close(seen["rewards"], [row["paid"] for row in rows])
        assert seen["dones"].tolist() == [row["is_last"] for row in rows]
        if following:
            assert_close(dict(leaves(seen["new_obs"])), dict(leaves(batch_of(following, "seen"))))
        for info, row in zip(seen["infos"], rows, strict=True):
            if row["is_last"]:
                assert_close(info["terminal_observation"], row["next_seen"])
                assert info["TimeLimit.truncated"] == (not row["terminated"])


@pytest.mark.parametrize("number", DRAWS)
def test_the_policy_the_buffer_and_the_env_get_what_the_reference_says(zoo, tmp_path, monkeypatch, number):
    print(case := draw(number))
    saved, save, watcher = [], BaseAlgorithm.save, Watcher()
    monkeypatch.setattr(BaseAlgorithm, "save", lambda model, *args: saved.append(model) or save(model, *args))
    env = "tests.envs.logged_env:" + ("together" if case.is_vector_env else "Logged")
    run = rl_zoo.train(
        case.algo, env, n_timesteps=2 * ROLLOUT * case.n_envs,
        hyperparams=settings_of(case, tmp_path), callbacks=[watcher] * case.has_callback, seed=SEED, sb3_defaults=True,
        engine=case.engine, n_workers=0 if case.is_vector_env else case.n_workers, eval_freq=-1, verbose=0,
    )  # fmt: skip
    model, replays = saved[-1], case.algo in REPLAYING
    envs, (space, *_) = zip(*(wrapped(case, tmp_path / f"{SEED + i}.log") for i in range(case.n_envs)), strict=True)
    has_raw_picture = any(
        part.shape[-1:] == (3,) and is_picture(part) for name, part in leaves(space).items() if name not in case.scaled
    )
    view = reference.View(space, case.scaled, case.clip, case.depth, replays and (case.depth > 1 or has_raw_picture))
    steps = list(reference.transitions(envs, view, GAMMA, case.scales_rewards))
    rows = [row for step in steps for row in step]
    assert len(steps) == 2 * ROLLOUT
    assert all(ACTIONS[case.actions]().contains(row["action"]) for row in rows)
    if case.masks and "skip" not in case.wrappers:
        check_masks_obeyed(case, rows)
    if case.has_callback:
        check_callback(watcher, steps)
    with torch.no_grad():
        check_replay_buffer(case, model, rows, view) if replays else check_rollout_buffer(case, model, steps)
    if case.algo in ("dqn", "td3"):
        check_likeliest_actions(case, model, rows)

    (score,) = rl_zoo.load(run).evaluate(1, seed=PLAY_SEED).returns
    played = read_episodes(tmp_path / f"{PLAY_SEED}.log")[0]
    assert score == pytest.approx(sum(entry["reward"] for entry in played[1:]), abs=1e-4)
    episode = wrapped(case, tmp_path / f"{PLAY_SEED}.log")[0][0]
    steps = reference.transitions([[episode, episode[:1]]], view, GAMMA, scales_rewards=False, is_training=False)
    check_likeliest_actions(case, model, [row for (row,) in steps])
