"""Console wrappers, and the quicker Atari preprocessing."""

import os
import signal

import ale_py  # noqa: F401
import gymnasium as gym
import numpy as np
import pytest
import vizdoom.gymnasium_wrapper  # noqa: F401
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack, VecTransposeImage

import rl_zoo
from rl_zoo import wrappers
from rl_zoo.envs.adapters import layers_of
from rl_zoo.experiment.building.envs import make_env
from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.report.run_logs import logged_metrics, training_episodes
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import QUICK_REPLAY, ROOT, TOYS, record, wait_for

BREAKOUT = "BreakoutNoFrameskip-v4"


@pytest.mark.parametrize("env_id", ["VizdoomBasic-v1", "VizdoomBasic-MultiBinary-v1"])
def test_combinations_press_dooms_buttons(zoo, env_id):
    combinations = [["move left"], "ATTACK", [], [1], *(["MOVE_RIGHT + attack"] if "Multi" in env_id else [])]
    with wrappers.ButtonCombinations(gym.make(env_id), combinations) as env:
        env.reset(seed=0)
        pressed = []
        for action in range(env.action_space.n):
            env.step(action)
            pressed.append(env.unwrapped.game.get_last_action())
    assert pressed == [[1, 0, 0], [0, 0, 1], [0, 0, 0], [0, 1, 0], [0, 1, 1]][: len(combinations)]


def test_ctrl_c_spares_doom_until_the_run_has_saved(zoo):
    run = "logs/dqn/VizdoomBasic-MultiBinary-v1_1"
    flags = "--eval-freq -1 --resume-interval 0 -params learning_starts:1e6 train_freq:100 buffer_size:200"
    process = zoo.start(f"train -conf {ROOT}/examples/vizdoom.yml {flags}")
    saved = wait_for(lambda: record(run).get("resume_steps"))
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 130, process.output()
    assert record(run)["resume_steps"] >= saved
    assert "Traceback" not in process.output()


def test_the_doom_example_trains_and_counts_frames(zoo):
    run = zoo.train(f"-conf {ROOT}/examples/vizdoom.yml {QUICK_REPLAY} buffer_size:200 --eval-freq -1 --log-interval 1")
    assert record(run)["spaces"] == {"observations": "Box(2, 48, 64)", "actions": "Discrete(5)"}
    frames = logged_metrics(RunDir(run))["time/total_frames"]
    assert frames.values.tolist() == (4 * frames.steps).tolist()
    assert zoo.json(f"evaluate {run} --episodes 1")["episodes"] == 1


def test_atari_games_lie_on_the_curve_at_the_step_that_ended_them(zoo):
    ends = []

    class Ends(BaseCallback):
        def _on_step(self):
            ends.extend(self.num_timesteps for info in self.locals["infos"] if "episode" in info)
            return True

    settings = {"n_envs": 2, "learning_starts": 1000, "buffer_size": 100}
    run = rl_zoo.train("dqn", BREAKOUT, hyperparams=settings, n_timesteps=900, eval_freq=-1, seed=0, callbacks=[Ends()])
    assert len(ends) > 2 and training_episodes(RunDir(run))["train/return"].steps.tolist() == ends


def test_a_subset_of_actions_by_name_or_number_keeps_masks_right():
    assert wrappers.ActionSubset(gym.make(BREAKOUT), ["noop", "LEFT", 2, "1"]).actions == [0, 3, 2, 1]
    plain, cut = gym.make("Taxi-v4"), wrappers.ActionSubset(gym.make("Taxi-v4"), [5, 0, 2])
    assert cut.reset(seed=3)[1]["action_mask"].tolist() == plain.reset(seed=3)[1]["action_mask"][[5, 0, 2]].tolist()
    ours, theirs = cut.step(1), plain.step(0)
    assert (ours[0], ours[4]["action_mask"].tolist()) == (theirs[0], theirs[4]["action_mask"][[5, 0, 2]].tolist())


def test_crop_grey_and_resize():
    picture = gym.make(BREAKOUT).reset(seed=0)[0]
    env = wrappers.Resize(wrappers.Grey(wrappers.Crop(gym.make(BREAKOUT), top=34, bottom=16, right=8)), 80, 38)
    brightness = picture[34:194, :152] @ [0.299, 0.587, 0.114]
    observation = env.reset(seed=0)[0]
    assert observation in env.observation_space
    np.testing.assert_allclose(observation[..., 0], brightness.reshape(80, 2, 38, 4).mean(axis=(1, 3)), atol=1)


@pytest.mark.parametrize(
    ("env", "wrapper", "words"),
    [
        ("VizdoomBasic-v1", "ButtonCombinations: {combinations: [[atack]]}", "Did you mean 'ATTACK'"),
        ("VizdoomBasic-v1", "ButtonCombinations: {combinations: [[0, 2]]}", "max_buttons_pressed: 0"),
        ("VizdoomBasic-v1", "ButtonCombinations: {combinations: attack}", "must be a list"),
        ("VizdoomBasic-v1", "Grey: {}", "add SelectObservation"),
        ("CartPole-v1", "ButtonCombinations: {combinations: [[0]]}", "use ActionSubset"),
        ("CartPole-v1", "ActionSubset: {actions: [0, 2]}", "at most 1"),
        ("CartPole-v1", "Resize: {}", "needs a picture"),
        (BREAKOUT, "Crop: {top: 34, bottom: 194}", "pixels to cut off each edge"),
        (f"{TOYS}:Goals", "SelectObservation: {}", "They have: here, there"),
    ],
)
def test_a_wrong_console_setting_is_explained(zoo, tmp_path, env, wrapper, words):
    (tmp_path / "c.yml").write_text(f"default:\n  n_timesteps: 9\n  env_wrapper:\n    - rl_zoo.wrappers.{wrapper}\n")
    zoo.refuses(f"train --algo dqn --env {env} -conf c.yml", "c.yml, line 3", words)


def test_atari_steps_are_exactly_sb3s():
    config = resolve(Request({"algo": "a2c", "env": BREAKOUT}))
    ours = make_env(config, "train", 2, seed=5)
    theirs = VecTransposeImage(VecFrameStack(make_atari_env(BREAKOUT, 2, seed=5), 4))
    assert "_SkipWithoutDrawing" in [type(layer).__name__ for layer in layers_of(ours.unwrapped.envs[0])]
    np.testing.assert_equal(ours.reset(), theirs.reset())
    games = 0
    for actions in np.random.default_rng(0).integers(4, size=(350, 2)):
        (*mine, my_infos), (*expected, infos) = ours.step(actions), theirs.step(actions)
        games += sum(info.pop("episode", {}).get("r") is not None for info in (*my_infos, *infos))
        np.testing.assert_equal((mine, my_infos), (expected, infos))
    assert games >= 4
    assert mine[0].flags.c_contiguous
