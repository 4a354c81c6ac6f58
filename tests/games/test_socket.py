"""Episodes, menus and faults, over real sockets."""

import shutil
import sys
import time

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rl_zoo.games.sources.base import GameError
from rl_zoo.games.vision.images import read_image
from tests.helpers import ROOT, free_port, wait_for
from tests.toy_emulator import LENGTH, line


def play(env, action=1):
    steps = [env.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(action))
    return steps


def test_an_episode_has_no_menu_frames_and_ends_with_the_penalty(emulator, make):
    env = make(emulator.file(death_penalty=5))
    first, info = env.reset()
    assert (first[0, 0].tolist(), info) == ([1, 0, 255], {"score": 0})
    env.step(1)
    emulator.scene = "bonus"
    observations, rewards, terminated, _, infos = zip(*play(env), strict=True)
    assert all((observation[..., 2] == 255).all() for observation in observations)
    assert rewards == (0, *[1] * (LENGTH - 2), -5)
    assert terminated[-1] and infos[-1] == {"score": LENGTH - 1, "ending": "death"}


def test_frame_skip_adds_rewards_and_max_steps_cuts(emulator, make):
    env = make(emulator.file(frame_skip=3, max_steps=2))
    env.reset()
    assert [(step[0][0, 0, 1], *step[1:4]) for step in play(env)] == [(3, 3, False, False), (6, 3, False, True)]


def test_step_rate_paces_an_emulator(emulator, make):
    env = make(emulator.file(step_rate=50))
    env.reset()
    started = time.monotonic()
    assert len(play(env)) == LENGTH
    assert time.monotonic() - started >= (LENGTH - 1) / 50


def test_a_value_at_zero_ends_the_episode_and_the_users_function_adds(emulator, make, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def bonus(frame, values, previous):\n    return frame.shape[1] * (values['fuel'] - previous['fuel'])\n"
    )
    values = {"fuel": {"sent": "score", "ends_at_zero": True}}
    env = make(emulator.file(values=values, reward_function="mine.py:bonus", death_penalty=100))
    emulator.fault = lambda _: setattr(emulator, "score", 2 - emulator.clock)
    env.reset()
    assert [step[1:3] for step in play(env, 0)] == [(0, False), (-16, False), (-116, True)]


def test_unknown_frames_are_waited_out_with_no_buttons(emulator, make):
    env = make(emulator.file())
    env.reset()
    emulator.scene, start = "loading", len(emulator.requests)
    emulator.fault = lambda _: setattr(emulator, "scene", "play") if len(emulator.requests) == start + 20 else None
    assert env.step(1)[0][0, 0].tolist() == [1, 1, 255]
    assert [request["buttons"] for request in emulator.requests[start:]] == [["A"], *[[]] * 19]


def test_a_menu_that_stays_is_named(emulator, make):
    env = make(emulator.file(timeout=0.3, retry=0))
    emulator.fault = lambda request: request.update(buttons=[])
    with pytest.raises(GameError, match="the menu 'title' does not go away"):
        env.reset()


def test_a_dropped_connection_cuts_the_episode_and_is_made_again(emulator, make):
    env = make(emulator.file(death_penalty=5))
    env.reset()
    last, failures = env.step(1)[0], iter(range(3))

    def hang_up(request):
        if next(failures, None) is not None:
            raise OSError

    emulator.fault = hang_up
    observation, *rest = env.step(1)
    assert rest == [0, False, True, {"score": 1, "ending": "lost"}] and (observation == last).all()
    assert env.reset()[0][0, 0].tolist() == [2, 0, 255]


@pytest.mark.parametrize(
    ("kind", "answer", "words"),
    [
        ("hello", line(type="hello", protocol=2, buttons=[]), "speaks protocol 2"),
        ("hello", line(type="hello", protocol=1, buttons=["B", "Start", "Select"]), "has no button 'a'"),
        ("hello", b"HTTP/1.1 400 Bad Request\r\n", "Is this the right port"),
        ("hello", b"x" * 70_000, "a line of over 65,536 bytes"),
        ("hello", b"[" * 60_000 + b"\n", "in place of a 'hello'"),
        ("hello", b"", "no answer in 0.5 s"),
        ("reset", line(type="error", message="no ROM"), "reports an error: 'no ROM'"),
        ("reset", line(type="frame", width=10**5, height=10**5), "over the limit of 16,777,216 bytes"),
        ("reset", line(type="frame", width=-1, height="8"), "whole and above 0"),
        ("reset", line(type="frame", width=1, height=1, numbers={"score": np.nan}), "finite numbers"),
        ("reset", line(type="frame", width=1, height=1, ends=True), "one of: death, win, quit"),
        ("reset", line(type="frame", width=16, height=8) + b"half", "no answer in 0.5 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_emulator_is_explained(zoo, emulator, kind, answer, words):
    emulator.fault = lambda request: answer if request["type"] == kind else None
    zoo.refuses(f"train --env {emulator.file(timeout=0.5 if 'no answer' in words else 10, retry=0)}", words)


def test_a_number_that_is_not_sent_is_explained(zoo, emulator):
    zoo.refuses(f"train --env {emulator.file(values={'x': {'sent': 'scor', 'reward': 1}})}", "Did you mean 'score'?")


def test_a_second_player_is_refused(emulator, make, tmp_path):
    make(emulator.file()).reset()
    with pytest.raises(GameError, match="Another run is using the emulator"):
        make(shutil.copy(emulator.file(), tmp_path / "copy.yml")).reset()


@pytest.fixture
def atari(zoo, tmp_path):
    """The example's game file, with its server running."""
    folder, port = shutil.copytree(ROOT / "examples/games/atari", tmp_path / "atari"), free_port()
    path = folder / "ms_pacman.yml"
    path.write_text(path.read_text().replace("7600", str(port)).replace("lives:", "own: {sent: score}\n  lives:"))
    server = zoo.spawn([sys.executable, folder / "server.py", "--port", port])
    wait_for(lambda: "Serving" in server.output())
    return path


def test_the_atari_example_passes_the_checker_and_reads_the_emulators_score(atari, make):
    env = make(atari)
    check_env(env.unwrapped)
    env.reset(seed=0)
    env.action_space.seed(0)
    steps = []
    while not steps or not steps[-1][2]:
        steps.append(env.step(env.action_space.sample()))
    infos = [step[4] for step in steps]
    assert [info["score"] for info in infos] == [info["own"] for info in infos]
    assert infos[-1]["score"] >= 100
    assert sum(step[1] for step in steps) == pytest.approx(0.1 * infos[-1]["own"] - 3 * 5)


def test_check_cuts_digits_from_the_emulator(zoo, atari):
    shipped = read_image(atari.parent / "digits/0.png")
    shutil.rmtree(atari.parent / "digits")
    assert "score: not ready" in zoo.refuses(f"game check {atari}", "--digits score=NUMBER").out
    zoo.refuses(f"game check {atari} --digits score=120", "1 separate shapes, but 120 has 3")
    zoo.refuses(f"game check {atari} --digits scor=0", "Did you mean 'score'?")
    said = zoo(f"game check {atari} --image game-check/screenshot.png --digits score=0")
    assert "score: 0" in said.out and "1, 2, 3, 4, 5, 6, 7, 8, 9" in said.err
    assert (read_image(atari.parent / "digits/0.png") == shipped).all()
    said = zoo(f"game check {atari} --play 120").out
    assert "score: unreadable" in said and "The emulator sends: score = " in said
