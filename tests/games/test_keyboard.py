import contextlib

import pytest

from rl_zoo.core.errors import BadValue, ZooError
from rl_zoo.games.keyboard import KeyListener, KeyPresser, combination, spell
from tests.helpers import wait_for


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Left Arrow + SPACEBAR", "left+space"),
        (["C", "Control"], "ctrl+c"),
        ("Page-Up", "page_up"),
        ("Return", "enter"),
        ("→", "right"),
        (1, "1"),
        ("-", "-"),
        (None, "none"),
        ("NOOP", "none"),
        ([], "none"),
    ],
)
def test_keys_are_read_as_people_type_them(typed, meant):
    assert spell(combination(typed)) == meant
    assert combination(meant) == combination(typed)


@pytest.mark.parametrize(
    ("typed", "advice"), [("lfet", "'left'"), ("a, b", "with +"), ("a+", "not a key"), (True, "+")]
)
def test_a_wrong_key_is_explained(typed, advice):
    with pytest.raises(BadValue) as error:
        combination(typed)
    assert advice in str(error.value)


def test_no_desktop_is_explained():
    with pytest.raises(ZooError, match="DISPLAY is not set"):
        KeyListener()


def test_the_listener_hears_held_keys_taps_and_hotkeys(desktop):
    calls = []
    with contextlib.closing(KeyListener()) as listener:
        listener.on_hotkey(combination("ctrl+p"), lambda: calls.append(listener.held))
        desktop.xdotool("keydown", "Left", "key", "p", "keydown", "Shift_L", "keydown", "a")
        wait_for(lambda: listener.held == {"left", "shift", "a"}, 10)
        assert listener.poll() == {"left", "shift", "a", "p"}
        assert listener.poll() == {"left", "shift", "a"}
        desktop.xdotool("keyup", "Shift_L", "keyup", "a", "keyup", "Left")
        wait_for(lambda: not listener.held, 10)
        assert calls == []
        # Held for long enough to repeat.
        desktop.xdotool("keydown", "ctrl+p", "sleep", "0.9", "keyup", "ctrl+p")
        wait_for(lambda: calls and not listener.held, 10)
        assert calls == [{"ctrl", "p"}]


def test_the_presser_holds_real_keys(desktop):
    presser = KeyPresser()
    presser.hold(combination("left+a+space"))
    assert desktop.keys_down() == {"Left", "a", "space"}
    presser.hold(combination("a+1+/"))
    assert desktop.keys_down() == {"a", "1", "slash"}
    presser.release()
    assert desktop.keys_down() == set()
