import itertools

import numpy as np
from gymnasium.spaces import Discrete

from rl_zoo.core.process import startup


def test_the_quick_check_of_an_action_agrees_with_gymnasiums(monkeypatch):
    general = Discrete.contains
    monkeypatch.setattr(Discrete, "contains", general)
    startup.quicken_action_checks()
    assert Discrete.contains is general, "a program that imports rl_zoo keeps Gymnasium as it is"
    monkeypatch.setattr(startup, "_is_our_process", True)
    startup.quicken_action_checks()
    assert Discrete.contains is not general
    spaces = [Discrete(3), Discrete(2, start=-2), Discrete(3, dtype=np.int8)]
    for space, kind, value in itertools.product(spaces, (np.int64, np.int8, int, float, np.array), range(-4, 5)):
        assert space.contains(kind(value)) == general(space, kind(value))
