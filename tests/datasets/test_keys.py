"""Recording and taking over, with real key events that xdotool sends to an Xvfb desktop."""

import contextlib
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import BadValue
from rl_zoo.datasets.folder import FolderDataset
from rl_zoo.datasets.opening import open_dataset
from rl_zoo.experiment.building.envs import make_env
from rl_zoo.games.controls import Controls, bindings
from rl_zoo.games.keyboard import combination
from tests.datasets.toy_play import HERE
from tests.helpers import ROOT, record, wait_for
from tests.toy_emulator import LENGTH, ToyEmulator


def focus_window(desktop, title):
    def search():
        # SDL replaces its first window, so one that is found may be gone a moment later.
        found = subprocess.run(["xdotool", "search", "--onlyvisible", "--class", "."], capture_output=True, text=True)
        names = {
            window: subprocess.getoutput(f"xdotool getwindowname {int(window)}") for window in found.stdout.split()
        }
        return [window for window, name in names.items() if title in name]

    (window,) = wait_for(search)
    desktop.xdotool("windowfocus", "--sync", window)


def executed():
    """The actions that Echo has been given."""
    path = Path("executed.txt")
    return [float(word) for word in path.read_text().split()] if path.exists() else []


def recorded_actions():
    dataset = FolderDataset(Path("data")) if Path("data/dataset.json").exists() else None
    pieces = [piece for episode in range(len(dataset.episodes) if dataset else 0) for piece in dataset.read(episode)]
    return [action for piece in pieces for action in piece.actions.flatten().tolist()]


def hold(desktop, key, action):
    """Keep a key down until the env has had its action three more times."""
    before = executed().count(action)
    desktop.xdotool("keydown", key)
    wait_for(lambda: executed().count(action) >= before + 3)
    desktop.xdotool("keyup", key)


def test_with_no_idle_action_each_tap_is_one_step(zoo, desktop):
    process = zoo.start("collect --keyboard --env FrozenLake-v1 --env-kwargs is_slippery:false --episodes 1 -o data")
    focus_window(desktop, "Recording FrozenLake-v1")
    for key in ("Down", "x", "Down", "Right", "Right", "Down", "Right"):
        desktop.xdotool("key", key)
        time.sleep(0.35)
    assert process.wait(30) == 0, process.output()
    dataset = open_dataset("data")
    assert recorded_actions() == [1, 1, 2, 2, 1, 2]
    assert (list(dataset.read(0))[-1].observations[-1], dataset.episodes[0].score) == (15, 1)
    assert json.loads(Path("data/index.jsonl").read_text().splitlines()[0])["player"] == "person"


def test_held_keys_play_in_real_time_until_escape(zoo, desktop):
    process = zoo.start(f"collect --keyboard --env {HERE}:Echo --keys a:-4 shift+1:9 none:0 -o data")
    focus_window(desktop, "Recording Echo")
    time.sleep(0.2)
    assert executed() == []
    hold(desktop, "a", -4)
    wait_for(lambda: executed()[-1] == 0)
    hold(desktop, "Shift_L+1", 9)
    desktop.xdotool("key", "Escape")
    assert process.wait(30) == 0, process.output()
    assert recorded_actions() == executed()
    assert executed()[0] == -4


def test_a_screen_game_is_played_in_its_own_window(zoo, desktop):
    catch = shutil.copytree(ROOT / "examples/games/catch", "catch")
    zoo.spawn([sys.executable, f"{catch}/catch.py", "--seed", 0], env={**os.environ, "SDL_VIDEODRIVER": "x11"})
    process = zoo.start(f"collect --keyboard --env {catch}/catch.yml --episodes 1000 -o data")
    wait_for(lambda: "Play in the game's window" in process.output())
    for key, action in (("Left", 1), ("Right", 2)):
        desktop.xdotool("keydown", key)
        wait_for(lambda action=action: recorded_actions().count(action) >= 5)
        desktop.xdotool("keyup", key)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130, process.output()
    assert desktop.keys_down() == set()

    # The basket, in the bottom row of the picture, went the way of the keys.
    dataset, moves = open_dataset("data"), {1: 0, 2: 0}
    for piece in (piece for episode in range(len(dataset.episodes)) for piece in dataset.read(episode)):
        for action, move in zip(piece.actions, np.diff(piece.observations[:, -1, :, 0].argmax(1)), strict=True):
            moves[action] = moves.get(action, 0) + move
    assert moves[1] < 0 < moves[2]
    assert zoo.json("clone data --split 100/0/0 --max-updates 1")["evaluation"] is None
    zoo.refuses(f"train --algo dqn --env {catch}/catch.yml -params addons:override", "can't be told from yours")


def test_an_emulator_is_played_in_our_window(zoo, desktop):
    with contextlib.closing(ToyEmulator(Path.cwd())) as emulator:
        process = zoo.start(f"collect --keyboard --env {emulator.file()} --episodes 1 -o data")
        focus_window(desktop, "Recording toy")
        desktop.xdotool("keydown", "a")
        assert process.wait(30) == 0, process.output()
    assert recorded_actions() == [1] * LENGTH
    # The last point is scored behind the game-over screen.
    assert open_dataset("data").mean_return == LENGTH - 1


def test_an_override_is_executed_stored_and_marked(zoo, desktop):
    flags = f"--algo sac --env {HERE}:Echo --engine sb3 --eval-freq -1 --save-replay-buffer -n 3000 --sb3-defaults"
    process = zoo.start(f"train {flags} -params learning_starts:3000 buffer_size:4000 addons:override")
    focus_window(desktop, "Training sac on Echo")
    hold(desktop, "Right", 10)
    hold(desktop, "Shift_L", 0)
    hold(desktop, "Left", -10)
    # At the env's own pace, the rest would take over a minute.
    desktop.xdotool("key", "Tab")
    assert process.wait(45) == 0, process.output()
    run, actions = Path("logs/sac/Echo_1"), np.array(executed())
    buffer = pickle.loads((run / "replay_buffer.pkl").read_bytes())
    np.testing.assert_allclose(10 * buffer.actions[:3000, 0, 0], actions, atol=1e-5)
    np.testing.assert_array_equal(buffer.next_observations[:3000, 0, 0], actions)
    np.testing.assert_array_equal(buffer.overrides[:3000, 0], np.isin(actions, (-10, 0, 10)))
    assert "override/steps" in (run / "progress.csv").read_text()

    zoo(f"enjoy {run} --no-render -n 1")
    assert "Override depends on timing" in zoo(f"train --resume {run} -n 3002").err
    assert record(run)["steps"] == 3002
    marks = pickle.loads((run / "replay_buffer.pkl").read_bytes()).overrides
    np.testing.assert_array_equal(marks, buffer.overrides)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train --algo ppo -params addons:override", "on-policy"),
        ("train --algo dqn -params addons:override n_envs:2", "one env"),
        ("train --algo dqn -params addons:override", "no display"),
        ("train --algo dqn -params addons:[{override:{keys:{a:5}}}]", "not an action of Discrete(2)"),
        ("collect --keyboard --env CartPole-v1 -o data", "no display"),
        ("collect --keyboard -o data", "--env"),
        ("collect --keyboard --env CartPole-v1 --keys lfet:0 -o data", "Did you mean 'left'"),
        ("collect --keyboard --env CartPole-v1 --keys left:0.5 -o data", "not an action"),
        ("collect --keyboard --env CartPole-v1 -params gamma:0.9 -o data", "no use for"),
        ("collect --keyboard --env Humanoid-v5 -o data", "no usual keys"),
    ],
)
def test_refusals_leave_no_folder(zoo, line, words):
    zoo.refuses(line, words)
    assert not Path("logs").exists() and not Path("data").exists()


def test_keys_as_people_type_them():
    expected = {combination("left"): 0, combination("up+space"): [1, 0.5], frozenset(): 2}
    for typed in (
        ["left:0", "up+space:[1,0.5]", "none:2"],
        "Left=0, Space+Up=[1, 0.5], noop=2",
        ["left:", "0", "up+space:", "[1,", "0.5]", "none:", "2"],
        {"ArrowLeft": 0, "up + space": [1, 0.5], None: 2},
    ):
        assert bindings(typed) == expected
    for typed in ("left", "left:0 LEFT:1", "esc:1", "none:0", "up:1,0", ""):
        with pytest.raises(BadValue):
            bindings(typed)


@pytest.mark.parametrize(
    ("env", "keys", "action"),
    [
        ("CartPole-v1", "right+x", 1),
        ("CartPole-v1", "x", None),
        ("Taxi-v4", "5", 5),
        ("LunarLanderContinuous-v3", "left+up", [-1, 1]),
        ("PongNoFrameskip-v4", "right+space", 4),
        ("PongNoFrameskip-v4", "right+up", 2),
    ],
)
def test_usual_keys(env, keys, action):
    controls = Controls(make_env(RunConfig(env=env), "evaluate", 1, 0), env)
    np.testing.assert_equal(controls.action(combination(keys)), action)
    # What is printed can be given back as --keys.
    assert bindings(str(controls)).keys() >= controls.actions.keys()
