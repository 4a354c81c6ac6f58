import contextlib

import gymnasium as gym
import pytest

from rl_zoo.games.env import game_spec
from tests.toy_emulator import ToyEmulator


@pytest.fixture
def emulator(tmp_path):
    with contextlib.closing(ToyEmulator(tmp_path)) as emulator:
        yield emulator


@pytest.fixture
def make():
    """Makes the env of a game file, and closes it after the test."""
    with contextlib.ExitStack() as cleanup:
        yield lambda path: cleanup.enter_context(gym.make(game_spec(path)))
