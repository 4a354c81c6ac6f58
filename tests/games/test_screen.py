"""The example game in its own process, on Xvfb, with real key events."""

import contextlib
import os
import re
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from Xlib import X, display

from rl_zoo.games.game_file import Region
from rl_zoo.games.sources.base import GameError
from rl_zoo.games.vision.images import read_image
from tests.helpers import ROOT, record, wait_for

NONE, LEFT, RIGHT = range(3)


class Catch:
    def __init__(self, zoo, folder):
        self.zoo = zoo
        self.folder = shutil.copytree(ROOT / "examples/games/catch", folder / "catch")
        self.file = self.folder / "catch.yml"
        self.start()

    def start(self, **variables):
        command = [sys.executable, self.folder / "catch.py", "--seed", 0]
        self.process = self.zoo.spawn(command, env={**os.environ, "SDL_VIDEODRIVER": "x11", **variables})

    def close(self):
        self.process.kill()
        self.process.wait()

    def add(self, text):
        self.file.write_text(f"{self.file.read_text()}{text}\n")

    def shows(self, text):
        return text in self.zoo(f"game check {self.file}").out


@pytest.fixture
def catch(desktop, zoo, tmp_path):
    return Catch(zoo, tmp_path)


def basket(env):
    return np.flatnonzero(env.unwrapped.render()[-3, :, 2]).mean()


def test_keys_are_held_and_move_the_game(catch, desktop, make):
    env = make(catch.file)
    check_env(env.unwrapped)
    assert env.reset()[1] == {"score": 0, "lives": 3}
    start = basket(env)
    for _ in range(3):
        env.step(LEFT)
        assert desktop.keys_down() == {"Left"}
    assert basket(env) < start
    env.step(RIGHT)
    assert desktop.keys_down() == {"Right"}
    env.close()
    assert desktop.keys_down() == set()


def test_a_whole_game_is_scored_from_its_pixels(catch, desktop, make):
    env, rewards, is_over = make(catch.file), [], False
    env.reset()
    while not is_over:
        _, reward, is_over, _, info = env.step(RIGHT)
        rewards.append(reward)
        # A banner is blue, and nothing else in the field is.
        assert (env.unwrapped.render()[125, 45] != (30, 40, 70)).any()
    assert desktop.keys_down() == set()
    # With this seed, the first fruit falls on the right.
    assert info["score"] >= 1 and info["ending"] == "death"
    assert sum(rewards) == info["score"] - 3
    assert env.reset()[1] == {"score": 0, "lives": 3}


def test_the_hotkey_pauses_and_resumes(catch, desktop, make):
    env = make(catch.file)
    env.reset()
    env.step(LEFT)
    desktop.xdotool("key", "F8")
    wait_for(lambda: env.unwrapped.game._is_on_hold)
    with ThreadPoolExecutor() as pool:
        step = pool.submit(env.step, RIGHT)
        try:
            wait_for(lambda: catch.shows("paused: seen"), 30)
            wait_for(lambda: desktop.keys_down() == set(), 30)
            assert not step.done()
        finally:
            desktop.xdotool("key", "F8")
        assert not any(step.result(60)[2:4])
    assert desktop.keys_down() == {"Right"}


class OtherWindow:
    """Beside the game, as a terminal would be."""

    def __init__(self):
        self.server = display.Display()
        root = self.server.screen().root
        self.game = root.translate_coords(root, 200, 200).child
        self.window = root.create_window(400, 20, 100, 100, 0, X.CopyFromParent, event_mask=X.KeyPressMask)
        self.window.map()

    def give_focus_to(self, window):
        self.server.set_input_focus(window, X.RevertToPointerRoot, X.CurrentTime)
        self.server.sync()

    def count_new_keys(self):
        self.server.sync()
        return sum(self.server.next_event().type == X.KeyPress for _ in range(self.server.pending_events()))

    def close(self):
        self.server.close()


@pytest.mark.parametrize("follows_pointer", [False, True])
def test_no_key_is_pressed_while_another_window_has_the_focus(catch, desktop, make, capfd, follows_pointer):
    env = make(catch.file)
    env.reset()
    env.step(LEFT)
    env.step(NONE)
    with contextlib.closing(OtherWindow()) as other, ThreadPoolExecutor() as pool:
        desktop.xdotool("mousemove", "450", "50")
        other.give_focus_to(X.PointerRoot if follows_pointer else other.window)
        step = pool.submit(env.step, RIGHT)
        try:
            wait_for(lambda: step.done() or "does not have the focus" in capfd.readouterr().err, 30)
            assert not step.done() and desktop.keys_down() == set() and other.count_new_keys() == 0
            desktop.xdotool("key", "x")
            wait_for(other.count_new_keys, 30)
        finally:
            other.give_focus_to(other.game)
        assert not any(step.result(60)[2:4])
        assert desktop.keys_down() == {"Right"}

        # A key that is down is let go of within the step, before it can repeat there.
        other.give_focus_to(other.window)
        env.unwrapped.game.source.tick()
        assert desktop.keys_down() == set()


def test_a_game_with_no_click_waits_for_the_focus(catch, desktop, make, capfd):
    catch.file.write_text(re.sub(r"click: \[.*?\]", "", catch.file.read_text()))
    wait_for(lambda: catch.shows("title: seen"))
    with contextlib.closing(OtherWindow()) as other, ThreadPoolExecutor() as pool:
        # As a window manager does, put the game in a frame, which itself never has the focus.
        frame = other.server.screen().root.create_window(100, 80, 240, 300, 0, X.CopyFromParent)
        frame.map()
        other.game.reparent(frame, 0, 20)
        other.give_focus_to(other.window)
        reset = pool.submit(make(catch.file).reset)
        try:
            wait_for(lambda: reset.done() or "does not have the focus" in capfd.readouterr().err, 30)
        finally:
            other.give_focus_to(other.game)
        assert reset.result(60)[1] == {"score": 0, "lives": 3} and other.count_new_keys() == 0


def test_a_person_can_play_while_the_env_only_watches(catch, desktop, make):
    env = make(catch.file)
    env.unwrapped.presses_keys = False
    env.reset()
    start = basket(env)
    desktop.xdotool("keydown", "Left")
    for _ in range(4):
        env.step(RIGHT)
    assert desktop.keys_down() == {"Left"} and basket(env) < start


def test_an_error_releases_the_keys(catch, desktop, make):
    (catch.folder / "broken.py").write_text("def reward(frame, values, previous):\n    return 1 / 0\n")
    catch.add("reward_function: broken.py:reward")
    env = make(catch.file)
    env.reset()
    with pytest.raises(ZeroDivisionError):
        env.step(LEFT)
    assert desktop.keys_down() == set()


def test_a_kill_releases_the_keys(catch, desktop, zoo):
    script = (
        f"import time; from rl_zoo.games.env import GameEnv; env = GameEnv('{catch.file}'); "
        "env.reset(); env.step(1); print('holding', flush=True); time.sleep(600)"
    )
    player = zoo.spawn([sys.executable, "-c", script])
    wait_for(lambda: "holding" in player.output())
    assert desktop.keys_down() == {"Left"}
    os.killpg(player.pid, signal.SIGKILL)
    wait_for(lambda: desktop.keys_down() == set(), 30)


def test_a_closed_game_gets_no_keys_and_is_found_again(catch, desktop, make):
    catch.add("timeout: 1")
    env = make(catch.file)
    env.reset()
    catch.close()
    assert wait_for(lambda: env.step(LEFT)[4].get("ending")) == "lost"
    assert desktop.keys_down() == set()
    catch.start()
    assert env.reset()[1] == {"score": 0, "lives": 3}
    env.close()

    catch.close()
    catch.add("retry: 0")
    with pytest.raises(GameError, match="neither the anchor nor a menu"):
        make(catch.file).reset()


def test_training_pauses_the_game_and_ctrl_c_saves_at_once(catch, desktop, zoo):
    (catch.folder / "spy.py").write_text(SPY)
    flags = f"--env {catch.file} -params n_steps:4 batch_size:4 callback:{catch.folder}/spy.py:Spy"
    assert zoo.attempt(f"train {flags}").code == 130
    assert Path("seen.txt").read_text().split() == ["paused", "paused"]
    assert desktop.keys_down() == set()
    assert (record("logs/ppo/catch_1")["status"], record("logs/ppo/catch_1")["resume_steps"]) == ("interrupted", 10)
    assert "Reward so far" in zoo("enjoy logs/ppo/catch_1 -n 3").out


SPY = """
import signal
from stable_baselines3.common.callbacks import BaseCallback

class Spy(BaseCallback):
    def _on_rollout_start(self):
        game = self.training_env.get_attr("game")[0]
        if self.num_timesteps:
            with open("seen.txt", "a") as file:
                print(game.reader.read(game.source.look()).menu.name, file=file)

    def _on_step(self):
        if self.num_timesteps == 10:
            signal.raise_signal(signal.SIGINT)
        return True
"""


def test_check_draws_the_regions_cuts_pictures_and_finds_a_moved_window(catch, zoo):
    wait_for(lambda: catch.shows("title: seen"))
    assert catch.shows("score: 0\n  lives: 3\n")
    screenshot, drawn = read_image(Path("game-check/screenshot.png")), read_image(Path("game-check/regions.png"))
    assert screenshot.shape == (280, 240, 3)
    assert (Region(3 * 86, 3 * 6, 3 * 60, 1).of(drawn) == (60, 220, 90)).all()

    shipped = {path: read_image(path) for path in (catch.folder / "pictures").glob("[atl][nif]*.png")}
    assert len(shipped) == 3
    for path in shipped:
        path.unlink()
    assert "lives: 3" in zoo(f"game check {catch.file} --cut anchor title lives").out
    assert all(read_image(path).shape == pixels.shape for path, pixels in shipped.items())
    zoo.refuses(f"game check {catch.file} --cut tilte", "Did you mean 'title'?")
    zoo.refuses(f"game check {catch.file} --play 5", "--play is for an emulator")

    catch.close()
    zoo.refuses(f"game check {catch.file} --cut anchor", "all one color")
    catch.start(SDL_VIDEO_WINDOW_POS="310,57")
    wait_for(lambda: catch.shows("set screen.region to [310, 57, 240, 280]"), 30)
