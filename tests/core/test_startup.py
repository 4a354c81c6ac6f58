import itertools
import subprocess
import sys

import numpy as np
import pytest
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


META = """
import sys
from rl_zoo.core.process.deferred import defer_torch_compiler
defer_torch_compiler()
import torch
assert "torch._decomp" not in sys.modules
{}
print(torch.nn.functional.conv2d(torch.empty(1, 1, 9, 9, device="meta"), torch.empty(2, 1, 3, 3, device="meta")).shape)
assert "torch._decomp" in sys.modules
"""


@pytest.mark.parametrize(
    "trigger",
    [
        "torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),))",
        "from rl_zoo.config.imports import import_object; import_object('shapes.py:torch')",
    ],
)
def test_torch_is_whole_for_its_compiler_and_for_a_users_file(tmp_path, trigger):
    (tmp_path / "shapes.py").write_text("import torch")
    result = subprocess.run([sys.executable, "-c", META.format(trigger)], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "torch.Size([1, 2, 7, 7])\n"), result.stderr


def test_a_script_imports_no_compiler_and_keeps_torch_as_it_is(tmp_path):
    script = (
        "import sys, torch; from rl_zoo.sb3 import A2C; before = dict(vars(torch.optim.Optimizer)); "
        "A2C('MlpPolicy', 'CartPole-v1').learn(10).save('agent'); "
        "print('torch._dynamo' in sys.modules, before == dict(vars(torch.optim.Optimizer)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False True\n"
