import shutil

import pytest

from rl_zoo.games.game_file import read_game_file
from tests.helpers import ROOT


@pytest.fixture
def edit(tmp_path):
    """A copy of the example's file, with one piece of text replaced."""
    path = shutil.copytree(ROOT / "examples/games/catch", tmp_path / "catch") / "catch.yml"
    original = path.read_text()

    def edited(old="", new=""):
        assert old in original
        path.write_text(original.replace(old, new, 1))
        return path

    return edited


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[100, 100, 240, 280]", "100, 100, 240, 280"),
        ("[100, 100, 240, 280]", "{top: 100, left: 100, width: 240, height: 280}"),
        ("[none, left, right]", "[[], Left Arrow, [RIGHT]]"),
        ("size: [12, 12]", "size: 12x12, Grey: yes"),
        ("size: [12, 12]", "size: 12"),
        ("step_rate: 15", "Step-Rate: '15'"),
        ("pictures/anchor.png", "pictures\\anchor.png"),
        ("keys: enter", "keys: [Return]"),
    ],
)
def test_other_spellings_mean_the_same(edit, old, new):
    assert read_game_file(edit()) == read_game_file(edit(old, new))


def test_a_script_taps_and_waits(edit):
    file = read_game_file(edit("restart: esc", "restart: [esc, wait 0.5s, ctrl+r, {wait: 2}, 1]"))
    assert file.restart == ({"esc"}, 0.5, {"ctrl", "r"}, 2, {"1"})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format: 1", "format: 2\nnew_key: 1", "reads format 1, not 2"),
        ("step_rate", "step_rat", "line 9: a game file has no key 'step_rat'. Did you mean 'step_rate'?"),
        ("step_rate: 15", "step_rate: 15\nStep rate: 3", "set again"),
        ("step_rate: 15", "socket: {port: 1}", "either 'screen' or 'socket'"),
        ("left, right]", "left, rihgt]", "Did you mean 'right'?"),
        ("[none, left, right]", "none, left, right", "expected a list"),
        ("left, right]", "left, Left]", "left is listed twice"),
        ("left, right]", "left, f8]", "Choose another hotkey"),
        ("[86, 6, 60, 28]", "[86, 6, 246, 34]", "line 13: values.score: the region [86, 6, 246, 34] leaves"),
        ("[86, 6, 60, 28]", "[86, 6]", "expected [left, top, width, height]"),
        ("[120, 20]", "[320, 20]", "outside the game"),
        (", max_change: 1", "", "needs 'max_change'"),
        ("digits: digits", "digits: digits, bar: '#ff0000'", "exactly one of"),
        ("digits: digits", "sent: score", "only an emulator"),
        ("digits: digits", "digits: nowhere", "--digits score=NUMBER"),
        ("pictures/won.png", "pictures/win.png", "--cut won"),
        ("pictures/won.png", "catch.py", "can't be read as a picture"),
        ("[4, 6, 78, 28]", "[4, 6, 20, 20]", "does not fit its region"),
        ("anchor:", "#", "needs 'anchor'"),
        ("  paused:", "  resting:", "needs a menu named 'paused'"),
        ("death_penalty: 1", "death_penalty: -1", "with no minus"),
        ("death_penalty: 1", "reward_function: rewards.py:mine", "there is no file"),
        ("death_penalty: 1", "reward_function: math.sqrt", "(frame, values, previous)"),
        ("", "", "DISPLAY is not set"),
    ],
)
def test_a_mistake_is_explained_before_any_folder_is_made(zoo, edit, tmp_path, old, new, words):
    zoo.refuses(f"train --env {edit(old, new)}", words)
    assert not (tmp_path / "logs").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-params n_envs:2", "can't be 2 envs"),
        ("--n-eval-envs 3", "can't be 3 envs"),
        ("--vec-env subproc", "worker processes"),
        ("--n-workers 1", "worker processes"),
        ("--eval-env CartPole-v1", "--eval-env can't be used with a game"),
        ("--algo sac", "can't choose the Discrete actions"),
        ("--env missing.yml", "Can't read"),
    ],
)
def test_what_one_game_can_not_do_is_refused(zoo, emulator, flags, words):
    zoo.refuses(f"train --env {emulator.file()} {flags}", words)
    assert emulator.requests == []


def test_a_game_with_no_reward_is_refused(zoo, emulator):
    zoo.refuses(f"train --env {emulator.file(values=None)}", "gives no reward")
